"""The compiled engine against the array engine. A recorder's bugs are silent, so this is where they are heard."""

import math
import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import optlab
from engine_cases import PROBLEMS, RULES, WRAPPED, assert_same, engine, job, outcome
from optlab.arrays import matmul, norm, total, transpose
from optlab.engine.compiled.graph import Unrecordable
from optlab.engine.compiled.loops import CompiledEngine, Recorded
from optlab.engine.loop import start_memory
from optlab.engine.training import train
from optlab.problems.problem import Problem
from optlab.rules.rule import Rule, Slot
from optlab.specs.swept import Swept

# BLAS and the C library round a few operations differently, and a dozen updates pass that on.
LIBRARY = 1e-9


def assert_compiles_alike(job, rtol=0.0):
    with np.errstate(all="ignore"):
        Recorded(job, start_memory(job))  # or the comparison would be of arrays with arrays
    assert_same(outcome(job, "compiled"), outcome(job, "arrays"), rtol)


@pytest.mark.parametrize("optimizer", [*RULES, *WRAPPED])
def test_every_rule_compiles_to_the_same_numbers(optimizer):
    uses_library = optimizer in ("asgd", "adafactor", "nadam", "schedule_free_adamw")  # they raise to powers
    assert_compiles_alike(job(optimizer, "noisy_quadratic(dim=9)"), LIBRARY * uses_library)


@pytest.mark.parametrize("problem", [name for name in PROBLEMS if name != "embedding"])
def test_every_problem_compiles_to_the_same_numbers(problem):
    assert_compiles_alike(job("momentum", problem), LIBRARY)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"trials": 1}, id="one-trial"),
        pytest.param(
            {"trials": 1, "optimizer": "lamb", "problem": "noisy_quadratic(dim=9)"}, id="one-trial-with-norms"
        ),
        pytest.param({"trials": 150, "steps": 300, "every": 7}, id="several-tiles"),
        pytest.param({"dtype": "float32", "problem": "noisy_quadratic(dim=9)"}, id="float32"),
        pytest.param({"seeds": 3, "problem": "noisy_quadratic(dim=9)"}, id="several-seeds"),
        pytest.param({"trials": 40, "overrides": {"b2": Swept.of(np.linspace(0.9, 0.99, 40))}}, id="many-betas"),
        pytest.param({"trials": 300, "overrides": {"b2": Swept.of(np.tile([0.9, 0.99], 150))}}, id="few-betas"),
        pytest.param({"trials": 300, "overrides": {"warmup": Swept.of(np.tile([2, 5], 150))}}, id="few-warmups"),
        pytest.param({"schedule": "step(milestones=[3, 8])"}, id="piecewise"),
        pytest.param({"schedule": "torch.OneCycleLR(optimizer, lr, 12)"}, id="cycled-momentum"),
        pytest.param({"schedule": "torch.ReduceLROnPlateau(optimizer, patience=1, threshold=0.5)"}, id="plateau"),
    ],
)
def test_arithmetic_agrees_to_the_bit(case):
    assert_compiles_alike(job(**case))


@pytest.mark.parametrize(
    ("optimizer", "dtype"),
    [
        pytest.param("adamw", "bfloat16", id="settings-in-float32"),
        pytest.param("keras.Adam(beta_2=0.9)", "bfloat16", id="settings-rounded"),
        pytest.param("lamb(clip_norm=1)", "float16", id="norms"),
        pytest.param("paddle.AdamW(multi_precision=True)", "float16", id="master-copy"),
        pytest.param("optax.adam(lr, mu_dtype='bfloat16')", "float32", id="one-slot"),
    ],
)
def test_half_precision_agrees_to_the_bit(optimizer, dtype):
    assert_compiles_alike(job(optimizer, "noisy_quadratic(dim=9)", dtype=dtype))


@pytest.mark.parametrize("optimizer", ["muon(ns_steps=2)", "adafactor", "lamb(clip_norm=1)"])
def test_matrix_rules_on_several_tensors(optimizer):
    assert_compiles_alike(job(optimizer, "factorization", steps=3), LIBRARY)


def test_blocks_of_steps_change_nothing(monkeypatch):
    long = job(problem="noisy_quadratic(dim=9)", steps=40)
    whole = outcome(long, "compiled")
    monkeypatch.setattr(CompiledEngine, "block", 4)
    assert_same(outcome(long, "compiled"), whole)


def test_a_trial_does_not_depend_on_its_neighbours():
    def final(rates, betas):
        built = optlab.optimizer("adam", "cosine", {"b2": Swept.of(betas)}, lr=Swept.of(rates), steps=400)
        return outcome(replace(job(trials=len(rates), steps=400), optimizer=built), "compiled").params

    rates, betas = np.geomspace(0.1, 10, 40), np.linspace(0.5, 0.99, 40)  # chaotic, so any last bit would show
    assert_array_equal(final(rates[[7] * 200], betas[[7] * 200])[:, 0], final(rates, betas)[:, 7])


