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
    x = np.concat([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    got, finite = np.array([getattr(intrinsics, name)(value) for value in x]), np.isfinite(expected)
    assert_array_equal(got[~finite], expected[~finite])
    assert_array_max_ulp(got[finite], expected[finite], 3)
