"""A long run's picture is the one that looking at every step would give."""

from dataclasses import dataclass

import numpy as np
import pytest

import optlab
from optlab.intervals import bounds_between
from optlab.plots import sampling
from optlab_schedules.curves import Curve

SPECS = [
    *("cosine(warmup=0.1)", "one_cycle", "restarts(period=70, growth=2)", "cyclic(period=50)", "wsd(shape='cosine')"),
    "step(milestones=[100, 101, 700])",
    "torch.ChainedScheduler([torch.CosineAnnealingLR(optimizer, steps), torch.StepLR(optimizer, 300)])",
    "lambda n: (n - 500) % 37 - (900 - n) % -11 + n % 2.5 + (n - 700) // 30",
    "lambda n: (n - 600) ** 2 + (n - 600) ** 3 / 1e3 + 1e6 * (n - 600.5) ** -2 + 0.99**n + n ** (n / 1e3)",
    "lambda n: math.sin(n / 9) * math.cos(n / 31) + math.tan(n / 200) / 50",
    "lambda n: abs(n - 40) if 7 < n <= 300 or n == 555 else math.cosh(n / 300 - 2) if n != 800 else -n",
    "lambda n: math.hypot(n - 500, 3) / (n - 700.5) + math.acos(n / 1000 - 1) + math.log(900 - n)",
]


@pytest.mark.parametrize("spec", SPECS)
def test_bounds_hold_every_value(spec):
    schedule, random = optlab.schedule(spec, steps=1500), np.random.default_rng(0)
    first = random.integers(0, 1200, 500)
    last = first + random.choice([0, 1, 3, 30, 299], 500)
    low, high = bounds_between(schedule.curve, first * 1.0, last * 1.0)
    values = schedule(np.arange(1500))
    known = np.flatnonzero(np.isfinite(low + high))
    assert len(known) > 200
    for i in known:
        assert low[i] - 1e-12 <= values[first[i] : last[i] + 1].min()
        assert high[i] + 1e-12 >= values[first[i] : last[i] + 1].max()


@pytest.mark.parametrize(("spec", "low", "high"), [
    pytest.param("lambda n: 2 if n % 1000 == 17 else 1", 1, 2, id="a-train-of-spikes"),
    pytest.param("lambda n: n % 10", 0, 9, id="a-cycle-that-falls-in-with-the-columns"),
    pytest.param("cyclic(lr=1, period=4000)", 0, 1, id="more-cycles-than-knots"),
])  # fmt: skip
def test_every_column_reaches_both_ends_of_a_fast_cycle(spec, low, high):
    steps, values, is_sure = sampling.sampled(optlab.schedule(spec, steps=10**10).curve, 10**10)
    starts = np.searchsorted(steps, np.arange(0, 10**10, 10**7))
    assert is_sure
    assert np.minimum.reduceat(values, starts) == pytest.approx(low, abs=0.005 * high)
    assert np.maximum.reduceat(values, starts) == pytest.approx(high, abs=0.005 * high)


@dataclass(frozen=True)
class Opaque(Curve):
    def __call__(self, n):
        return 1 + np.isin(n, [1_234_567])


@pytest.mark.parametrize(("steps", "peak", "noted"), [(2 * 10**6, 2, False), (10**9, 1, True)])
def test_a_curve_without_bounds_is_looked_at_in_full_or_has_a_note(steps, peak, noted):
    (outline,) = optlab.overlay(optlab.Schedule(Opaque(), run_length=steps)).outlines()
    assert (outline.peak[1], any("sample" in note for note in outline.notes)) == (peak, noted)
