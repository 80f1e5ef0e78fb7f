"""What `diff` and `convert` are made of."""
