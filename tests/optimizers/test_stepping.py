"""`init` and `step` on arrays as callers hand them over, with values worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optlab

MOMENTUM = "paddle.optimizer.Momentum(2**-13, 0.5, multi_precision={}, use_nesterov={})"


@pytest.mark.parametrize(
    "tied",
    [
        pytest.param(lambda w: [w, np.ones(2), w], id="the-same-array"),
        pytest.param(lambda w: [w, np.ones(2), w.T], id="transposed"),
        pytest.param(lambda w: [w[:3], np.ones(2), w[2:]], id="overlapping-rows"),
    ],
)
def test_parameters_that_share_memory_are_refused(tied):
    with pytest.raises(optlab.SpecError, match="parameters 0 and 2 share"):
        optlab.optimizer("sgd").init(tied(np.ones((4, 4))))


def test_parts_of_one_buffer_are_each_updated():
    buffer, optimizer = np.ones((3, 20)), optlab.optimizer("sgd(lr=0.5)")
    columns = list(buffer.T)
    optimizer.step(columns, [np.full(3, i) for i in range(20)], optimizer.init(columns))
    assert_array_equal(buffer, np.broadcast_to(1 - np.arange(20) / 2, (3, 20)))


def test_a_global_norm_spans_stacked_and_lone_tensors():
    params = [*(np.zeros(1) for _ in range(8)), np.zeros(2)]
    optimizer = optlab.optimizer("optax.chain(optax.clip_by_global_norm(1), optax.sgd(1))")
    optimizer.step(params, [*np.ones((8, 1)), np.full(2, 2.0)], optimizer.init(params))
    assert_allclose(np.concat(params), [-0.25] * 8 + [-0.5] * 2)


# With gradients of 1 the velocity is 1, 1.5, 1.75, 1.875, and Nesterov's step is 1 + velocity / 2.
# Below 1, float16 has steps of 4 * 2**-13.
@pytest.mark.parametrize(
    ("master", "nesterov", "moved", "stored"),
    [
        pytest.param(True, False, 6.125, 8, id="small-steps-add-up-in-the-master"),
        pytest.param(True, True, 7.0625, 8, id="nesterov"),
        pytest.param(False, False, None, 0, id="and-are-lost-without-it"),
    ],
)
@pytest.mark.parametrize("suffix", ["npz", "json", "safetensors"])
def test_paddle_momentum_in_float16_across_a_save(tmp_path, suffix, master, nesterov, moved, stored):
    spec, file = MOMENTUM.format(master, nesterov), tmp_path / f"state.{suffix}"
    optlab.step(spec, "1", "1", dtype="float16", repeat=2, save=file)
    result = optlab.step(spec, grads="1", from_=file, repeat=2)
    w, velocity = result.params["param"], result.state["velocity"]["param"]
    assert (result.count, w.dtype, w.item()) == (4, np.float16, 1 - stored * 2**-13)
    assert (velocity.dtype, velocity.item()) == (np.float32 if master else np.float16, 1.875)
    if master:
        assert result.state["master_weight"]["param"].item() == 1 - moved * 2**-13


def test_a_sparse_gradient_as_torch_gives_it():
    class Listed:
        """What `torch.nn.Embedding(sparse=True)` leaves in `.grad`."""

        is_sparse = True

        def sparse_dim(self):
            return 1

        def _indices(self):
            return np.array([[2, 0, 2]])

        def _values(self):
            return np.array([1.0, 2.0, 3.0])

    params, optimizer = [np.zeros(3)], optlab.optimizer("sgd(lr=1)")
    optimizer.step(params, [Listed()], optimizer.init(params))
    assert_array_equal(params[0], [-2, 0, -4])
