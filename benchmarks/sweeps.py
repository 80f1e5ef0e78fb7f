"""Sweeps through `optlab.sweep`, beside optax under JAX; and what other swept settings and other types cost."""

from functools import partial

import numpy as np
from timing import best, ms, peer, table

import optlab
from optlab.engine.rounding import DTYPES

CASES = [  # rule, problem, size, trials, steps
    ("adam", "rosenbrock", 2, 4096, 5000),
    ("adam", "noisy_quadratic", 100, 1024, 2000),
    ("rmsprop", "rosenbrock", 2, 16384, 1000),
    ("lamb", "noisy_quadratic", 100, 1024, 2000),
    ("lion", "noisy_quadratic", 1000, 128, 1000),
    ("adamw", "noisy_quadratic", 10, 2048, 3000),
    ("adam", "logistic", 32, 256, 500),
]
PROBLEMS = {
    "rosenbrock": "rosenbrock",
    "noisy_quadratic": "noisy_quadratic(dim={})",
    "logistic": "logistic(features={})",
}


def rates(count: int) -> np.ndarray:
    return np.geomspace(1e-4, 1, count)


def against_optax() -> None:
    row = table("Rule with a cosine", "Problem", "Trials x steps", "optlab", "optax", "Speed-up")
    for case in CASES:
        rule, name, size, trials, steps = case
        spec, problem = f"optax.{rule}(optax.cosine_decay_schedule(lr, {steps}))", PROBLEMS[name].format(size)
        ours = best(partial(optlab.sweep, spec, problem, grid={"lr": rates(trials)}, steps=steps), 10)
        (theirs,) = peer("jax", "optax_sweeps.py", [case])
        row(rule, f"`{problem}`", f"{trials} x {steps}", ms(ours), ms(theirs), f"{theirs / ours:.1f}x")


def other_settings() -> None:
    row = table("Swept (Adam, Rosenbrock, 4096 x 5000)", "Time", "Over the rate alone")
    grids = {
        "4096 rates": {"lr": rates(4096)},
        "64 b1 by 64 b2": {"b1": np.linspace(0.5, 0.99, 64), "b2": np.linspace(0.9, 0.9999, 64)},
        "256 rates by 16 b2": {"lr": rates(256), "b2": np.linspace(0.9, 0.9999, 16)},
        "4096 b2": {"b2": np.linspace(0.9, 0.9999, 4096)},
        "256 rates by 16 warmups": {"lr": rates(256), "warmup": range(50, 850, 50)},
    }
    sweep = partial(optlab.sweep, "adam(lr=0.01)", "rosenbrock", schedule="cosine", steps=5000)
    times = {name: best(partial(sweep, grid=grid), 15) for name, grid in grids.items()}
    for name, seconds in times.items():
        row(name, ms(seconds), f"{seconds / times['4096 rates']:.2f}x")


def other_types() -> None:
    row = table("Type (Adam, `noisy_quadratic(dim=100)`, 1024 x 2000)", "Time", "Over float64")
    sweep = partial(optlab.sweep, "adam", "noisy_quadratic(dim=100)", grid={"lr": rates(1024)}, steps=2000)
    times = {dtype: best(partial(sweep, dtype=dtype)) for dtype in DTYPES}
    for dtype, seconds in times.items():
        row(dtype, ms(seconds), f"{seconds / times['float64']:.2f}x")


if __name__ == "__main__":
    against_optax()
    print()
    other_settings()
    print()
    other_types()
