import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optlab
from optlab.sweeps.pacing import Pace


def test_descent_on_a_quadratic_has_its_closed_form():
    """Each update multiplies x by 1 - lr * h."""
    lr, h = np.array([0.05, 0.25, 0.9, 2.0])[:, None], np.array([1.0, 2.0])
    table = optlab.sweep("sgd", "quadratic(eigenvalues=(1, 2))", {"lr": lr.ravel()}, steps=20, target=1e-3)
    losses = np.array([(h * (1 - lr * h) ** (2 * n)).sum(axis=1) / 2 for n in range(21)])
    assert_allclose(table["final_loss"], losses[-1], rtol=1e-12)
    assert_allclose(table["best_loss"], losses.min(axis=0), rtol=1e-12)
    assert table["steps_to_target"].to_pylist() == [None, 11, 16, None]
    assert table["status"].to_pylist() == ["ok", "ok", "ok", "diverged"]


@pytest.mark.parametrize(
    ("optimizer", "problem", "grid", "options"),
    [
        pytest.param("adam", "rosenbrock", {"lr": [0.1, 0.3], "b1": [0, 0.9]}, {}, id="rule"),
        pytest.param("sgd(lr=1e-4)", "rosenbrock", {"momentum": [0, 0.5, 0.9]}, {}, id="a-value-that-adds-a-slot"),
        pytest.param("adam(betas=(1 - a, 0.9))", "beale", {"a": [0.1, 0.5]}, {}, id="free-name"),
        pytest.param("adam(lr=0.1)", "rosenbrock", {"warmup": [0, 0.2, 7]}, {"schedule": "cosine"}, id="schedule"),
        pytest.param("adam(lr=0.1)", "rosenbrock", {"steps": [5, 40]}, {"schedule": "cosine"}, id="horizon"),
        pytest.param("sgd", "quadratic", {"k": [1, 2]}, {"schedule": "lambda n: 1e-3 / (n + k)"}, id="formula"),
        pytest.param("adam(lr=0.1)", "noisy_quadratic", {"dim": [1, 5], "batch": [1, 4]}, {"seeds": 2}, id="problem"),
        pytest.param("adam", "lambda x=1: (x - c)**2", {"c": [2, 3]}, {}, id="own-problem"),
        pytest.param("adagrad", "embedding", {"lr": [0.1, 1]}, {"seeds": 2}, id="sparse"),
        pytest.param("adam", "logistic(batch=4)", {"problem.seed": [1, 2]}, {"seed": 3}, id="data-seed"),
        pytest.param("adam", "rosenbrock", {"start": [(0, 0), (1, 2, 3)]}, {}, id="tuples"),
        pytest.param("adam", "rosenbrock", {"lr": [0.1, 0.3]}, {"dtype": "bfloat16"}, id="half-precision"),
        pytest.param("adam", "rosenbrock", {"lr": [0.1, 0.3]}, {"state_dtype": "float16"}, id="state-type"),
        pytest.param(
            {"optimizer": {"type": "sgd"}, "learning_rate": {"type": "constant"}},
            "quadratic",
            {"learning_rate.constant.learning_rate": [1e-3, 1e-2]},
            {},
            id="key-of-a-config",
        ),
    ],
)
def test_a_trial_is_the_run_with_its_settings(optimizer, problem, grid, options):
    rows = optlab.sweep(optimizer, problem, grid, steps=20, **options).to_pylist()
    shared = {name: value for name, value in options.items() if name not in ("seed", "seeds")}
    for row in rows:
        settings = {name: row[name] for name in grid}
        alone = optlab.run(optimizer, problem, steps=20, overrides=settings, seed=row["seed"], **shared)
        assert_allclose(row["final_loss"], alone.final_loss, rtol=1e-10)
    assert len({row["final_loss"] for row in rows}) == len(rows)


def test_numbers_depend_on_neither_threads_nor_neighbours(tmp_path):
    def losses(rates, **options):
        table = optlab.sweep("adam", "noisy_quadratic(dim=30)", {"lr": rates}, steps=30, seeds=3, **options)
        return table["final_loss"].to_numpy()

    rates = np.geomspace(1e-3, 10, 100)
    together = losses(rates, jobs=1)
    assert_array_equal(losses(rates, jobs=3, out=tmp_path), together)
    assert_array_equal(losses(rates[-2:]), together[-6:])


