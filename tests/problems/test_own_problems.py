import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from optlab.engine.loop import Job
from optlab.engine.training import train
from optlab.problems.function import from_function
from optlab.specs.operations import FUNCTIONS, OPERATORS
from optlab.specs.reader import Reader, parse
from optlab.specs.request import Request


def slopes(spec):
    problem = optlab.problem(spec)
    with np.errstate(all="ignore"):
        return problem.gradient(list(problem.start.values()), {})[0][:, 0]


def final_params(problem, optimizer="adam(lr=0.1)", steps=20, **options):
    return train(Job(optlab.optimizer(optimizer), problem, steps, np.array([0]), **options)).params[:, 0]


def formulas():
    """Every function and operator that the reader lets a variable through."""
    calls = [f"{name}({inside})" for name in FUNCTIONS for inside in ("x * y", "x, y")]
    bodies = calls + [f"x {sign} y" for sign in ("+", "-", "*", "/", "//", "%", "**", "<")] + ["-x", "+y"]
    assert len(OPERATORS) == 15, "a new operator needs a slope"
    return [b for b in bodies if hasattr(Reader(Request("problem")).read(parse(f"lambda x, y: {b}")), "body")]


@pytest.mark.parametrize("body", formulas())
def test_every_operation_has_its_slope(body):
    problem = optlab.problem(f"lambda x=0.9, y=0.4: {body}")
    x, nudges = problem.start["x"], 1e-6 * np.eye(2)
    expected = (problem.loss([x + nudges]) - problem.loss([x - nudges])) / 2e-6
    assert_allclose(problem.gradient([x], {})[0][:, 0], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param("lambda x=1e8: x**3", [3e16], id="exact-where-differences-are-not"),
        pytest.param("lambda x=-2: x**3", [12], id="negative-base"),
        pytest.param("lambda x: x**0 + x**1 + x**2", [1], id="powers-at-zero"),
        pytest.param("lambda x=3: 2**x", [8 * math.log(2)], id="variable-exponent"),
        pytest.param("lambda x=-1: sqrt(x) if x > 0 else -2 * x", [-2], id="nan-in-the-other-branch"),
        pytest.param("lambda x: max(sqrt(x), 1) + x", [1], id="infinite-slope-in-the-loser"),
        pytest.param("lambda x: abs(x)", [0], id="kink"),
        pytest.param("lambda x, y: max(x, y)", [0.5, 0.5], id="tie"),
        pytest.param("lambda x, y: y", [0, 1], id="unused-variable"),
        pytest.param("lambda x: 3", [0], id="constant"),
        pytest.param("lambda x=1: x / 0", [np.inf], id="division-by-zero-is-a-result"),
        pytest.param("lambda x=1: " + " * ".join(["x"] * 90), [90], id="long-product"),
    ],
)
def test_slope_by_hand(spec, expected):
    assert_allclose(slopes(spec), expected, rtol=1e-15)


def test_formula_follows_the_named_problem():
    typed = optlab.problem("lambda x=-1.5, y=2: (1 - x)**2 + 100 * (y - x**2)**2")
    assert typed.axes == ("x", "y")
    assert_allclose(final_params(typed), final_params(optlab.problem("rosenbrock")), rtol=1e-12)


H = np.array([1.0, 100.0])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("function", "start"),
    [
        pytest.param(lambda x: (H @ x**2 / 2, H * x), [1, 1], id="vector"),
        pytest.param(lambda x: (H @ x[0] ** 2 / 2, H * x), [[1, 1]], id="matrix"),
        pytest.param(lambda p: (0, [p[0], 100 * p[1]]), [np.ones(1), np.ones((1, 1))], id="list"),
        pytest.param(lambda p: (0, {"b": 100 * p["b"], "a": p["a"]}), {"a": 1, "b": [1]}, id="dict"),
        pytest.param(lambda x: (0, np.multiply(x, H, out=x)), (1, 1), id="changes-its-argument"),
    ],
)
def test_function_follows_the_named_problem(function, start, dtype):
    expected = final_params(optlab.problem("quadratic"))
    assert_allclose(final_params(optlab.problem(function, start=start), dtype=dtype), expected, rtol=1e-5)


def test_function_is_called_once_an_update():
    seen = []
    final_params(from_function(lambda x: (seen.append(float(x)) or 0, 1), 5), "sgd(lr=1)", steps=3)
    assert seen == [5, 5, 4, 3, 2]  # with the first and the last loss


def test_function_takes_noise():
    noisy = from_function(lambda x: (0, 0 * x), np.zeros(2000), noise=3)
    assert_allclose(final_params(noisy, "sgd(lr=1)", steps=1).std(), 3, rtol=0.05)


@pytest.mark.parametrize(
    ("function", "start", "message"),
    [
        (lambda x: (0, x), None, "needs a point to start from"),
        (lambda x: (0, x), "abc", "real numbers"),
        (lambda x: (0, x), [], "at least one"),
        (lambda x: (0, x), [np.nan], "finite"),
        (lambda x: 1.0, [1, 2], r"must return \(loss, gradient\)"),
        (lambda x: (x, x), [1, 2], "must be one number"),
        (lambda x: (0, x[:1]), [1, 2], r"must have shape \(2,\)"),
        (lambda p: (0, {"a": 1}), {"a": 1, "b": 2}, "parameter b has none"),
    ],
)
def test_refusals(function, start, message):
    with pytest.raises(optlab.SpecError, match=message):
        final_params(optlab.problem(function, start=start))
