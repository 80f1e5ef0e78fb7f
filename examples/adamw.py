"""Loshchilov and Hutter 2019, "Decoupled weight decay regularization": Adam and AdamW part under weight decay.

Constant gradients of -0.25 and -3 pull on two parameters. Adam adds the decay to the gradient, so each settles where
the two cancel, at 0.25 and 3: a parameter with large gradients is hardly held back. AdamW sets the decay against the
normalized step, so both settle at 1 / weight_decay, whatever their gradients.

Usage: python examples/adamw.py [FILE.png]
"""

import sys

import optlab


def race(weight_decay=1.0, steps=1000):
    problem = "lambda x, y: -0.25 * x - 3 * y"
    return optlab.race(["adam", "adamw"], problem, steps, lr=0.01, overrides={"weight_decay": weight_decay})


def picture():
    return race().picture("params")


if __name__ == "__main__":
    picture().show(*sys.argv[1:2])
