"""The numbers that a framework's schedules and optimizers compute, with no framework installed."""

from optlab_schedules import Schedule, SpecError
lazy from optlab.analysis.check import check
lazy from optlab.analysis.convert import convert
lazy from optlab.analysis.diff import diff
lazy from optlab.analysis.match import match
lazy from optlab.arrays import SparseGrad
lazy from optlab.catalog import describe, names
lazy from optlab.engine.stepping import State
lazy from optlab.optimizers import Optimizer
lazy from optlab.plots.overlays import overlay
lazy from optlab.problems.problem import Problem
lazy from optlab.runs import Race, Run, race, run
lazy from optlab.specs.building import optimizer, problem, schedule
lazy from optlab.specs.overrides import Overrides
lazy from optlab.specs.registry import register
lazy from optlab.sweeps.reports import report
lazy from optlab.sweeps.sweeping import sweep
lazy from optlab.verify.steps import step
lazy from optlab.verify.vectors import vectors

__version__ = "0.1.0"
__all__ = [
    "Optimizer",
    "Overrides",
    "Problem",
    "Race",
    "Run",
    "Schedule",
    "SparseGrad",
    "SpecError",
    "State",
    "check",
    "convert",
    "describe",
    "diff",
    "match",
    "names",
    "optimizer",
    "overlay",
    "problem",
    "race",
    "register",
    "report",
    "run",
    "schedule",
    "step",
    "sweep",
    "vectors",
]
