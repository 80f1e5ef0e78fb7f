"""Half precision in kernels, against NumPy's and ml_dtypes' own conversions."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from optlab.engine.compiled.expressions import HALVES, ROUNDINGS
from optlab.engine.compiled.halves import FUNCTIONS

BITS = np.arange(2**16).astype(np.int16)


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


def applied(name, values):
    function = FUNCTIONS[name]
    return numba.njit(lambda values: np.array([function(value) for value in values]))(values)


def assert_identical(got, expected):
    got, expected = got.astype(np.float32), expected.astype(np.float32)
    assert_array_equal(got, expected)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize("half", HALVES)
def test_every_number_is_read_and_stored(half):
    numbers = BITS.view(half).astype(np.float32)
    assert_identical(applied(f"unpacked_{half}", BITS), numbers)
    assert_identical(applied(f"packed_{half}", numbers).view(half), numbers)


@pytest.mark.parametrize("name", ROUNDINGS)
def test_rounding_at_every_tie_and_on_both_sides_of_it(name):
    wide, half = ROUNDINGS[name]
    numbers = BITS.view(half).astype(float)
    sizes = np.unique(np.abs(numbers[np.isfinite(numbers)]))
    ties = (sizes + np.diff(sizes, append=2 * sizes[-1] - sizes[-2]) / 2).astype(wide)  # the last one overflows
    anything = np.frombuffer(np.random.default_rng(0).bytes(2**18), wide)
    x = np.concat([numbers.astype(wide), ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), anything])
    x = np.concat([x, -x])
    assert_identical(applied(name, x), x.astype(half))