@pytest.mark.parametrize("name", ["arrays", "compiled"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_matrix_products_round_alike_in_any_place_and_any_company(name, dtype):
    def final(trials):
        same = job(problem="logistic", trials=1, dtype=dtype, every=None)
        with engine(name):
            result = train(replace(same, seeds=np.zeros(trials, int)), work=1000)
        return np.vstack([result.params, result.final_loss])

    assert np.unique(np.hstack([final(1), final(5), final(77)]), axis=1).shape[1] == 1


@dataclass(frozen=True)
class Custom(Rule):
    function: object

    def slots(self, shape):
        return (Slot("a", 0.5), Slot("b", 2.0, shape=()))

    def update(self, w, g, state, step):
        return self.function(w, g, state, step)


@dataclass(frozen=True, eq=False, kw_only=True)
class Bowl(Problem):
    def loss(self, params):
        return total(params[0] * params[0])

    def gradient(self, params, draws):
        return [2 * params[0]]


def custom(function, side):
    start = np.random.default_rng(0).normal(size=(side, side, 1))
    rates = job().optimizer.rate
    return replace(job(steps=3), optimizer=optlab.Optimizer(Custom(function), rates), problem=Bowl(start={"x": start}))


MOVES = [
    *(
        lambda x, y, f=f: f(x, y)
        for f in (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.fmin)
    ),
    *(lambda x, y, f=f: f(x) for f in (np.negative, np.abs, np.sqrt, np.sign, np.square, np.floor, np.rint, transpose)),
    lambda x, y: np.where((x > y) | ~(y <= 0.5), x, 2 * y),
    lambda x, y: x / (1 + norm(y)),
    lambda x, y: x - np.mean(y, axis=0),
    lambda x, y: x * np.sum(y, axis=1, keepdims=True),
    lambda x, y: np.concatenate([x[1:], y[:1]]),
    lambda x, y: np.clip(x, -1, 1) + y[0, 1],
    lambda x, y: np.stack([y[i] for i in range(x.shape[0])][::-1]) + x**2,
]


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(seed):
    plan = np.random.default_rng(seed).integers(0, 1000, (40, 3))

    def program(w, g, state, step):
        values = [w, g * step.lr, state["a"] * state["b"], w / step.t]
        for move, first, second in plan:
            values.append(MOVES[move % len(MOVES)](values[first % len(values)], values[second % len(values)]))
        finite = [np.where(np.isfinite(value), np.clip(value, -9, 9), 0.25) for value in values[4:]]
        state["a"], state["b"] = w, total(finite[-1])
        return sum(finite) / len(finite)

    assert_compiles_alike(custom(program, side=2 + seed % 2))


def test_products_of_parameters():
    assert_compiles_alike(custom(lambda w, g, state, step: w - step.lr * matmul(w, transpose(g)), 3), LIBRARY)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda w, g, state, step: w - np.sum(g), id="sum-over-trials"),
        pytest.param(lambda w, g, state, step: w - np.cumsum(g, axis=0), id="unknown-function"),
        pytest.param(lambda w, g, state, step: w - g.clip(0, 1), id="method"),
        pytest.param(lambda w, g, state, step: w - g[..., ::-1], id="moves-trials"),
        pytest.param(lambda w, g, state, step: w if step.t > 1 else w - g, id="branch-on-t"),
        pytest.param(lambda w, g, state, step: w - g / math.sqrt(step.t), id="math-module"),
        pytest.param(lambda w, g, state, step: np.subtract(w, g, out=g), id="in-place"),
    ],
)
def test_what_is_not_modelled_runs_on_arrays(function):
    odd = custom(function, 2)
    with pytest.raises(Unrecordable):
        Recorded(odd, start_memory(odd))
    assert_same(outcome(odd, "compiled"), outcome(odd, "arrays"))


def in_new_process(code):
    return subprocess.run(
        [sys.executable, "-c", f"import optlab, sys; {code}"], capture_output=True, text=True, check=True
    ).stdout


def test_small_jobs_never_import_numba():
    jobs = "optlab.run('adam'); optlab.sweep('adam', 'rosenbrock', grid={'lr': [0.1, 0.2]}, steps=500)"
    assert in_new_process(f"{jobs}; print('numba' in sys.modules)") == "False\n"


LONG_RUN = "print(optlab.run('sgd(lr=1e-5)', 'quadratic(eigenvalues=(1,))', steps=100_000).final_params[0])"


def test_a_cache_that_cannot_be_used_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPTLAB_CACHE", str(tmp_path / "file" / "cache"))
    assert float(in_new_process(LONG_RUN)) == pytest.approx((1 - 1e-5) ** 100_000, rel=1e-9)


def test_two_processes_fill_the_cache_at_once_and_a_damaged_one_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTLAB_CACHE", str(tmp_path))
    both = [
        subprocess.Popen([sys.executable, "-c", f"import optlab; {LONG_RUN}"], stdout=subprocess.PIPE, text=True)
        for _ in "ab"
    ]
    results = [process.communicate()[0] for process in both]
    stored = list(tmp_path.rglob("*.nb?"))
    assert stored
    for file in stored:
        file.write_bytes(file.read_bytes()[:40])
    results.append(in_new_process(LONG_RUN))
    assert list(map(float, results)) == pytest.approx([(1 - 1e-5) ** 100_000] * 3, rel=1e-9)
    assert not [file for file in stored if file.exists() and file.stat().st_size == 40]
