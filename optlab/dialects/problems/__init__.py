"""The names of the synthetic problems."""
