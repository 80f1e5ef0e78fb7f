import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_array_max_ulp

from optlab.engine.compiled import intrinsics
from optlab.engine.compiled.syntax import VECTORISED

EDGES = [0.0, 5e-324, 1e-310, 1e-300, 1.0, 709.78, 709.79, 745.0, 746.0, 1e308, np.inf, np.nan]


@pytest.mark.parametrize("name", VECTORISED)
def test_within_a_few_last_bits_of_numpy(name):
    random = np.random.default_rng(0)
    sizes = np.concat([EDGES, 10 ** random.uniform(-20, 3, 5000), random.uniform(0, 3, 5000)])
    if name in ("sin", "cos"):
        roots, large = np.arange(2000) * np.pi / 2, 10 ** random.uniform(3, 15, 5000)
        sizes = np.concat([sizes[sizes != 1e308], roots, large])
    x = np.concat([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    got, finite = np.array([getattr(intrinsics, name)(value) for value in x]), np.isfinite(expected)
    assert_array_equal(got[~finite], expected[~finite])
    assert_array_max_ulp(got[finite], expected[finite], 3)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_wave_stays_in_range_however_far_out(name):
    assert all(abs(getattr(intrinsics, name)(x)) <= 1 for x in np.geomspace(1e15, 1e308, 3000))
