"""Applies updates to given arrays, and judges someone else's results against what rounding allows."""
