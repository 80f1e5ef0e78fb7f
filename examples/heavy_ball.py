"""Polyak's heavy ball on a quadratic: where it is stable, and how fast it can be.

With curvatures from 1 to k it is stable exactly while lr * k < 2 (1 + momentum), and at its best it closes in on the
minimum by a factor of (sqrt(k) - 1) / (sqrt(k) + 1) a step.

Usage: python examples/heavy_ball.py [FILE.png]
"""

import sys

import numpy as np

import optlab
from optlab.plots.charts import Axis, Chart, HeatMap, Line, Picture, Points

K = 100
PROBLEM = f"quadratic(eigenvalues=(1, {K}))"
FACTOR = (K**0.5 - 1) / (K**0.5 + 1)
BEST_LR, BEST_MOMENTUM = 4 / (K**0.5 + 1) ** 2, FACTOR**2


def stability(rates, momenta, steps=300):
    """Each trial's final loss, and whether it diverged, as (momentum, rate)."""
    trials = optlab.sweep("sgd", PROBLEM, grid={"momentum": momenta, "lr": rates}, steps=steps)
    loss, status = (np.array(trials[name]).reshape(len(momenta), -1) for name in ("final_loss", "status"))
    return loss, status == "diverged"


def distances(lr, momentum, steps=200):
    """From the minimum, at each step."""
    run = optlab.run("sgd", PROBLEM, steps, lr=lr, overrides={"momentum": momentum})
    return np.linalg.norm(run.history.params[:, :, 0], axis=1)


def picture():
    rates, momenta = np.linspace(0.00025, 0.04475, 90), np.linspace(0.00625, 0.99375, 80)
    loss, diverged = stability(rates, momenta)
    region = [
        HeatMap(rates, momenta, loss, "loss after 300 steps", log=True, crossed=diverged),
        Line(2 * (1 + momenta) / K, momenta, "theory", guide=True),
        Points([BEST_LR], [BEST_MOMENTUM], "Polyak's choice", "star"),
    ]
    n = np.arange(201)
    speed = [
        Line(n, distances(BEST_LR, BEST_MOMENTUM), "heavy ball"),
        Line(n, distances(2 / (K + 1), 0), "gradient descent at its best"),
        Line(n, FACTOR**n, "theory", guide=True),
    ]
    charts = [
        Chart(region, Axis("learning rate"), Axis("momentum"), "stable while lr k < 2 (1 + momentum)"),
        Chart(speed, Axis("step"), Axis("distance to the minimum", log=True), f"a factor of {FACTOR:.3f} a step"),
    ]
    return Picture(charts, columns=2)


if __name__ == "__main__":
    picture().show(*sys.argv[1:2])
