"""Which calls are the same, what is refused, and cases worked by hand."""

import ml_dtypes  # noqa: F401 - teaches NumPy the name bfloat16
import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from optlab.specs.notes import NoEffect

case = pytest.param


def after(spec, grads, dtype="float64", schedule=None, **start):
    """A parameter of 1, after an update with each of these gradients."""
    optimizer, params = optlab.optimizer(spec, schedule), [np.ones(1, dtype)]
    state = optimizer.init(params, **start)
    for g in grads:
        optimizer.step(params, [np.array([g], dtype)], state)
    return float(params[0][0])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        case(
            "optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(0.1), optax.scale(-0.01))",
            "optax.adamw(0.01, weight_decay=0.1)",
            id="a-chain-that-spells-adamw",
        ),
        case(
            "optax.chain(optax.chain(optax.clip(1), optax.trace(0.9)), optax.scale(0.5), optax.scale(-1))",
            "optax.chain(optax.clip(1), optax.sgd(0.5, 0.9))",
            id="nesting-and-factors-fold",
        ),
        case("optax.adamw(0.1, weight_decay=0)", "optax.adam(0.1)", id="no-decay-leaves-no-wrapper"),
        case("optax.adamw(0.1, mask=False)", "optax.adam(0.1)", id="a-mask-of-false"),
        case("optax.adam(0.1, nesterov=True)", "optax.nadam(0.1)", id="nadam-is-adam"),
        case("torch.Adam(p, weight_decay=0.01, decoupled_weight_decay=True)", "torch.AdamW(p)", id="adamw-is-adam"),
        case("torch.Adam(p, foreach=True, capturable=True)", "torch.Adam(p)", id="foreach-changes-nothing"),
        case("torch.SGD(p, 0.1, 0.9, clip_grad_norm=1)", "momentum(0.1, clip_norm=1)", id="own-follows-torch"),
        case("keras.AdamW(weight_decay=0.1)", "keras.Adam(lr=0.001, weight_decay=0.1)", id="keras-adamw-is-adam"),
        case("keras.SGD(nesterov=True)", "keras.SGD()", id="nesterov-without-momentum"),
        case("deepspeed.FusedAdam(p, weight_decay=0.01)", "torch.AdamW(p, fused=True)", id="fused-adam-is-adamw"),
    ],
)
def test_calls_that_compute_the_same_are_equal(a, b):
    assert optlab.optimizer(a) == optlab.optimizer(b)


