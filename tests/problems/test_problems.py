import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from optlab.engine.loop import Job
from optlab.engine.training import train
from optlab.specs import registry
from optlab.specs.swept import Swept

NAMES = [entry.name for entry in registry.entries("problems") if entry.name != "formula" and not entry.plugin]
VARIANTS = [
    "rosenbrock(dim=5)",
    "rastrigin(dim=3)",
    "ackley(dim=3)",
    "styblinski_tang(dim=3)",
    "quadratic(condition=50, dim=4, rotation=30)",
    "linear(batch=8)",
    "linear(samples=5, features=9)",
    "logistic(batch=8)",
    "embedding(rows=6, dim=2)",
    "mlp(bias=True)",
    "mlp(samples=16, features=3, hidden=4, outputs=2, batch=4, bias=True)",
    "beale(noise=0.5)",
    "embedding(rows=6, dim=2, noise=0.1)",
    "lambda x=1, y=2: sin(x * y) + x**2",
]
every_problem = pytest.mark.parametrize("spec", NAMES + VARIANTS)


def flat(tensors):
    return np.concatenate([np.reshape(w, (-1, w.shape[-1])) for w in tensors])


def loss_at(problem, points):
    return problem.loss(problem.tensors(np.array(points, float, ndmin=2).T))


def dense(g, w):
    if not isinstance(g, optlab.SparseGrad):
        return g
    result = np.zeros_like(w)
    np.add.at(result, g.indices, g.values)
    return result


def gradients_at(problem, point, steps=900):
    """As (step, element). There is one step unless the problem draws."""
    params, table = problem.tensors(np.array(point)[:, None]), problem.draw(np.random.default_rng(1), np.arange(steps))
    draws = [{name: rows[i][..., None] for name, rows in table.items()} for i in range(steps if table else 1)]
    return np.array([flat(map(dense, problem.gradient(params, now), params, strict=True))[:, 0] for now in draws])


def assert_mean_is(samples, expected, atol):
    error = 5 * samples.std(axis=0) / math.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) <= error + atol).all()


def final(problem, optimizer="adam(lr=0.05)", seeds=(0,), steps=12, **options):
    return train(Job(optlab.optimizer(optimizer), problem, steps, np.array(seeds), **options))


@every_problem
def test_gradient_is_the_slope_of_the_loss(spec):
    problem = optlab.problem("embedding(rows=8)" if spec == "embedding" else spec)  # rare rows are never drawn
    point = flat(problem.start.values())[:, 0] + np.random.default_rng(0).normal(0, 0.3, problem.size)
    nudges = 1e-6 * np.eye(problem.size)
    slopes = (loss_at(problem, point + nudges) - loss_at(problem, point - nudges)) / 2e-6
    assert_mean_is(gradients_at(problem, point), slopes, atol=1e-7 * max(1, np.abs(slopes).max()))


@pytest.mark.parametrize("spec", [s for s in NAMES + VARIANTS if optlab.problem(s).minima and s != "reddi"])
def test_stated_minima_are_flat_and_lowest(spec):
    problem = optlab.problem(spec)
    for minimum in problem.minima:
        assert_mean_is(gradients_at(problem, minimum), 0, atol=1e-12)
        assert_allclose(loss_at(problem, minimum), problem.least, rtol=1e-13, atol=1e-25)
        assert (
            loss_at(problem, np.random.default_rng(0).normal(minimum, 3, (200, problem.size))) > problem.least
        ).all()


@every_problem
def test_trials_side_by_side_equal_trials_alone(spec):
    rates = np.array([0.01, 0.03, 0.1])
    seeds = [4, 4, 4] if "embedding" in spec else [4, 5, 4]
    problem = optlab.problem(spec)
    together = train(Job(optlab.optimizer("adam", lr=Swept.of(rates)), problem, 12, np.array(seeds)))
    for i, (lr, seed) in enumerate(zip(rates, seeds, strict=True)):
        alone = final(problem, f"adam(lr={lr})", [seed])
        assert_allclose(together.params[:, i], alone.params[:, 0], rtol=1e-9, atol=1e-12)
        assert_allclose(together.final_loss[i], alone.final_loss[0], rtol=1e-9)


