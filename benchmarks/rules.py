"""What each of optlab's own optimizers, and each problem, costs in a sweep. Slowest first."""

from collections.abc import Mapping

import numpy as np
from timing import best, table

import optlab
from optlab.specs import registry


def nanoseconds(optimizer: str, problem: str) -> float:
    """For one element and step."""
    built = optlab.problem(problem)
    trials, steps = (2048, 1000) if built.footprint < 100 else (512, 1000)
    grid = {"lr": np.geomspace(1e-4, 1e-1, trials)}
    return (
        best(lambda: optlab.sweep(optimizer, problem, grid=grid, steps=steps), 2) / (trials * steps * built.size) * 1e9
    )


def show(what: str, times: Mapping[str, float], usual: str) -> None:
    row = table(what, "Per element and step", f"Times {usual}'s")
    for name, time in sorted(times.items(), key=lambda item: -item[1]):
        row(name, f"{time:.2f} ns", f"{time / times[usual]:.2f}")


if __name__ == "__main__":
    rules = [entry.name for entry in registry.entries(registry.OWN) if entry.kind == "optimizer"]
    show("Optimizer", {name: nanoseconds(name, "noisy_quadratic(dim=16)") for name in rules}, "adam")
    print()
    problems = [entry.name for entry in registry.entries(registry.PROBLEMS) if entry.name != "formula"]
    show("Problem, with Adam", {name: nanoseconds("adam", name) for name in problems}, "rosenbrock")
