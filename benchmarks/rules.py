"""What each of optlab's own optimizers costs in a sweep, against Adam in the same run. Slowest first."""

import numpy as np
from timing import best, table

import optlab
from optlab.specs import registry

TRIALS, STEPS, SIZE = 1024, 1000, 16


def seconds(name: str) -> float:
    problem, grid = f"noisy_quadratic(dim={SIZE})", {"lr": np.geomspace(1e-4, 1e-1, TRIALS)}
    return best(lambda: optlab.sweep(name, problem, grid=grid, steps=STEPS), repeats=3)


if __name__ == "__main__":
    times = {entry.name: seconds(entry.name) for entry in registry.entries(registry.OWN) if entry.kind == "optimizer"}
    row = table("Optimizer", "Per element and step", "Times Adam's")
    for name, time in sorted(times.items(), key=lambda item: -item[1]):
        row(name, f"{time / (TRIALS * STEPS * SIZE) * 1e9:.2f} ns", f"{time / times['adam']:.2f}")
