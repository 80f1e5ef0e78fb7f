"""Every command and public function on a small input, on a large one, and at ten times that size.

Growth is the last time over the one before. It should be about 10 where the job grows, and 1 where it does not.
Commands run in this process, so the times leave out start-up, which startup.py measures.

Usage: python benchmarks/everything.py [PART_OF_A_NAME]
"""

import contextlib
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from timing import best, ms, table

import optlab
from optlab_cli.main import main

type Work = Callable[[], object]

ADAMW = "torch.optim.AdamW(params, lr=1e-3)"
COSINE = "cosine(lr=1e-3, warmup=0.05)"
SMALL = 20

_numbers = itertools.count()


def command(*arguments: object) -> Work:
    def work() -> None:
        words = [str(word() if callable(word) else word) for word in arguments]
        with (
            Path(os.devnull).open("w") as nowhere,
            contextlib.redirect_stdout(nowhere),
            contextlib.redirect_stderr(nowhere),
        ):
            status = main(words, standalone_mode=False)
        assert status in (None, 0, 1), words

    return work


def new_name(suffix: str = "") -> str:
    return f"{next(_numbers)}{suffix}"


def saved(**arrays: np.ndarray) -> str:
    save_file(arrays, name := new_name(".safetensors"))
    return name


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(next(_numbers)).standard_normal(shape, np.float32)


def small_tensors(n: int) -> dict[str, np.ndarray]:
    return {f"layer{i}": row[: 8 + i % 5].copy() for i, row in enumerate(normal(n, 12))}


def update(spec: str, params: dict[str, np.ndarray], grads: dict[str, object]) -> Work:
    optimizer = optlab.optimizer(spec)
    return partial(optimizer.step, params, grads, optimizer.init(params))


def sparse_update(rows: int) -> Work:
    gradient = optlab.SparseGrad([1, 5, rows - 1], normal(3, 16))
    return update("torch.optim.SparseAdam(params)", {"table": np.zeros((rows, 16), np.float32)}, {"table": gradient})


def step_command(params: dict[str, np.ndarray]) -> Work:
    file = saved(**params)
    return command("step", ADAMW, "--params", file, "--grads", file)


def sparse_step(rows: int) -> Work:
    params = saved(table=np.zeros((rows, 16), np.float32))
    return command("step", "keras.SGD", "--params", params, "--grads", saved(table=normal(2, 16)), "--indices=1,5")


def verification(params: dict[str, np.ndarray], kernel: str) -> Work:
    grads = {name: w[::-1].copy() for name, w in params.items()}
    results = optlab.step(kernel, params, grads, compute_dtype="float64").params
    return command("step", ADAMW, "--params", saved(**params), "--grads", saved(**grads), "--expect", saved(**results))


def log(rows: int) -> str:
    rates = optlab.schedule(COSINE, steps=rows)(np.arange(rows)).tolist()
    Path(name := new_name(".csv")).write_text("step,lr\n" + "".join(f"{n},{lr}\n" for n, lr in enumerate(rates)))
    return name


def chained(steps: int) -> Work:
    parts = f"torch.ExponentialLR(optimizer, 0.9999999), torch.CosineAnnealingLR(optimizer, {steps})"
    return lambda: optlab.schedule(f"torch.ChainedScheduler([{parts}])", lr=0.1)(steps - 1)


def grid(trials: int) -> dict[str, str]:
    return {"lr": f"geomspace(1e-4, 1, {trials // 10})", "b1": "linspace(0, 0.9, 10)"}


def swept(trials: int) -> str:
    optlab.sweep("adam", grid=grid(trials), steps=1, out=(folder := new_name()), load=False)
    return folder


def sweep_command(trials: int) -> Work:
    values = [f"--grid={name}={text}" for name, text in grid(trials).items()]
    return command("sweep", "adam", *values, "--steps=100", "--out", new_name)


