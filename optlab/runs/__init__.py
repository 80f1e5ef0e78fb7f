"""Optimizers run on a problem, alone or in a race."""

from optlab.runs.racing import race, run
from optlab.runs.results import Race, Run

__all__ = ["Race", "Run", "race", "run"]
