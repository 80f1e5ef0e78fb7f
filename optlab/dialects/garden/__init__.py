"""TF Model Garden's optimizer factory. Each function has the keys of one block of its config."""
