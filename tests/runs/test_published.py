"""The scripts in examples/ against theory."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import optlab


def example(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py")))


def test_heavy_ball_converges_at_polyaks_factor():
    script = example("heavy_ball")
    distance = script.distances(script.BEST_LR, script.BEST_MOMENTUM, steps=400)
    # The root is double, so the distance goes as n * factor^n.
    assert (distance[400] / distance[200] / 2) ** (1 / 200) == pytest.approx(9 / 11, rel=1e-4)


def test_heavy_ball_is_stable_exactly_below_the_line():
    momenta = np.array([0, 0.3, 0.6, 0.9])
    edges = 2 * (1 + momenta) / 100
    rates = np.sort([*(0.99 * edges), *(1.01 * edges)])
    _, diverged = example("heavy_ball").stability(rates, momenta, steps=500)
    assert (diverged == (rates > edges[:, None])).all()


def test_the_noisy_quadratic_has_its_expected_loss():
    run = optlab.run("sgd(lr=0.2)", "noisy_quadratic(batch=4)", steps=200, seeds=100, every=40)
    expected = example("noisy_quadratic").expected_loss(0.2, 4, run.history.step)
    standard_error = run.history.loss.std(axis=1) / 10
    assert (np.abs(run.mean("loss") - expected) <= 4 * standard_error + 1e-12).all()
    assert (standard_error < 0.03 * expected).all()


def test_momentum_pays_only_at_large_batches():
    steps_to_target = example("noisy_quadratic").steps_to_target
    plain, heavy = (steps_to_target(momentum, [16, 32, 4096]) for momentum in (0, 0.7))
    assert plain[0] / plain[1] == pytest.approx(2, rel=0.25)
    assert heavy[0] == pytest.approx(plain[0], rel=0.3)
    assert heavy[2] < plain[2] / 3


def test_adam_goes_to_the_worst_point_and_amsgrad_to_the_best():
    assert [run.final_params[0] for run in example("amsgrad").race()] == pytest.approx([1, -1], abs=0.03)


def test_adam_and_adamw_settle_at_their_fixed_points():
    adam, adamw = example("adamw").race(weight_decay=2.0)
    assert adam.final_params == pytest.approx([0.25 / 2, 3 / 2], rel=1e-3)
    assert adamw.final_params == pytest.approx([1 / 2, 1 / 2], rel=1e-3)


def test_a_cooldown_ends_about_level_with_a_cosine():
    h, race = 1 / np.arange(1, 101), example("cooldown").race()

    def expected(run):
        variance = np.ones(100)
        for lr in run.mean("lr")[:-1]:
            variance = (1 - lr * h) ** 2 * variance + lr**2 * h
        return variance @ h / 2

    for run in race:
        assert run.final_loss == pytest.approx(expected(run), abs=4 * run.std / 8**0.5)
    cosine, cooldown, constant = map(expected, race)
    assert cooldown < 1.2 * cosine < 0.75 * constant
    assert race[1].final_loss < race[1].mean("loss")[550:600].mean() / 2