@every_problem
def test_float32_and_a_pickled_copy_follow_the_same_path(spec):
    problem = optlab.problem(spec)
    copy = pickle.loads(pickle.dumps(problem))
    expected = final(problem, "sgd(lr=1e-4)").params
    assert_allclose(final(copy, "sgd(lr=1e-4)", dtype="float32").params, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_start_and_noise(name):
    problem = optlab.problem(f"{name}(start=0.25)")
    assert (flat(problem.start.values()) == 0.25).all()
    values = np.linspace(-1, 1, problem.size).tolist()
    noisy = optlab.problem(f"{name}(start={values}, noise=2)")
    assert flat(noisy.start.values())[:, 0].tolist() == values
    assert loss_at(noisy, values) == loss_at(problem, values)
    assert not np.allclose(
        final(noisy, "sgd(lr=1e-4)").params, final(optlab.problem(name, start=values), "sgd(lr=1e-4)").params
    )


@pytest.mark.parametrize(
    ("spec", "name", "values"),
    [
        ("rosenbrock(start=(a, 2))", "a", [-1.0, 0.5]),
        ("mlp(start=a)", "a", [0.1, 0.2]),
        ("beale(noise=a)", "a", [0.1, 2.0]),
        ("quadratic(eigenvalues=(1, a))", "a", [3.0, 9.0]),
        ("quadratic(eigenvalues=a, dim=3)", "a", [3.0, 9.0]),
        ("quadratic(dim=3, rotation=20)", "condition", [3.0, 9.0]),
        ("noisy_quadratic(dim=3)", "batch", [1, 16]),
        ("lambda x=a, y=1: a * x**2 + abs(y)**a", "a", [1.0, 3.0]),
    ],
)
def test_a_swept_argument_needs_no_second_binding(spec, name, values):
    together = final(optlab.problem(spec, {name: Swept.of(values)}), "sgd(lr=1e-3)", seeds=[0, 0])
    alone = [final(optlab.problem(spec, {name: value}), "sgd(lr=1e-3)").params[:, 0] for value in values]
    assert_allclose(together.params.T, alone, rtol=1e-12)


@pytest.mark.parametrize(
    ("spec", "point", "expected"),
    [
        ("rosenbrock", (-1.5, 2), 12.5),
        ("rosenbrock(dim=3)", (0, 0, 1), 102),
        ("beale", (1, 1), 14.203125),
        ("himmelblau", (0, 0), 170),
        ("rastrigin", (0.5, 1), 21.25),
        ("ackley", (1, 1), 20 - 20 * math.exp(-0.2)),
        ("ackley", (0.5, 0.5), 20 + math.e - 20 * math.exp(-0.1) - 1 / math.e),
        ("branin", (0, 0), 56 - 10 / (8 * math.pi)),
        ("styblinski_tang", (1, 2), -24),
        ("saddle", (3, 2), 5),
        ("quadratic", (1, 1), 50.5),
        ("quadratic(condition=16, dim=3)", (1, 1, 1), 10.5),
        ("quadratic(rotation=45)", (1, 1), 1),
        ("noisy_quadratic(dim=2)", (2, 2), 3),
        ("logistic(features=1)", (0,), math.log(2)),
        ("reddi", (-1,), -1 / 3),
    ],
)
def test_loss_by_hand(spec, point, expected):
    assert_allclose(loss_at(optlab.problem(spec), point), expected, rtol=1e-14)


def test_rotation_keeps_the_eigenvalues():
    problem = optlab.problem("quadratic(eigenvalues=(1, 5, 7, 30), rotation=40)")
    hessian = problem.gradient([np.eye(4)], {})[0]
    assert_allclose(np.linalg.eigvalsh(hessian), [1, 5, 7, 30])
    assert (np.abs(hessian) > 1e-3).all()


def test_linear_is_the_mean_over_its_samples():
    problem = optlab.problem("linear")
    x, y, w = problem.samples[:, :-1, 0], problem.samples[:, -1, 0], np.linspace(-1, 1, 13)
    assert x.shape == (506, 13)
    assert_allclose(loss_at(problem, w), np.mean((x @ w - y) ** 2) / 2)


@pytest.mark.parametrize(
    ("spec", "variances"), [("noisy_quadratic(dim=2, batch=4)", [1 / 4, 1 / 8]), ("saddle(noise=3)", [9, 9])]
)
def test_variance_of_the_gradient(spec, variances):
    assert_allclose(gradients_at(optlab.problem(spec), (1.0, 1.0), steps=4000).var(axis=0), variances, rtol=0.08)


def test_embedding_batches_repeat_rows():
    rows = optlab.problem("embedding").draw(np.random.default_rng(0), np.arange(50))["rows"]
    assert np.mean([len(set(batch)) < len(batch) for batch in rows[:, 0]]) > 0.9


def test_reddi_pushes_on_the_first_update_and_stays_in_bounds():
    path = final(optlab.problem("reddi"), "sgd(lr=0.25)", steps=5, every=1).history.params[:, 0, 0]
    assert path.tolist() == [0, -0.75, -0.5, -0.25, -1, -0.75]


@pytest.mark.parametrize("name", ["embedding(rows=10)", "factorization", "mlp"])
def test_models_can_be_fitted(name):
    outcome = final(optlab.problem(name), "adam(lr=0.03)", steps=400, every=400)
    assert outcome.final_loss < 0.01 * outcome.history.loss[0]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("beale(start=(1, 2, 3))", "start has 3 values, but this problem has 2"),
        ("rosenbrock(start=(1,))", "at least two"),
        ("rastrigin(start=())", "at least one parameter"),
        ("quadratic(eigenvalues=(1, 2), condition=3)", "Keep one"),
        ("quadratic(eigenvalues=(1, 2), dim=3)", "2 eigenvalues"),
        ("quadratic(eigenvalues=(1, 2), start=(1, 2, 3))", "start has 3"),
        ("quadratic(condition=0.5)", "at least 1"),
        ("quadratic(dim=10**5, rotation=1)", "10,000,000 at most"),
        ("noisy_quadratic(dim=10**9)", "at most 1,000,000"),
        ("linear(samples=10**6, features=10**6)", "10,000,000 at most"),
        ("embedding(rows=10**6, dim=10**6)", "10,000,000 at most"),
        ("factorization(rows=10**6, columns=10**6)", "10,000,000 at most"),
        ("mlp(hidden=10**6)", "10,000,000 at most"),
        ("logistic(batch=0)", "at least 1"),
        ("reddi(start=2)", "at most 1"),
        ("saddle(noise=-1)", "at least 0"),
        ("3", "is no problem"),
        ("lambda x=inf: x", "finite"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.problem(spec)
