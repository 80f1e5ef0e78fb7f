"""Many trials of a few optimizers on one problem: planning, running, saving and ranking them."""
