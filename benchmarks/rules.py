"""Each of optlab's own optimizers on each problem, in a sweep. With an empty kernel cache it takes 20 minutes."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from timing import best, table

import optlab
from optlab.specs import registry

SHOWN = 8


def nanoseconds(optimizer: str, problem: str) -> float:
    """For one element and step; NaN if the optimizer does not take the problem's tensors."""
    built = optlab.problem(problem)
    trials, steps = (4096, 2000) if built.footprint < 100 else (512, 500)
    sweep = partial(optlab.sweep, optimizer, problem, grid={"lr": np.geomspace(1e-4, 1e-1, trials)}, steps=steps)
    try:
        return best(sweep, 2) / (trials * steps * built.size) * 1e9
    except optlab.SpecError:
        return np.nan


def slowest(header: tuple[str, str], figures: Mapping[str, float], unit: str) -> None:
    row = table(*header)
    for name in sorted((name for name in figures if figures[name] > 0), key=lambda name: -figures[name])[:SHOWN]:
        row(name, f"{figures[name]:.1f}{unit}")
    print()


if __name__ == "__main__":
    rules = [entry.name for entry in registry.entries(registry.OWN) if entry.kind == "optimizer"]
    problems = [entry.name for entry in registry.entries(registry.PROBLEMS)]
    times = np.array([[nanoseconds(rule, problem) for problem in problems] for rule in rules])
    over_adam = times / times[rules.index("adam")]
    pairs = [f"{rule} on {problem}" for rule in rules for problem in problems]
    print(f"{np.isfinite(times).sum()} pairs of {len(rules)} optimizers and {len(problems)} problems\n")
    slowest(("Problem", "Median per element and step"), dict(zip(problems, np.nanmedian(times, 0), strict=True)), " ns")
    slowest(("Optimizer", "Median over adam's time"), dict(zip(rules, np.nanmedian(over_adam, 1), strict=True)), "x")
    slowest(("Pair", "Over adam's time on that problem"), dict(zip(pairs, over_adam.ravel(), strict=True)), "x")
