"""Jobs for the tests that hold one engine or device against another."""

import os
from dataclasses import fields, replace
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose

import optlab
from optlab.engine.loop import Job
from optlab.engine.training import train
from optlab.specs import registry
from optlab.specs.swept import Swept

RULES = sorted(entry.name for entry in registry.entries("optlab") if entry.kind == "optimizer")
WRAPPED = [
    "adam(clip_norm=0.5, clip_value=3, amsgrad=True, weight_decay=0.1)",
    "rmsprop(centered=True, momentum=0.5)",
    "sgd(momentum=0.9, dampening=0.2)",
    "keras.Adam(use_ema=True, ema_overwrite_frequency=3, gradient_accumulation_steps=2, clipnorm=1.0)",
    "optax.chain(optax.scale_by_adam(), optax.clip_by_global_norm(1.0), optax.scale_by_learning_rate(lr))",
    "optax.MultiSteps(optax.lars(lr), 3)",
    "paddle.Momentum(weight_decay=paddle.regularizer.L1Decay(0.1), use_nesterov=True)",
]
PROBLEMS = [
    *("beale", "himmelblau", "rastrigin", "ackley", "branin", "styblinski_tang", "saddle", "reddi"),
    "rosenbrock(start=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), noise=0.1)",
    "noisy_quadratic(dim=9)",
    "linear(samples=20, features=7, batch=4)",
    "logistic(samples=20, features=7)",
    "lambda x=1, y=2: abs(x - y) ** 1.5 + (x * x if y > 1.9 else math.tanh(x))",
    *("factorization", "mlp", "embedding"),
]


def job(
    optimizer="adam", problem="rosenbrock", trials=11, steps=12, seeds=1, schedule="cosine", overrides=None, **more
):
    rates = Swept.of(np.geomspace(1e-4, 1e-2, trials)) if trials > 1 else 1e-2
    schedule = None if "optax" in optimizer else schedule
    built = optlab.optimizer(optimizer, schedule, overrides, lr=rates, steps=steps)
    return Job(built, optlab.problem(problem), steps, np.arange(trials) % seeds, **{"target": 1.0, "every": 5} | more)


def engine(name):
    return patch.dict(os.environ, OPTLAB_ENGINE=name)


def outcome(job, name, **changes):
    with engine(name):
        return train(replace(job, **changes))


def assert_same(got, expected, rtol=0.0):
    """Every number of two outcomes; to the bit unless a tolerance is given."""
    for field in fields(expected):
        one, other = getattr(got, field.name), getattr(expected, field.name)
        if other is None:
            assert one is None
        elif field.name == "history":
            assert_same(one, other, rtol)
        else:
            assert_allclose(one, other, rtol=rtol, atol=rtol * 1e-3, err_msg=field.name)


def stepped(optimizer, params, grads, to=np.copy, updates=2):
    """The parameters and slots after some updates of copies that `to` makes."""
    built, params = optlab.optimizer(optimizer, lr=0.01), [to(w) for w in params]
    grads = [replace(g, values=to(g.values)) if isinstance(g, optlab.SparseGrad) else to(g) for g in grads]
    state = built.init(params)
    for _ in range(updates):
        built.step(params, grads, state)
    return [*params, *(slot for each in state.slots.values() for slot in each if slot is not None)]
