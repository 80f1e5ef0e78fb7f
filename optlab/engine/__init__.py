"""Runs rules: one update in place, or whole training loops, on arrays or compiled."""
