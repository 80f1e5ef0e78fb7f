"""Grids, sweep files and tensor files with random damage give an answer or a SpecError, and nothing else.

For a longer run: OPTLAB_FUZZ=20000 pytest tests/verify/test_mangled_inputs.py
"""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import optlab
from optlab.sweeps.options import plan_for
from optlab.sweeps.sweeping import sweep_options

ROUNDS = int(os.environ.get("OPTLAB_FUZZ", "150"))
pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = "0 -1 1 2 0.5 1e308 -1e308 1e-320 1e999 nan .inf 9007199254740992 -9223372036854775808 10**30 1j"
MARKS = "[] {} () [[1]] [1,[2]] (1,2) '' 'a' \"\" {a:1} * ** , : - = ( ) [ ] { } &a *a ~ \\ \0 \x1b é b'' ..."
NAMES = "True None null range linspace geomspace logspace uniform randint choice lr b1 steps seeds grid set count"
WORDS = [*NUMBERS.split(), *MARKS.split(), *NAMES.split(), "9" * 400, "\n"]
GRIDS = [
    *("0.1,0.2", "[(0.9, 0.99), (0, 0.5)]", "range(1, 9, 2)"),
    *("geomspace(1e-4, 1, 5)", "np.linspace(0, 1, num=3)", "logspace(-3, 0, 4, 2)"),
    *("loguniform(1e-4, 1)", "uniform(0, 1)", "randint(1, 5)", "choice([0.1, 0.2])"),
]
SWEEPS = {
    "yaml": "optimizers:\n  - adam\n  - sgd(momentum=0.5)\nproblem: noisy_quadratic(dim=3)\nschedule: cosine\n"
    "steps: 3\ngrid:\n  lr: geomspace(1e-3, 1, 3)\n  b1: [0, 0.5]\nset: {batch: 2}\nseeds: 2\ntarget: 0.05\n",
    "toml": 'optimizer = "adam"\nsteps = 3\nsamples = 2\nseed = 1\n[grid]\nlr = "uniform(0.1, 1)"\nb2 = [0.5, 0.9]\n',
}


def reworded(text, chance):
    words = re.findall(r"[\w.]+|\s+|.", text)
    for _ in range(chance.choice([1, 1, 2, 3])):
        at = chance.randrange(len(words))
        words[at] = chance.choice(["", words[at] * 2, chance.choice(words), *chance.choices(WORDS, k=6)])
    return "".join(words)


def damaged(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(min(len(content), chance.choice([200, 10**6])))
        content[at] = chance.choice([0, 255, chance.randrange(256), *b'0129-,["'])
    return content[: chance.choice([None, None, None, chance.randrange(len(content))])]


def swept(*arguments, **options):
    """A sweep that has become long is only planned."""
    plan = plan_for(sweep_options(*arguments, **options))
    if plan.trials * plan.study.steps <= 1000:
        assert len(table := optlab.sweep(*arguments, **options)) == plan.trials
        assert optlab.report(table).trials == plan.trials


def test_grids(subtests):
    chance = random.Random(0)
    for _ in range(ROUNDS):
        grid = {chance.choice(["lr", "lr", "betas", "warmup"]): reworded(chance.choice(GRIDS), chance)}
        samples = 2 if re.search("uniform|randint|choice", str(grid)) else None
        with subtests.test(repr(grid)), suppress(optlab.SpecError):
            swept("adam", grid=grid, schedule="cosine", steps=3, samples=samples)


@pytest.mark.parametrize("suffix", SWEEPS)
def test_sweep_files(suffix, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    chance, file = random.Random(0), Path(f"sweep.{suffix}")
    file.write_text(SWEEPS[suffix])
    swept(file)
    for _ in range(ROUNDS // 2):
        file.write_text(text := reworded(SWEEPS[suffix], chance), "utf-8")
        with subtests.test(repr(text)), suppress(optlab.SpecError):
            swept(file)


@pytest.mark.parametrize("suffix", ["json", "npz", "safetensors", "npy"])
def test_tensor_files(suffix, tmp_path, subtests):
    chance, file = random.Random(0), tmp_path / f"arrays.{suffix}"
    if suffix == "npy":
        np.save(file, np.ones((2, 3), np.float32))
    else:
        optlab.step("adam", {"w": [[1, 2], [3, 4]], "b": 1}, {"w": None, "b": 2}, dtype="float32", save=file)
    whole = file.read_bytes()
    for turn in range(ROUNDS // 2):
        content = reworded(whole.decode(), chance).encode() if suffix == "json" else damaged(whole, chance)
        file.unlink()  # it may still be mapped
        file.write_bytes(content)
        with subtests.test(repr(bytes(content))), suppress(optlab.SpecError):
            given = {"grads": file} if suffix == "npy" else {"state": file, "grads": {"w": [[1, 2], [3, 4]], "b": 2}}
            result = optlab.step("adam", file, expect=None if turn % 10 else file, **given)
            assert all(w.dtype.kind in "fV" for w in result.params.values())
