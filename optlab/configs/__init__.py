"""A reader for each training stack, from its config to a recipe."""
