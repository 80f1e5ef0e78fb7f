"""The noisy quadratic model of Zhang et al. 2019, "Which algorithmic choices matter at which batch sizes?".

The expected loss of SGD has a closed form. Doubling a small batch halves the steps to a target, with momentum or
without; momentum pays only at large batches, where it keeps that scaling going for longer.

Usage: python examples/noisy_quadratic.py [FILE.png]
"""

import sys

import numpy as np

import optlab
from optlab.plots.charts import Axis, Chart, Line, Picture, Points

H = 1 / np.arange(1, 101)  # the curvatures, and the variances of the noise
TARGET = 0.02


def expected_loss(lr, batch, n):
    left = (1 - lr * H) ** (2 * np.asarray(n)[:, None])
    floor = lr / (batch * (2 - lr * H))
    return (left + (1 - left) * floor) @ H / 2


def steps_to_target(momentum, batches, steps=700):
    """For each batch size: at the best rate, as the mean over seeds."""
    rates = 1.9 * (1 + momentum) * np.geomspace(0.01, 1, 16)  # up to the edge of stability
    grid = {"momentum": [momentum], "batch": batches, "lr": rates}
    trials = optlab.sweep("sgd", "noisy_quadratic", grid=grid, steps=steps, seeds=2, target=TARGET)
    reached = trials["steps_to_target"].to_numpy().reshape(len(batches), -1, 2)
    return np.nanmin(reached.mean(axis=2), axis=1)


def picture():
    risk = []
    for batch in (1, 8, 64):
        run = optlab.run("sgd(lr=0.2)", f"noisy_quadratic(batch={batch})", steps=1500, seeds=32, every=10)
        risk.append(Line(run.history.step, run.mean("loss"), f"batch {batch}"))
    n = np.arange(1501)
    risk += [Line(n, expected_loss(0.2, batch, n), "theory", guide=True) for batch in (1, 8, 64)]

    batches, scaling = 2 ** np.arange(4, 13), []
    for label, momentum in {"SGD": 0, "momentum 0.7": 0.7}.items():
        steps = steps_to_target(momentum, batches)
        scaling += [Line(batches, steps, label), Points(batches, steps, label)]
    charts = [
        Chart(risk, Axis("step"), Axis("loss", log=True), "the mean of 32 seeds"),
        Chart(
            scaling, Axis("batch size", log=True), Axis("steps", log=True), f"to a loss of {TARGET}, at the best rate"
        ),
    ]
    return Picture(charts, columns=2)


if __name__ == "__main__":
    picture().show(*sys.argv[1:2])