def test_a_compiled_sweep_resumes_to_the_bit(tmp_path):
    sweep = {"grid": {"lr": "geomspace(1e-3, 3, 2000)", "b1": "0.5,0.9"}, "schedule": "cosine", "steps": 5000}

    def stop(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        optlab.sweep("adam", **sweep, out=tmp_path, jobs=1, progress=stop)
    assert optlab.report(tmp_path).trials > 0
    assert optlab.sweep("adam", **sweep, out=tmp_path, jobs=3).equals(optlab.sweep("adam", **sweep))


def test_built_values_can_be_swept(tmp_path):
    problem = optlab.problem(lambda x: (x @ x / 2, x), start=[2.0])
    for _ in range(2):
        table = optlab.sweep(optlab.optimizer("sgd"), problem, {"lr": [0.5, 1.0]}, steps=2, out=tmp_path)
        assert table["final_loss"].to_pylist() == [0.125, 0]


def test_progress_ends_at_the_total():
    heard = []
    optlab.sweep(["adam", "sgd"], grid={"lr": [1, 2, 3]}, steps=10, progress=lambda *both: heard.append(both))
    assert heard == sorted(heard)
    assert heard[-1] == (60, 60)


@pytest.mark.parametrize(
    ("optimizers", "options", "message"),
    [
        pytest.param("adam", {"grid": {"bl": [0.1, 0.2]}}, "bl is set, but no spec", id="unknown-name"),
        pytest.param("optax.adam(rate)", {}, "needs rate", id="unbound-name"),
        pytest.param("adam", {"grid": {"b1": [0.9, 1.5]}}, "b1 is 1.5, but", id="bad-value"),
        pytest.param(["adam", "sgd"], {"grid": {"momentum": [0, -1]}}, "momentum is -1", id="bad-for-the-second"),
        pytest.param(
            "torch.optim.SGD(params)",
            {"grid": {"lr": [0.1, 1]}, "schedule": "torch.OneCycleLR(optimizer, max_lr=1, total_steps=10)"},
            "sweeping lr has no effect",
            id="rate-that-the-schedule-ignores",
        ),
        pytest.param(
            "optax.adam(optax.cosine_decay_schedule(0.1, 9))",
            {"grid": {"lr": [0.1, 1]}},
            "sweeping lr has no effect",
            id="rate-that-the-inner-schedule-ignores",
        ),
        pytest.param("sgd", {"grid": {"end": [0, 1]}, "schedule": "constant"}, "no effect", id="unused-setting"),
        pytest.param("torch.optim.SGD", {"grid": {"foreach": [True, False]}}, "no effect", id="ignored-argument"),
        pytest.param("sgd", {"grid": {"dampening": [0, 0.5]}}, "no effect", id="stored-but-never-read"),
        pytest.param("optax.contrib.muon(0.1)", {"grid": {"ns_steps": [3, 5]}}, "no effect", id="only-for-matrices"),
        pytest.param(
            "torch.optim.SGD(params, lr=0.1)",
            {"grid": {"momentum": [0.5, 0.9]}, "schedule": "torch.OneCycleLR(optimizer, max_lr=1, total_steps=10)"},
            "sweeping momentum has no effect",
            id="momentum-that-the-schedule-drives",
        ),
        pytest.param("adam", {"grid": {"seed": [1, 2]}}, "--seeds", id="fixed-column"),
        pytest.param("adam", {"grid": {"lr": [1, 2]}, "lr": 3}, "both swept and set", id="swept-and-set"),
        pytest.param(["adam", "adam"], {}, "given twice", id="same-optimizer"),
        pytest.param([], {}, "no optimizer", id="no-optimizer"),
        pytest.param(["adam", "torch.optim.SparseAdam"], {}, "(?i)sparse", id="refuses-the-problem"),
        pytest.param("adam", {"samples": 5}, "nothing is drawn", id="samples-of-nothing"),
        pytest.param("adam", {"seeds": 0}, "seeds is 0", id="no-seeds"),
        pytest.param("adam", {"target": float("nan")}, "finite", id="nan-target"),
        pytest.param("adam", {"dtype": "int8"}, "float16", id="unknown-type"),
        pytest.param("adam", {"device": "tpu"}, "cuda", id="unknown-device"),
        pytest.param("adam", {"sedes": 2}, "Did you mean seed", id="unknown-option"),
        pytest.param("adam", {"grid": [0.1]}, "must map names", id="grid-without-names"),
    ],
)
def test_refused_before_the_folder_is_made(tmp_path, optimizers, options, message):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.sweep(optimizers, steps=10, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_name_that_matters_only_with_another_is_swept():
    table = optlab.sweep("sgd", grid={"momentum": [0, 0.9], "dampening": [0, 0.5]}, steps=3)
    assert len(set(table["final_loss"].to_pylist())) == 3


@pytest.mark.parametrize(
    ("fixed", "each", "longest"),
    [
        pytest.param(0.003, 1e-4, 1, id="compiled"),
        pytest.param(0.3, 1e-3, 1, id="arrays"),
        pytest.param(0.0, 0.2, 1, id="heavy-problem"),
        pytest.param(50, 0.01, 201, id="fixed-cost-over-the-limit"),
    ],
)
def test_jobs_grow_to_about_a_second(fixed, each, longest):
    pace, times = Pace(1), []
    pace.observe(1, fixed + each + 5)  # the first job waits for the compiler
    for _ in range(12):
        times.append(fixed + each * pace.trials)
        pace.observe(pace.trials, times[-1])
    assert max(times) <= longest
    assert times[-1] > 0.75 * longest


def test_a_name_that_only_some_values_reach_is_swept():
    table = optlab.sweep("adam(eps=a if flag else 1)", grid={"flag": [False, True], "a": [2, 3]}, steps=3)
    assert len(set(table["final_loss"].to_pylist())) == 3
