"""What no recording shows. The expected values are worked by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optlab
from optlab.specs.notes import NoEffect
from optlab_schedules.recursion import MAX_SCAN, Scan

L = "torch.optim.lr_scheduler."
WARM = f"{L}LinearLR(optimizer, 0.1, total_iters=10)"
TANGLED = f"{L}ChainedScheduler([{L}CosineAnnealingLR(optimizer, 9000, 0.01), {L}ExponentialLR(optimizer, 0.9999)])"
PLATEAU = f"{L}ReduceLROnPlateau(optimizer, factor=0.5, patience=1)"


@pytest.mark.parametrize(
    ("spec", "at", "expected"),
    [
        pytest.param("constant(1, 4)", [0, 2, 4, 99], [0, 0.5, 1, 1], id="warmup-from-zero"),
        pytest.param(
            "linear(1, 0.2, 0.2, steps=10)", [1, 2, 6, 10, 99], [0.5, 1, 0.6, 0.2, 0.2], id="share-of-the-run"
        ),
        pytest.param("cosine(1, 2, steps=10)", [2, 6, 10, 14], [1, 0.5, 0, 0], id="cosine-holds"),
        pytest.param("polynomial(1, steps=10)", [5], [0.25], id="square-by-default"),
        pytest.param("exponential(1, end=0.01, steps=10)", [5, 10, 20], [0.1, 0.01, 0.01], id="arrives-at-end"),
        pytest.param("exponential(1, end=0.2, gamma=0.5)", [1, 2, 3], [0.5, 0.25, 0.2], id="gamma-with-a-floor"),
        pytest.param("step(1, steps=9)", [2, 3, 6], [1, 0.1, 0.01], id="thirds"),
        pytest.param("step(1, 2, milestones=[5])", [4, 5], [1, 0.1], id="milestones-count-from-zero"),
        pytest.param("inverse_sqrt(1, 4)", [2, 4, 16], [0.5, 1, 0.5], id="inverse-sqrt"),
        pytest.param("wsd(1, 2, steps=10, decay=4)", [6, 8, 10], [1, 0.5, 0], id="wsd"),
        pytest.param("one_cycle(1, steps=10)", [0, 3, 10], [0, 1, 0], id="one-cycle"),
        pytest.param("restarts(1, period=2, growth=2, gamma=0.5)", [1, 2, 4, 6], [0.5, 0.5, 0.25, 0.25], id="restarts"),
        pytest.param("restarts(1, period=1, growth=3)", [121, 364], [1, 1], id="restart-where-a-log-rounds-down"),
        pytest.param("restarts(1, end=0.1, period=4, growth=0.5)", [4, 8, 9], [1, 0.1, 0.1], id="restarts-run-out"),
        pytest.param("cyclic(1, period=4)", [0, 1, 2, 4], [1, 0.5, 0, 1], id="cyclic"),
        pytest.param("garden.stepwise([5], [1, 0.1], 2)", [7, 8], [1, 0.1], id="garden-offset"),
        pytest.param("garden.cosine(1, 10, offset=5)", [0, 5, 10], [0.5, 1, 0.5], id="garden-mirrors"),
        pytest.param("garden.linear_warmup(garden.cosine(1, 8), 4)", [2, 4], [0.25, 0.5], id="garden-warmup-target"),
        pytest.param("garden.polynomial_warmup(garden.constant(1), 4, 2)", [0, 2], [1 / 16, 0.25], id="garden-power"),
        pytest.param("garden.power_with_offset(1, offset=2)", [2, 3, 6], [1e6, 1, 0.5], id="garden-million"),
        pytest.param("garden.power_linear(1, 100, -1, 0.5)", [50, 75, 100], [0.02, 0.5 / 75, 0], id="garden-fade"),
        pytest.param(f"{L}CosineAnnealingLR(optimizer, 100, last_epoch=49)", [0], [0.5], id="resumed"),
        pytest.param(f"{L}OneCycleLR(optimizer, 1, 10)", [2, 11], [1, np.nan], id="nan-where-torch-raises"),
        pytest.param(
            f"{L}SequentialLR(optimizer, [{WARM}, {L}CosineAnnealingLR(optimizer, 100)], [10])",
            [10**9 + 10, 10**9 + 60],
            [1, 0.5],
            id="sequential-far-out",
        ),
        pytest.param(
            f"{L}ChainedScheduler([{WARM}, {L}ExponentialLR(optimizer, 1 - 2**-30)])",
            [2**30],
            [math.exp(2**30 * math.log1p(-(2**-30)))],
            id="chained-far-out",
        ),
        pytest.param(
            "[mmengine.LinearLR(optimizer, 0.5, end=5), mmengine.CosineAnnealingLR(optimizer, 100, 0.1)]",
            [10**9 - 50],
            [0.55],
            id="overlap-far-out",
        ),
    ],
)
def test_rate(spec, at, expected):
    assert_allclose(optlab.schedule(spec)(at), expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "horizon", "warmup"),
    [
        ("transformers.get_scheduler('cosine', optimizer, 10, 100)", 100, 10),
        ("optax.warmup_cosine_decay_schedule(0, 1, 10, 100)", 100, 10),
        ("keras.CosineDecay(0, 100, warmup_target=1, warmup_steps=10)", 110, 10),
        ("paddle.LinearWarmup(paddle.CosineAnnealingDecay(1, 100), 10, 0, 1)", 110, 10),
        ("timm.CosineLRScheduler(optimizer, 100, warmup_t=10)", 100, 10),
        (
            "timm.CosineLRScheduler(optimizer, 100, cycle_mul=2, cycle_limit=2, warmup_t=10, warmup_prefix=True)",
            310,
            10,
        ),
        (f"{L}SequentialLR(optimizer, [{WARM}, {L}CosineAnnealingLR(optimizer, 90)], [10])", 100, 10),
        (f"{L}OneCycleLR(optimizer, 1, 100)", 100, 29),
        (f"{L}StepLR(optimizer, 10)", None, 0),
        ("deepspeed.WarmupDecayLR(optimizer, 100, warmup_num_steps=10)", 100, 10),
        ("[mmengine.LinearLR(optimizer, end=11), mmengine.PolyLR(optimizer, begin=11, end=100)]", 100, 10),
    ],
)
def test_horizon_and_warmup(spec, horizon, warmup):
    schedule = optlab.schedule(spec)
    assert (schedule.horizon, schedule.warmup) == (horizon, warmup)


@pytest.mark.parametrize(
    ("spec", "ignored"),
    [
        ("transformers.get_scheduler('constant', optimizer, 20)", "num_warmup_steps"),
        ("keras.CosineDecay(1, 100, warmup_steps=10)", "warmup_steps"),
        ("optax.warmup_constant_schedule(0, 1, 0)", "peak_value"),
        ("deepspeed.OneCycle(optimizer, 0.1, 1, decay_lr_rate=0.5)", "decay_lr_rate"),
        (f"{L}CyclicLR(optimizer, 0.1, 1, gamma=0.9)", "gamma"),
        (f"{L}MultiStepLR(optimizer, [7.5])", "milestone"),
    ],
)
def test_what_the_framework_ignores_is_noted(spec, ignored):
    assert [note for note in optlab.schedule(spec).notes if isinstance(note, NoEffect) and ignored in note]


@pytest.mark.parametrize(
    ("spec", "word"),
    [
        (PLATEAU, "--metric"),
        ("timm.CosineLRScheduler(optimizer, 10, noise_range_t=5)", "noise_range_t"),
        ("transformers.get_scheduler('cosin', optimizer, 1, 10)", "Did you mean cosine"),
        ("transformers.get_scheduler('linear', optimizer, 1, 10, dict(power=2))", "power"),
        ("optax.join_schedules([optax.constant_schedule(1)], [5])", "boundaries"),
        ("optax.sgdr_schedule([dict(init_value=0, peak_value=1, warmup_steps=1)])", "decay_steps"),
        (f"{L}SequentialLR(optimizer, [{WARM}, {WARM}, {WARM}], [9, 3])", "milestones must rise"),
        (f"{L}ChainedScheduler([optax.constant_schedule(1)])", "optax.constant_schedule"),
        (f"{L}OneCycleLR(optimizer, 1, 10, pct_start=0.1)", "pct_start"),
        ("keras.LearningRateScheduler(lambda epoch, lr: lr * lr)", "current rate"),
        (f"{L}ChainedScheduler([{L}OneCycleLR(optimizer, 1, 99), {L}CyclicLR(optimizer, 0, 1)])", "cycle_momentum"),
        (f"[{WARM}]", "SequentialLR"),
        ("[dict(type='PolyLR')]", "--steps"),
        ("[dict(type='LinearLR', end=5, by_epoch=False), dict(type='StepLR', step_size=2)]", "--steps-per-epoch"),
    ],
)
def test_refusal(spec, word):
    with pytest.raises(optlab.SpecError, match=word):
        optlab.schedule(spec)


def test_a_scan_follows_the_recursion_whatever_order_it_is_asked_in():
    rates = [1.0]
    for n in range(1, 8999):
        ratio = (1 + math.cos(math.pi * n / 9000)) / (1 + math.cos(math.pi * (n - 1) / 9000))
        rates.append((ratio * (rates[-1] - 0.01) + 0.01) * 0.9999)
    whole, scattered = optlab.schedule(TANGLED)(np.arange(8999)), [8998, 3, 4096, 4095, 8192]
    assert_allclose(whole, rates, rtol=1e-8)
    assert_array_equal(list(map(optlab.schedule(TANGLED), scattered)), whole[scattered])


def test_a_scan_does_not_start_again_for_each_step(monkeypatch):
    scanned, scan = [], Scan._scan
    monkeypatch.setattr(Scan, "_scan", lambda self, index, length: scanned.append(length) or scan(self, index, length))
    schedule = optlab.schedule(TANGLED)
    for n in range(0, 20_000, 50):
        schedule(n)
    assert sum(scanned) < 3 * 20_000


def test_a_scan_past_the_limit_is_refused():
    with pytest.raises(optlab.SpecError, match="no closed form"):
        optlab.schedule(TANGLED)(2 * MAX_SCAN)


@pytest.mark.parametrize(
    ("spec", "knot"),
    [
        (f"{L}CosineAnnealingWarmRestarts(optimizer, 10**7, 2)", 3 * 10**7),
        (f"{L}CyclicLR(optimizer, 0.1, 1, 3, 10**8)", 10**8 + 6),
        (f"{L}StepLR(optimizer, 10**8)", 5 * 10**8),
        (f"{L}ChainedScheduler([{L}LambdaLR(optimizer, lambda n: n), {L}MultiStepLR(optimizer, [10**8])])", 10**8),
    ],
)
def test_knots_mark_the_turns_of_a_long_run(spec, knot):
    assert knot in set(optlab.schedule(spec).curve.knots(10**9))


def test_each_group_has_its_curve():
    optimizer = "torch.optim.SGD([{'params': [0]}, {'params': [1], 'lr': 0.5}], lr=1)"
    schedule = optlab.schedule(f"{L}LambdaLR({optimizer}, [lambda n: 1 / (n + 1), lambda n: n])")
    assert [group(3) for group in schedule.groups] == [0.25, 1.5]


def test_a_plateau_follows_the_loss_of_a_run():
    # At a rate of 2 the iterate only changes sign. After the third such loss the rate halves, and x lands on 0.
    problem = "quadratic(eigenvalues=(1,), start=(1,))"
    losses = [optlab.run("sgd(lr=2)", problem, steps=steps, schedule=PLATEAU).final_loss for steps in (3, 4)]
    assert losses == [0.5, 0]


def test_a_plateau_can_look_once_an_epoch():
    problem, options = "quadratic(eigenvalues=(1,), start=(1,))", {"stepped": "epoch", "steps_per_epoch": 5}
    losses = [optlab.run("sgd(lr=2)", problem, steps=n, schedule=PLATEAU, **options).final_loss for n in (15, 16)]
    assert losses == [0.5, 0]


def test_megatron_does_not_drop_its_weight_decay():
    schedule = "megatron.OptimizerParamScheduler(optimizer, 0, 1, 0, 2, 10, 'linear', 0.1, 0.1, 10, 'constant')"
    assert optlab.optimizer("torch.optim.AdamW(params, weight_decay=0.1)", schedule).schedule(6) == 0.5
    with pytest.raises(optlab.SpecError, match="start_wd"):
        optlab.optimizer("torch.optim.AdamW(params, weight_decay=0.2)", schedule)


@pytest.mark.parametrize("optimizer", ["momentum(momentum=0.8)", "adam(b1=0.8)", "torch.Adam(betas=(0.8, 0.9))"])
@pytest.mark.parametrize("spec", ["{}", "[{}]"])
def test_mmengines_momentum_scheduler_acts_alone_as_in_a_list(optimizer, spec):
    schedule = optlab.optimizer(optimizer, spec.format("mmengine.ExponentialMomentum(optimizer, 0.5)")).schedule
    assert schedule.momentum(np.arange(3.0)) == pytest.approx([0.8, 0.4, 0.2])


def test_a_momentum_scheduler_with_no_optimizer_says_so():
    assert "none is known" in " ".join(optlab.schedule("mmengine.ExponentialMomentum(optimizer, 0.5)").notes)
