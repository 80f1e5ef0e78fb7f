"""What holds for every registered optimizer. A new one is covered as soon as it has a name."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import optlab
from optimizers.calls import inputs, optimizers, random_call, rate_of, shapes_for
from optlab.engine import stacking
from optlab.engine.compiled.loops import Recorded
from optlab.engine.loop import Job, start_memory
from optlab.engine.training import train
from optlab.problems.problem import Problem
from optlab.specs.swept import Split, Swept

pytestmark = pytest.mark.parametrize("entry", optimizers(), ids=lambda entry: entry.name)
seeded = pytest.mark.parametrize("seed", range(2))


def arrays(tensors, dtype="float64"):
    return {name: np.array(values, dtype) for name, values in tensors.items()}


def all_rows(grads):
    """The same gradients as sparse ones, with the rows in reverse order."""
    return {name: optlab.SparseGrad(np.arange(len(g))[::-1], g[::-1]) for name, g in grads.items()}


def taking_any_gradient(spec):
    optimizer = optlab.optimizer(spec)
    absent = "zero" if optimizer.sparse.absent == "refuse" else optimizer.sparse.absent
    return replace(optimizer, sparse=replace(optimizer.sparse, absent=absent, required=False))


def trained(optimizer, params, updates, state=None, form=dict, dtype="float64"):
    params = arrays(params, dtype)
    state = state or optimizer.init(params)
    for grads in updates:
        optimizer.step(params, form(arrays(grads, dtype)), state)
    return params, state


@seeded
def test_sparse_on_all_rows_equals_dense(entry, seed):
    spec = random_call(entry, seed)
    optimizer, (params, updates) = taking_any_gradient(spec), inputs(spec, 4)
    dense, _ = trained(optimizer, params, updates)
    sparse, _ = trained(optimizer, params, updates, form=all_rows)
    for name in params:
        assert_allclose(sparse[name], dense[name], rtol=1e-12, atol=1e-14, equal_nan=False)


@seeded
def test_resuming_equals_running_on(entry, seed):
    spec = random_call(entry, seed)
    params, updates = inputs(spec)
    straight, straight_state = trained(taking_any_gradient(spec), params, updates)
    halfway, saved = trained(taking_any_gradient(spec), params, updates[:3])
    fresh = taking_any_gradient(spec)
    resumed, state = trained(fresh, halfway, updates[3:], fresh.init(halfway, saved.slots, saved.count))
    assert_equal((resumed, state.slots, state.count), (straight, straight_state.slots, 7))
    assert any((straight[name] != params[name]).any() for name in params)


def test_slots_that_follow_from_the_count_may_be_left_out(entry):
    spec = random_call(entry, 0)
    optimizer, (params, updates) = taking_any_gradient(spec), inputs(spec, 5)
    _, one = trained(optimizer, params, updates)
    _, other = trained(optimizer, params, updates[::-1])
    fresh = optimizer.init(arrays(params), count=5)
    assert fresh.count == 5
    for slot, values in one.slots.items():
        for name, value in values.items():
            if value is not None and not value.ndim and value == other.slots[slot][name]:
                assert_allclose(fresh.slots[slot][name], value, rtol=1e-12, err_msg=slot)


class Bowl(Problem):
    def loss(self, params):
        return sum(np.sum(w**4, axis=tuple(range(w.ndim - 1))) for w in params) / 4

    def gradient(self, params, draws):
        return [w * w * w for w in params]


def bowl_for(spec):
    return Bowl(start={name: w[..., None] for name, w in arrays(inputs(spec)[0]).items()})


@seeded
def test_it_can_be_recorded_for_a_compiled_loop(entry, seed):
    spec = random_call(entry, seed)
    if any(word in spec for word in ("nuclear", "'spectral'")) or entry.name in ("muon", "torch.optim.Muon"):
        pytest.skip("an SVD, or an iteration in bfloat16, runs on arrays")
    job = Job(taking_any_gradient(spec), bowl_for(spec), 6, np.zeros(2, np.int64))
    recorded = Recorded(job, start_memory(job))
    assert recorded.updates[recorded.inputs["w0"].node].live


@seeded
def test_a_batch_equals_its_trials_one_by_one(entry, seed):
    spec = random_call(entry, seed)
    bowl = bowl_for(spec)
    settings = optlab.optimizer(spec).settings
    numbers = {name: value for name, value in settings.items() if type(value) is float and value and name != "d"}
    grid = {name: value * np.array([1.0, 0.96875, 0.9375]) for name, value in numbers.items()}

    def final(overrides, trials):
        optimizer = optlab.optimizer(spec, overrides=overrides)
        optimizer = replace(optimizer, sparse=replace(optimizer.sparse, required=False))
        return train(Job(optimizer, bowl, 6, np.zeros(trials, np.int64))).params

    try:
        batch = final({name: Swept.of(values) for name, values in grid.items()}, 3)
    except Split:  # a setting that chooses between formulas; the rate never does
        grid = {name: values for name, values in grid.items() if name == rate_of(entry)}
        batch = final({name: Swept.of(values) for name, values in grid.items()}, 3)
    singles = [final({name: float(values[i]) for name, values in grid.items()}, 1) for i in range(3)]
    assert_allclose(batch, np.hstack(singles), rtol=1e-12, atol=1e-14)


def test_values_compare_and_pickle(entry):
    optimizer = optlab.optimizer(spec := random_call(entry, 0))
    assert optimizer == optlab.optimizer(spec) == pickle.loads(pickle.dumps(optimizer))
    assert hash(optimizer) == hash(optlab.optimizer(spec))
    assert any(optimizer != optlab.optimizer(random_call(entry, seed)) for seed in range(1, 5))


def test_a_failed_step_changes_nothing(entry):
    spec = random_call(entry, 0)
    optimizer, (start, updates) = taking_any_gradient(spec), inputs(spec, 3)
    params, state = trained(optimizer, start, updates[:2])
    before = copy.deepcopy((params, vars(state)))
    last = list(shapes_for(spec))[-1]
    for bad in (np.ones(9), optlab.SparseGrad([9], np.ones((1, *params[last].shape[1:]))), "text"):
        with pytest.raises(optlab.SpecError, match=last):
            optimizer.step(params, arrays(updates[2]) | {last: bad}, state)
    assert_equal((params, vars(state)), before)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_narrow_types_stay_narrow_and_near(entry, dtype):
    spec = random_call(
        entry, 0, share=0, **{name: dtype for name in ("accumulator_dtype",) if name in entry.parameters}
    )
    optimizer, (start, updates) = taking_any_gradient(spec), inputs(spec, 2)
    wide, _ = trained(optimizer, start, updates)
    narrow, _ = trained(optimizer, start, updates, dtype=dtype)
    for name in start:
        assert narrow[name].dtype == dtype
        if dtype == "float32" and "muon" not in spec.lower():  # whose bfloat16 iteration may round the other way
            assert_allclose(narrow[name], wide[name], rtol=1e-4, atol=1e-5)


def test_odd_tensors_and_gradients_raise_nothing(entry):
    spec = random_call(
        entry, 1, **dict.fromkeys({"mask", "weight_decay_mask", "trust_ratio_mask"} & entry.parameters.keys(), True)
    )
    shapes = [(2, 2), (0, 3), (1, 1)] + [(), (0,), (2, 1, 3)] * ("bias" in shapes_for(spec) and "nuclear" not in spec)
    if "'wide': True" in spec:
        spec = "optax.chain(optax.scale_by_adam(), optax.clip_by_block_rms(1), optax.scale(-1))"
    optimizer, params = taking_any_gradient(spec), [np.ones(shape) for shape in shapes]
    state = optimizer.init(params)
    for value in (0.0, 1e300, np.inf, np.nan):
        optimizer.step(params, [np.full(shape, value) for shape in shapes], state)
    assert state.count == 4


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_small_tensors_side_by_side_equal_one_by_one(entry, dtype, monkeypatch):
    narrow = {name: dtype for name in ("accumulator_dtype",) if name in entry.parameters}
    spec = random_call(entry, 0, **({} if dtype == "float64" else {"share": 0, **narrow}))
    optimizer, (start, updates) = taking_any_gradient(spec), inputs(spec, 3)

    def copies(tensors):
        return {f"{name}.{i}": np.multiply(x, 1 - i / 3) for name, x in tensors.items() for i in range(5)}

    def outcome():
        params, state = trained(optimizer, copies(start), map(copies, updates), dtype=dtype)
        kept = [*params.values(), *(x for slot in state.slots.values() for x in slot.values() if x is not None)]
        return np.concat([x.ravel().astype(float) for x in kept])

    together = outcome()
    monkeypatch.setattr(stacking, "_FEWEST", 100)
    assert_allclose(together, outcome(), rtol=1e-11, atol=1e-14)
