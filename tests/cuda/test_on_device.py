"""`--device cuda` against the CPU, on arrays and in fused kernels."""

import shutil
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from engine_cases import PROBLEMS, RULES, WRAPPED, assert_same, engine, job, outcome, stepped
from optlab.engine.on_arrays import ArrayEngine
from optlab.specs.swept import Swept

ORDER = 1e-8  # a GPU sums in another order, and has its own library functions
ENGINES = [
    "arrays",
    pytest.param("compiled", marks=pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")),
]


def assert_as_on_cpu(job, name, rtol=ORDER):
    assert_same(outcome(job, name, device="cuda"), outcome(job, "arrays"), rtol)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("optimizer", [*RULES, *WRAPPED])
def test_every_rule_in_a_loop(cupy, optimizer, name):
    assert_as_on_cpu(job(optimizer, "noisy_quadratic(dim=9)"), name)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_problem(cupy, problem, name):
    assert_as_on_cpu(job("adam", problem, steps=6), name)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize(
    ("case", "rtol"),
    [
        pytest.param({"trials": 1}, ORDER, id="one-trial"),
        pytest.param({"dtype": "float32"}, 1e-4, id="float32"),
        pytest.param({"dtype": "float16", "optimizer": "momentum", "problem": "quadratic"}, 1e-2, id="float16"),
        pytest.param({"seeds": 3, "problem": "noisy_quadratic(dim=9)"}, ORDER, id="several-seeds"),
        pytest.param({"overrides": {"b2": Swept.of(np.linspace(0.9, 0.99, 11))}}, ORDER, id="swept-beta"),
        pytest.param(
            {"optimizer": "ftrl", "overrides": {"lr_power": Swept.of(np.linspace(-1, -0.6, 11))}}, ORDER, id="branch"
        ),
        pytest.param({"optimizer": "adafactor", "problem": "factorization", "steps": 3}, ORDER, id="matrices"),
        pytest.param(
            {"optimizer": "conditional_gradient(ord='nuclear')", "problem": "factorization", "steps": 2},
            ORDER,
            id="svd",
        ),
        pytest.param(
            {"schedule": "torch.ReduceLROnPlateau(optimizer, patience=1, threshold=0.5)"}, ORDER, id="plateau"
        ),
    ],
)
def test_kinds_of_job(cupy, case, rtol, name):
    assert_as_on_cpu(job(**case), name, rtol)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("optimizer", [*RULES, *WRAPPED])
def test_every_rule_steps_device_arrays_in_place(cupy, optimizer, name):
    params, grads = ([np.random.default_rng(seed).normal(size=s) for s in [(257, 256), (3, 2)]] for seed in (0, 1))
    with engine(name):
        results = stepped(optimizer, params, grads, cupy.asarray)
    for got, expected in zip(results, stepped(optimizer, params, grads), strict=True):
        assert_allclose(got.get(), expected, rtol=ORDER, atol=1e-12)


@pytest.mark.parametrize(
    "optimizer", ["adagrad", "adam", "keras.Adagrad()", "tf.raw_ops.SparseApplyAdagradV2(epsilon=0.1)"]
)
def test_repeated_rows(cupy, optimizer):
    params, grads = [np.ones((4, 2))], [optlab.SparseGrad([2, 0, 2], np.arange(1.0, 7).reshape(3, 2))]
    for got, expected in zip(
        stepped(optimizer, params, grads, cupy.asarray), stepped(optimizer, params, grads), strict=True
    ):
        assert_allclose(got.get(), expected, rtol=ORDER)


def test_the_commands(cupy, cli_json, tmp_path):
    step = cli_json("step", "sgd(lr=0.5)", "--params", "1,2", "--grads", "1,1", "--device", "cuda")
    assert step["params"] == {"param": [0.5, 1.5]}
    problem = ("--problem", "quadratic(eigenvalues=(1,))", "--steps", 3, "--device", "cuda")
    assert cli_json("run", "sgd(lr=0.5)", *problem)["runs"][0]["final_params"] == [0.125]
    best = cli_json("sweep", "sgd", *problem, "--grid", "lr=0.25,0.5", "--out", tmp_path / "out")["best"][0]
    assert best["mean"] == 0.125**2 / 2


def test_no_step_copies_or_waits(standin, monkeypatch):
    monkeypatch.setattr(ArrayEngine, "block", 64)

    def traffic(steps):
        standin.traffic.clear()
        swept = {"b2": Swept.of(np.linspace(0.9, 0.99, 11)), "weight_decay": Swept.of(np.linspace(0.1, 0.2, 11))}
        outcome(job("lamb", "logistic(noise=0.1)", steps=steps, overrides=swept, every=None), "arrays", device="cuda")
        return dict(standin.traffic)

    assert traffic(60) == traffic(5)


def test_fused_kernels_are_not_the_default(standin):
    standin.kernels.clear()
    outcome(job(steps=2, trials=2**20, every=None), "auto", device="cuda")
    assert not standin.kernels


class Foreign:
    """Another framework's tensor."""

    def __init__(self, array, device):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


@pytest.mark.parametrize("device", [pytest.param((1, 0), id="cpu"), pytest.param((2, 0), id="gpu")])
def test_tensors_of_other_frameworks_are_updated_through_dlpack(standin, device):
    w, optimizer = np.ones(2), optlab.optimizer("sgd(lr=0.25)")
    params = [Foreign(w, device)]
    optimizer.step(params, [Foreign(np.array([1.0, 2.0]), device)], optimizer.init(params))
    assert w.tolist() == [0.75, 0.5]


def test_a_bfloat16_tensor_of_torchs_is_shared_as_its_bits(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(int16=np.int16))
    w, optimizer = np.ones(2, ml_dtypes.bfloat16), optlab.optimizer("sgd(lr=0.25)")
    tensor = Foreign(w, (1, 0))
    tensor.dtype, tensor.view = "torch.bfloat16", lambda dtype: Foreign(w.view(dtype), (1, 0))
    optimizer.step([tensor], [[1.0, 2.0]], optimizer.init([tensor]))
    assert w.tolist() == [0.75, 0.5]


@pytest.mark.parametrize(
    ("machine", "options", "message"),
    [
        pytest.param({"devices": 0}, [], "Install an NVIDIA driver", id="no-driver"),
        pytest.param({}, ["--device", "cuda:3"], "there is no cuda:3", id="bad-number"),
        pytest.param({}, ["--device", "gpu"], "must be cpu, cuda or cuda:N", id="bad-name"),
        pytest.param({"free_bytes": 16}, [], "out of memory", id="out-of-memory"),
        pytest.param({}, ["--dtype", "bfloat16"], "bfloat16", id="bfloat16"),
    ],
)
def test_each_failure_has_one_message(standin, monkeypatch, cli, machine, options, message):
    for name, value in machine.items():
        monkeypatch.setattr(standin.machine, name, value)
    assert message in cli("run", "adam", "--steps", 2, "--device", "cuda", *options, status=2).stderr


def test_without_cupy_it_says_what_to_install(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "cuda13" in cli("run", "adam", "--device", "cuda", status=2).stderr