@pytest.mark.parametrize(
    ("spec", "grads", "expected"),
    [
        case("optax.chain(optax.clip(1), optax.sgd(0.1))", [5], 0.9, id="clip-the-gradient"),
        case("optax.chain(optax.sgd(0.1), optax.clip(1))", [5], 0.5, id="clip-the-step"),
        case(
            "deepspeed.FusedAdam(p, 0.1, False, (0.5, 0.75), eps=0.5)",
            [1],
            1 - 0.1 * 0.5 / (0.5 + 0.5),
            id="no-bias-correction",
        ),
        case(
            "deepspeed.DeepSpeedCPUAdam(p, 0.1, eps=1, weight_decay=1, adamw_mode=False)",
            [0],
            0.95,
            id="decay-in-the-gradient",
        ),
        case("adabelief(0.1, (0.5, 0.75), eps=0)", [1], 1 - 0.1 / 0.5, id="adabelief-divides-by-the-surprise"),
        case(
            "ademamix(0.1, eps=0, b3=0.5, alpha=2)", [1], 1 - 0.1 * (1 + 2 * 0.5), id="ademamix-adds-the-slow-average"
        ),
        case(
            "yogi(0.1, (0.5, 0.75), eps=0, initial_accumulator_value=1.25)",
            [1],
            0.95,
            id="yogi-shrinks-v-by-a-fixed-step",
        ),
        # The second update has d = 2, so m / c1 = 7/3, v / c2 = 4/3, and n / c3 = (1/4 + 4^2 / 2) / (3/4) = 11.
        case("adan(0.1, (0.5, 0.5, 0.5), eps=0)", [1, 3], 0.9 - 0.1 * 3 / 11**0.5, id="adan-adds-the-difference"),
        case("adan(0.1, eps=0, weight_decay=5)", [1], 0.9 / 1.5, id="adan-decay-is-proximal"),
        case("lion(0.1, weight_decay=0.5)", [1e-9], 0.85, id="lion-takes-the-sign"),
        case("prodigy(1, eps=0, d0=0.25)", [3], 0.75, id="prodigy-first-moves-by-d0"),
        # z goes to 0.95, 0.85 with weights 1 and 4, so x is 0.87, and w lies halfway between.
        case(
            "schedule_free_adamw(0.1, (0.5, 0.9), eps=0, warmup_steps=2)",
            [1, 1],
            0.86,
            id="schedule-free-weighs-by-lr-squared",
        ),
        case("muon(0.1, weight_decay=0.5, adam_eps=0)", [1], 0.85, id="muon-gives-vectors-to-adamw"),
        case("sgd(0.1, maximize=True)", [1], 1.1, id="maximize"),
    ],
)
def test_worked_by_hand(spec, grads, expected):
    assert after(spec, grads) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("spec", "dtype", "grads", "expected"),
    [
        case("torch.Adam(p)", "float16", [0], np.nan, id="epsilon-rounds-to-zero"),
        case("torch.Adam(p)", "float16", [1e-3], -np.inf, id="so-does-the-second-moment"),
        case("adam", "float16", [1e-3], -np.inf, id="own-follows-torch"),
        case("torch.Adam(p, fused=True)", "float16", [0], 1.0, id="fused-keeps-epsilon"),
        case("torch.Adam(p, fused=True)", "float16", [1e-3], 1 - 2**-10, id="fused-keeps-the-second-moment"),
        case("torch.AdamW(p)", "bfloat16", [1] * 100, 1.0, id="small-steps-are-lost"),
        case("keras.Adamax()", "float16", [0], np.nan, id="the-divisor-underflows"),
        case("keras.Adam(0.1)", "bfloat16", [1] * 3, 1.0, id="beta-2-rounds-to-one"),
    ],
)
def test_half_precision_fails_as_the_framework_does(spec, dtype, grads, expected):
    assert_allclose(after(spec, grads, dtype), expected, rtol=0)


def test_a_given_buffer_is_dampened_even_with_no_count():
    assert after("torch.SGD(p, 0.1, 0.5, 0.5)", [1], slots={"momentum_buffer": [[2.0]]}) == pytest.approx(0.85)


def test_a_schedule_reaches_the_rate_in_the_middle_of_a_chain():
    spec = "optax.chain(optax.scale_by_learning_rate(1), optax.clip(0.75))"
    assert after(spec, [1, 1], schedule="lambda n: 1 / (1 + n)") == pytest.approx(1 - 0.75 - 0.5)


def test_deepspeeds_one_cycle_writes_both_betas_or_nothing():
    cycle = "deepspeed.OneCycle(optimizer, 0.1, 0.2, cycle_first_step_size=5)"
    assert optlab.optimizer("torch.AdamW(p)", cycle) == optlab.optimizer("torch.AdamW(p, betas=(0.9, 0.99))", cycle)
    assert optlab.optimizer("torch.SGD(p)", cycle).schedule.momentum is None


def test_a_factor_beside_the_rate_outlives_a_schedule():
    spec = "optax.chain(optax.sgd(), optax.scale(0.5))"
    assert after(spec, [1], schedule="lambda n: 0.2") == pytest.approx(0.9)


def test_multisteps_holds_each_rate_for_all_its_calls():
    optimizer = optlab.optimizer("optax.MultiSteps(optax.sgd(optax.linear_schedule(1, 0, 4)), 2)")
    assert_allclose(optimizer.schedule([0, 1, 2, 3, 4]), [1, 1, 0.75, 0.75, 0.5])


def test_the_frameworks_own_count_is_taken_from_the_slots():
    optimizer, params = optlab.optimizer("torch.Adam(p)"), {"a": np.ones(1), "b": np.ones(1)}
    state = optimizer.init(params, {"step": {"a": np.array(5.0), "b": np.array(3.0)}})
    assert (state.count, state.skipped) == (5, {"b": 2})
    with pytest.raises(optlab.SpecError, match="count is 4, but slot step says 5"):
        optimizer.init(params, {"step": 5}, count=4)


