"""Whether a log follows a curve, why it does not, and which curve it follows instead."""
