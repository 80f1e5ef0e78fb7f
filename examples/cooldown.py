"""A constant rate with a cooldown ends about level with a cosine, and its loss drops during the cooldown.

Here it is on the noisy quadratic, each schedule at its best rate.
The expected final losses are 0.079 for the cosine, 0.087 with the cooldown and 0.147 with none.

Usage: python examples/cooldown.py [FILE.png]
"""

import sys

import optlab


def race(steps=1000, seeds=8):
    schedules = ["cosine", "wsd(decay=0.4)", "constant"]
    return optlab.race("sgd", "noisy_quadratic", steps, schedule=schedules, tune=True, seeds=seeds)


def picture():
    return race().picture("lr", "loss")


if __name__ == "__main__":
    picture().show(*sys.argv[1:2])