def test_a_mask_reaches_nested_names():
    optimizer = optlab.optimizer(
        "optax.adamw(1, weight_decay=0.5, mask={'a': {'kernel': True, 'bias': False}, 'b': True})"
    )
    params = {name: np.ones(1) for name in ("a/kernel", "a.bias", "b.kernel")}
    optimizer.step(params, {name: np.zeros(1) for name in params}, optimizer.init(params))
    assert [w[0] for w in params.values()] == [0.5, 1, 0.5]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        case("torch.SGD(p, nesterov=True)", "nesterov needs a momentum", id="nesterov-alone"),
        case("torch.SGD(p, momentum=0.9, dampening=0.1, nesterov=True)", "dampening", id="nesterov-dampened"),
        case("torch.Adamax(p, fused=True)", "no argument fused", id="not-every-class-fuses"),
        case("torch.Rprop(p, step_sizes=(2, 1))", "step_sizes", id="unordered"),
        case("torch.Muon(p, ns_steps=10**9)", "ns_steps", id="too-many-iterations"),
        case("torch.LBFGS(p, lr=1)", "LBFGS is not computed", id="lbfgs"),
        case("torch.Adam([{'params': a, 'learning_rate': 1}])", "cannot set learning_rate", id="unknown-group-key"),
        case("keras.Adam(clipnorm=1, global_clipnorm=1)", "clipnorm and global_clipnorm", id="two-clips"),
        case("keras.Adam(gradient_accumulation_steps=1)", "at least 2", id="accumulating-one"),
        case("optax.adamw(0.1, mask=decay_mask)", "mask", id="a-mask-that-is-code"),
        case("optax.adamw(0.1, mask={'a': 2})", "True or False", id="a-mask-of-numbers"),
        case("optax.chain(optax.clip(1), torch.SGD(p))", "no transformation of optax", id="foreign-link"),
        case("optax.MultiSteps(optax.sgd(1), 2, should_skip_update_fn=f)", "should_skip_update_fn", id="skipping"),
        case("optax.contrib.muon(0.1, 'dion', 3)", "ns_coeffs has 5 rows", id="more-rows-than-steps"),
        case("deepspeed.FusedAdam(p, amsgrad=True)", "amsgrad", id="fused-amsgrad"),
    ],
)
def test_refused_calls(spec, words):
    with pytest.raises(optlab.SpecError, match=words):
        optlab.optimizer(spec)


ROW = optlab.SparseGrad([0], [1.0])


@pytest.mark.parametrize(
    ("spec", "g", "words"),
    [
        case("torch.Adam(p)", ROW, "does not take sparse", id="adam-sparse"),
        case("torch.Adagrad(p, weight_decay=0.1)", ROW, "does not take sparse", id="decay-sparse"),
        case("torch.SparseAdam(p)", np.ones(2), "only sparse", id="sparse-adam-dense"),
        case("torch.Muon(p)", np.ones(2), "only matrices", id="muon-vector"),
        case("optax.adamw(0.1, mask={'a': True})", np.ones(2), "says nothing of tensor w", id="not-in-the-mask"),
    ],
)
def test_refused_tensors(spec, g, words):
    optimizer, params = optlab.optimizer(spec), {"w": np.ones(2)}
    with pytest.raises(optlab.SpecError, match=words):
        optimizer.step(params, {"w": g}, optimizer.init(params))


@pytest.mark.parametrize(
    ("spec", "words", "no_effect"),
    [
        case("keras.Adam(lr=0.1)", "lr is read as learning_rate", False, id="old-spelling"),
        case("keras.SGD(decay=1e-6)", "ignores decay", True, id="old-decay"),
        case("keras.SGD(ema_momentum=0.9)", "without use_ema", True, id="ema-off"),
        case("optax.chain(optax.scale_by_adam(), optax.scale(0.1))", "climbs the loss", False, id="no-minus"),
    ],
)
def test_notes(spec, words, no_effect):
    (note,) = optlab.optimizer(spec).notes
    assert words in note
    assert isinstance(note, NoEffect) == no_effect