# What is timed, what its size counts, the large size, and the work for a size.
CASES: list[tuple[str, str, int, Callable[[int], Work]]] = [
    ("schedule plot", "steps", 10**6, lambda n: command("schedule", "plot", COSINE, "--steps", n)),
    ("schedule table", "rows", 10**4, lambda n: command("schedule", "table", COSINE, "--steps", n, "--every=1")),
    ("schedule check", "steps", 10**6, lambda n: command("schedule", "check", COSINE, "--steps", n)),
    ("schedule match", "rows", 10**4, lambda n: command("schedule", "match", COSINE, log(n), "--steps", n)),
    ("schedule match, no spec", "rows", 10**4, lambda n: command("schedule", "match", log(n))),
    ("step", "elements", 10**6, lambda n: step_command({"w": normal(n)})),
    ("step", "tensors", 1000, lambda n: step_command(small_tensors(n))),
    ("step, sparse", "rows", 10**5, sparse_step),
    ("step --repeat", "updates", 300, lambda n: command("step", ADAMW, "--params=1,2", "--grads=1,2", "--repeat", n)),
    ("step --expect, right", "elements", 10**6, lambda n: verification({"w": normal(n)}, ADAMW)),
    ("step --expect, right", "tensors", 1000, lambda n: verification(small_tensors(n), ADAMW)),
    ("step --expect, wrong", "elements", 10**6, lambda n: verification({"w": normal(n)}, "keras.AdamW")),
    ("vectors", "count", 1000, lambda n: command("vectors", ADAMW, "--count", n, "-o", partial(new_name, ".npz"))),
    ("diff, schedules", "steps", 10**6, lambda n: command("diff", COSINE, "linear(lr=1e-3)", "--steps", n)),
    ("diff, optimizers", "steps", 1000, lambda n: command("diff", ADAMW, "keras.AdamW", "--steps", n)),
    ("convert", "steps", 10**5, lambda n: command("convert", COSINE, "--to=optax", "--steps", n)),
    ("run", "steps", 10**5, lambda n: command("run", "adam", "--steps", n)),
    ("run --plot path", "steps", 10**5, lambda n: command("run", "adam", "--steps", n, "--plot=path")),
    ("run", "dimensions", 1000, lambda n: command("run", "adam", f"--problem=noisy_quadratic({n})", "--steps=100")),
    ("sweep", "trials", 10**4, sweep_command),
    ("report", "trials", 10**5, lambda n: command("report", swept(n))),
    ("list", "-", 0, lambda n: command("list")),
    ("describe", "-", 0, lambda n: command("describe", ADAMW)),
    ("optlab.schedule", "rates", 10**6, lambda n: lambda: optlab.schedule(COSINE, steps=n)(np.arange(n))),
    ("optlab.schedule, chained", "steps", 10**6, chained),
    ("optlab.overlay", "schedules", 10, lambda n: partial(optlab.overlay, [COSINE] * n, steps=99)),
    ("optlab.check", "steps", 10**6, lambda n: partial(optlab.check, "lambda n: 1 / (n + 1)", steps=n)),
    ("optlab.match", "rows", 10**4, lambda n: partial(optlab.match, COSINE, log(n), steps=n, lr=0.1)),
    ("optlab.diff", "steps", 10**6, lambda n: partial(optlab.diff, COSINE, "wsd(lr=1e-3)", steps=n)),
    ("optlab.convert", "-", 0, lambda n: partial(optlab.convert, ADAMW, "optax")),
    ("optlab.describe, names", "-", 0, lambda n: lambda: (optlab.describe("adam"), optlab.names())),
    ("optlab.optimizer", "-", 0, lambda n: partial(optlab.optimizer, ADAMW)),
    ("optlab.problem", "samples", 10**4, lambda n: partial(optlab.problem, f"logistic(samples={n})")),
    ("opt.init", "tensors", 1000, lambda n: partial(optlab.optimizer(ADAMW).init, small_tensors(n))),
    ("opt.step", "tensors", 1000, lambda n: update(ADAMW, small_tensors(n), small_tensors(n))),
    ("opt.step", "elements", 10**6, lambda n: update(ADAMW, {"w": normal(n)}, {"w": normal(n)})),
    ("opt.step, sparse", "rows", 10**5, sparse_update),
    ("optlab.step", "elements", 10**6, lambda n: partial(optlab.step, "lamb", normal(n), normal(n))),
    ("optlab.vectors", "-", 0, lambda n: partial(optlab.vectors, "lamb")),
    ("optlab.run", "steps", 10**5, lambda n: partial(optlab.run, "adan", "rosenbrock", steps=n)),
    ("optlab.race", "seeds", 100, lambda n: partial(optlab.race, ["adam", "sgd"], "noisy_quadratic", 100, seeds=n)),
    ("optlab.sweep", "trials", 10**4, lambda n: partial(optlab.sweep, "adan", grid=grid(n), steps=100)),
    ("optlab.report", "trials", 10**5, lambda n: partial(optlab.report, swept(n))),
]  # fmt: skip


def measure(wanted: str) -> None:
    row = table("What", "Large is", f"Small ({SMALL})", "Large", "Ten times", "Growth")
    for name, unit, large, work_for in CASES:
        if wanted not in name:
            continue
        times = [best(work_for(size), repeats=2) for size in ([SMALL, large, 10 * large] if large else [SMALL])]
        if large:
            row(name, f"{large:,} {unit}", *map(ms, times), f"{times[2] / times[1]:.1f}")
        else:
            row(name, "", ms(times[0]), "", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        measure(" ".join(sys.argv[1:]))
