"""Questions about schedules and optimizers: is it sound, did a run follow it, are two the same."""
