"""Synthetic problems with exact gradients."""
