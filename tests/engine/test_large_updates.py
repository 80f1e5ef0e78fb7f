import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optlab
from engine_cases import RULES, WRAPPED, engine, stepped
from optlab.engine import in_place


def tensors(seed, dtype=np.float64):
    random = np.random.default_rng(seed)
    return [random.normal(size=shape).astype(dtype) for shape in [(263, 251), (3, 2)]]


@pytest.mark.parametrize("optimizer", [*RULES, *WRAPPED])
def test_kernels_and_blocks_give_what_whole_arrays_give(optimizer, monkeypatch):
    results = {}
    for name in ("compiled", "arrays"):
        with engine(name):
            results[name] = stepped(optimizer, tensors(0), tensors(1))
    monkeypatch.setattr(in_place, "LARGE", 2**60)
    for whole, compiled, blocks in zip(stepped(optimizer, tensors(0), tensors(1)), *results.values(), strict=True):
        assert_array_equal(blocks, whole)
        assert_allclose(compiled, whole, rtol=1e-11, atol=1e-14)  # a norm is summed in another order


@pytest.mark.parametrize("name", ["compiled", "arrays"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrow_types_agree_to_the_bit(dtype, name, monkeypatch):
    with engine(name):
        large = stepped("adamw", tensors(0, dtype), tensors(1, dtype))
    monkeypatch.setattr(in_place, "LARGE", 2**60)
    for got, expected in zip(large, stepped("adamw", tensors(0, dtype), tensors(1, dtype)), strict=True):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", [">f2", ">f4", np.int8, np.int16])
def test_a_gradient_of_a_type_that_kernels_do_not_read(dtype):
    w, optimizer = np.ones(2**16), optlab.optimizer("sgd(lr=0.25)")
    with engine("compiled"):
        optimizer.step([w], [np.full(2**16, 3, dtype)], optimizer.init([w]))
    assert_array_equal(w, 0.25)


def test_a_transposed_parameter_is_updated_in_place():
    w = np.ones((300, 300))
    optimizer = optlab.optimizer("sgd(lr=0.5)")
    with engine("compiled"):
        optimizer.step([w.T], [np.tri(300)], optimizer.init([w.T]))
    assert_array_equal(w, 1 - np.tri(300).T / 2)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("spec", ["adamw", "lamb(clip_norm=1)"])
def test_no_temporary_is_as_large_as_the_tensor(spec, dtype):
    params, grads = [np.ones(2**22, dtype)], [np.broadcast_to(np.ones(2**22, dtype), 2**22)]
    optimizer = optlab.optimizer(spec)
    state = optimizer.init(params)
    optimizer.step(params, grads, state)
    tracemalloc.start()
    optimizer.step(params, grads, state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < params[0].nbytes / 16


@pytest.mark.parametrize("optimizer", ["adamw", "nadam", "lamb(clip_norm=1)"])
def test_tensors_that_are_alike_each_get_their_own_update(optimizer, monkeypatch):
    params, grads = ([tensors(seed + i)[0] for i in range(3)] for seed in (0, 10))
    grads[2] = grads[2].astype(np.float32)
    with engine("compiled"):
        compiled = stepped(optimizer, params, grads)
    monkeypatch.setattr(in_place, "LARGE", 2**60)
    for got, expected in zip(compiled, stepped(optimizer, params, grads), strict=True):
        assert_allclose(got, expected, rtol=1e-11, atol=1e-14)
