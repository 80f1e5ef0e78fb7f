"""Reddi, Kale and Kumar 2018, "On the convergence of Adam and beyond": Adam can go to the worst point there is.

The gradient is 3 on every third update and -1 otherwise, so the loss is least at x = -1. Adam scales the rare large
gradient down and forgets it, and goes to +1. AMSGrad remembers it.

Usage: python examples/amsgrad.py [FILE.png]
"""

import sys

import optlab


def race(steps=400):
    return optlab.race(
        ["adam(betas=(0, 0.1))", "adam(betas=(0, 0.1), amsgrad=True)"],
        "reddi",
        steps,
        schedule="lambda n: 0.3 / math.sqrt(n + 1)",
    )


def picture():
    return race().picture("params")


if __name__ == "__main__":
    picture().show(*sys.argv[1:2])
