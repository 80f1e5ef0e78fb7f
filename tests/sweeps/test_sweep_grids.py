import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import optlab


def column(name, values, optimizer="adam", problem="quadratic", **options):
    return optlab.sweep(optimizer, problem, {name: values}, steps=1, **options)[name]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("0.8,0.9", [0.8, 0.9], id="commas"),
        pytest.param(" [1e-3, 2**-4] ", [1e-3, 0.0625], id="list-with-arithmetic"),
        pytest.param("0.5", [0.5], id="one-value"),
        pytest.param("geomspace(1e-4, 1, 50)", np.geomspace(1e-4, 1, 50), id="geomspace"),
        pytest.param("np.geomspace(3, 7e-3, num=11)", np.geomspace(3, 7e-3, 11), id="descending-with-a-keyword"),
        pytest.param("geomspace(0.3, 1, 1)", [0.3], id="one-point"),
        pytest.param("linspace(0.1, 0.7, 13)", np.linspace(0.1, 0.7, 13), id="linspace"),
        pytest.param("logspace(-4, 0, 9)", np.logspace(-4, 0, 9), id="logspace"),
        pytest.param("range(3)", [0, 1, 2], id="range"),
        pytest.param("range(9, 2, -3)", [9, 6, 3], id="range-downwards"),
        pytest.param("[2**-k for k in range(3)]", [1, 0.5, 0.25], id="comprehension"),
        pytest.param(range(1, 3), [1, 2], id="python-range"),
        pytest.param(np.float32([0.5, 0.25]), [0.5, 0.25], id="float32-array"),
    ],
)
def test_values(text, expected):
    assert_array_equal(column("lr", text), expected)


@pytest.mark.parametrize(
    ("optimizer", "name", "text", "kind", "expected"),
    [
        pytest.param("adam", "problem.dim", "2,3", pa.int64(), [2, 3], id="whole"),
        pytest.param("adam", "eps", "0,1e-3", pa.float64(), [0, 1e-3], id="whole-and-not"),
        pytest.param("adam", "amsgrad", "true,False", pa.bool_(), [True, False], id="flags"),
        pytest.param("adam", "betas", "(0,.9),(.5,.9)", pa.list_(pa.float64()), [[0, 0.9], [0.5, 0.9]], id="pairs"),
        pytest.param("adam", "clip_norm", "None,1.0", pa.string(), ["None", "1.0"], id="mixture"),
        pytest.param(
            "adam(wsd(decay=1, shape=shape))", "shape", "linear,sqrt", pa.string(), ["linear", "sqrt"], id="words"
        ),
    ],
)
def test_column_types(optimizer, name, text, kind, expected):
    found = column(name, text, optimizer)
    assert (found.type, found.to_pylist()) == (kind, expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        pytest.param("", "no values", id="empty-text"),
        pytest.param([], "no values", id="empty-list"),
        pytest.param("range(5, 1)", "no values", id="empty-range"),
        pytest.param("range(0, 1, 0.1)", "use linspace", id="fractional-range"),
        pytest.param("range(0, 5, 0)", "not 0", id="range-that-stands-still"),
        pytest.param("geomspace(0, 1, 5)", "cannot reach or cross 0", id="geomspace-from-0"),
        pytest.param("geomspace(1, 2, 0)", "num is 0", id="no-points"),
        pytest.param("geomspace(1, 1, 3)", "two different ends", id="no-extent"),
        pytest.param("geomspace(1)", r"Write geomspace\(start, stop, num\)", id="missing-argument"),
        pytest.param("geomspaec(1, 2, 3)", "Did you mean geomspace", id="misspelt"),
        pytest.param("0.1 0.2", "such as 0.8,0.9", id="no-commas"),
        pytest.param("geomspace(1, 2, 3", "cannot read", id="unclosed"),
        pytest.param("linspace(0, 1, 1e12)", "1,000,000,000 at most", id="too-many"),
        pytest.param("0.1,0.2,0.1", "0.1 is listed twice", id="repeat"),
        pytest.param("0.1,fast", "lr is 'fast'", id="word"),
        pytest.param("0.1,nan", "finite", id="nan"),
        pytest.param("linspace(1, -1, 100001)", r"lr is -[\d.e-]+, but", id="bad-value-deep-in-the-grid"),
        pytest.param("__import__('os').getpid()", "but must be a number", id="code"),
        pytest.param({0.1, 0.2}, "no order", id="set"),
        pytest.param("uniform(0, 1)", "--samples", id="random-without-samples"),
        pytest.param("loguniform(0, 1)", "above 0", id="loguniform-from-0"),
        pytest.param("uniform(1, 0)", "smaller first", id="reversed-ends"),
    ],
)
def test_refused_values(values, message):
    with pytest.raises(optlab.SpecError, match=message):
        column("lr", values)


def test_rows_are_in_grid_order():
    table = optlab.sweep(
        ["adam", "adamw"], "quadratic", {"lr": [2, 1], "amsgrad": [True, False]}, steps=1, seeds=2, seed=5
    )
    rows = [tuple(row.values()) for row in table.select(["optimizer", "lr", "amsgrad", "seed"]).to_pylist()]
    assert rows == [
        (o, lr, flag, seed) for o in ("adam", "adamw") for lr in (2, 1) for flag in (True, False) for seed in (5, 6)
    ]
    assert table["trial"].to_pylist() == list(range(16))


def test_an_optimizer_is_not_repeated_for_a_name_that_it_lacks():
    table = optlab.sweep(["adam", "sgd"], "quadratic", {"momentum": [0, 0.9], "b1": [0.5]}, steps=1)
    assert table.select(["optimizer", "momentum", "b1"]).to_pydict() == {
        "optimizer": ["adam", "sgd", "sgd"],
        "momentum": [None, 0, 0.9],
        "b1": [0.5, None, None],
    }


def test_random_values_follow_their_distributions():
    grid = {"lr": "loguniform(1e-4, 1)", "b1": "uniform(0.2, 0.6)", "eps": "randint(1, 4)", "b2": "choice(0.9, 0.99)"}
    table = optlab.sweep("adam", "quadratic", grid, steps=1, samples=8000)
    shares = np.log10(table["lr"]) / 4 + 1, (table["b1"].to_numpy() - 0.2) / 0.4
    for share in shares:  # Kolmogorov and Smirnov's bound at 0.1%
        assert np.abs(np.sort(share) - np.linspace(0, 1, 8000)).max() < 1.95 / np.sqrt(8000)
    assert abs(np.corrcoef(*shares)[0, 1]) < 3.3 / np.sqrt(8000)
    assert (set(table["eps"].to_pylist()), set(table["b2"].to_pylist())) == ({1, 2, 3}, {0.9, 0.99})


def test_samples_depend_on_the_seed_alone():
    def drawn(**options):
        return column("lr", "loguniform(1e-4, 1)", **options).to_pylist()

    assert drawn(samples=9)[:5] == drawn(samples=5) != drawn(samples=5, seed=1)
    assert drawn(samples=5, optimizer=["adam", "sgd"]) == drawn(samples=5) * 2


def test_listed_values_are_crossed_with_the_samples():
    table = optlab.sweep("adam", "quadratic", {"lr": "uniform(0, 1)", "b1": [0, 0.5]}, steps=1, samples=3)
    assert table["b1"].to_pylist() == [0, 0, 0, 0.5, 0.5, 0.5]
    assert table["lr"][:3] == table["lr"][3:]
