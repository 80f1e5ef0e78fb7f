import numpy as np
import pytest

import optlab
from logs.random_runs import FAMILIES, logged, member

N = np.arange(0, 1000, 10)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", FAMILIES)
def test_a_random_member_is_recovered(family, seed):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    steps, rates, exact = logged(*member(family, rng), rng)
    found = optlab.match((steps, rates))
    assert found.verdict == "match"
    again = optlab.schedule(found.spec, lr=found.lr)(steps + (found.offset or 0))
    assert np.abs(again - exact).max() <= 1e-3 * exact.max()
    assert optlab.match(found.spec, (steps, rates), lr=found.lr).verdict == "match"


@pytest.mark.parametrize(
    ("rates", "spec"),
    [
        (0 * N + 3e-4, "constant(lr=0.0003)"),
        (0.01 * np.minimum(N / 75, (1000 - N) / 925), "linear(lr=0.01, warmup=75, steps=1000)"),
        (0.05 * (1 + np.cos(np.pi * N / 2500)), "cosine(lr=0.1, steps=2500)"),
        (0.1 * 0.995**N, "exponential(lr=0.1, gamma=0.995)"),
        (0.1 * 0.5 ** (N // 300), "step(lr=0.1, gamma=0.5, every=300)"),
        (0.1 * 0.1 ** (1 * (N >= 500) + (N >= 750)), "step(lr=0.1, gamma=0.1, milestones=[500, 750])"),
        (0.1 * np.minimum(1, (1000 - N) / 150), "wsd(lr=0.1, steps=1000, decay=150)"),
        (0.05 * (1 + np.cos(np.pi * (N % 250) / 250)), "restarts(lr=0.1, period=250)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_spec_is_the_one_a_person_would_write(rates, spec):
    assert optlab.match((N, rates)).spec == spec


@pytest.mark.parametrize(
    "rates",
    [
        pytest.param(np.random.default_rng(0).uniform(0, 1e-3, len(N)), id="noise"),
        pytest.param(2 + np.sin(N / 37) + np.sin(N / 91), id="two-waves"),
        pytest.param((1 - N / 1000) * (1 + 0.01 * np.sin(N)), id="a-line-with-a-1%-ripple"),
        pytest.param(np.where(N == 500, np.nan, 0.1), id="nan"),
        pytest.param(0 * N, id="zero"),
    ],
)
def test_it_says_so_when_nothing_fits(rates):
    result = optlab.match((N, rates))
    assert (result.verdict, result.spec, result.cause.kind) == ("mismatch", None, "unexplained")


def test_any_short_log_gets_a_verdict():
    rng = np.random.default_rng(0)
    for _ in range(12):
        size = rng.integers(1, 9)
        steps = np.sort(rng.choice(rng.choice([10, 10**4, 10**12]), size, replace=False))
        log = steps, np.sort(rng.choice([0, 1e-5, 1e-3, 0.1, rng.random()], size))[:: rng.choice([1, -1])]
        for spec in (None, "cosine(warmup=3, steps=50)"):
            result = optlab.match(spec, log)
            assert (result.verdict == "match") == (result.cause is None)
