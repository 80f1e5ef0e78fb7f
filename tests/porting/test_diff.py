import pytest

import optlab

TORCH_SGD, KERAS_SGD = ("torch.SGD(params, lr=0.1, momentum=0.9)", "keras.SGD(0.1, momentum=0.9)")
SAME = {
    "adamw": ("torch.AdamW(params, lr=0.1)", "optax.adamw(0.1, weight_decay=0.01)"),
    "no-decay": ("torch.AdamW(params, weight_decay=0)", "adam"),
    "no-eps-has-no-place": ("torch.Adam(params, eps=0)", "keras.Adam(epsilon=0)"),
    "plain-sgd-decays-alike": ("torch.SGD(params, lr=0.1, weight_decay=0.1)", "keras.SGD(0.1, weight_decay=0.1)"),
    "decay-times-rate": ("tfa.optimizers.AdamW(1e-4, 1e-3)", "keras.AdamW(1e-3, 0.1)"),
    "zero-momentum": ("optax.sgd(0.1, momentum=0.0, nesterov=True)", "keras.SGD(0.1)"),
    "another-rule": ("optax.adam(0.1, b1=0)", "optax.rmsprop(0.1, 0.999, eps_in_sqrt=False, bias_correction=True)"),
    "chain": ("optax.chain(optax.scale_by_adam(), optax.scale(-0.1))", "adam(lr=0.1)"),
    "sign": ("optax.chain(optax.scale(-1), optax.adam(0.1))", "adam(lr=0.1, maximize=True)"),
    "idle-exclusion": ("garden.adamw(0.1, exclude_from_weight_decay=['b'], gradient_clip_norm=0)", "keras.Adam(0.1)"),
    "groups-all-alike": ("torch.SGD([{'params': a}, {'params': b}], lr=0.1)", "optax.sgd(0.1)"),
    "time-decay": ("torch.Adagrad(params, 0.1, lr_decay=0.5)", "adagrad(lr=lambda n: 0.1 / (1 + n / 2))"),
    "formula": ("cosine(lr=0.1, steps=100)", "lambda n: 0.05 * (1 + math.cos(math.pi * n / 100))"),
    "root-of-a-factor": ("keras.ExponentialDecay(1.0, 1000, 0.5)", "torch.ExponentialLR(optimizer, 0.5 ** 0.001)"),
    "borrowed-length": ("adam(lr=cosine(lr=0.1))", "optax.adam(optax.cosine_decay_schedule(0.1, 70))"),
}
DIFFERENT = {
    "eps": ("adam", "adam(eps=1e-7)", "eps"),
    "tiny-eps": ("adam(eps=1e-200)", "adam(eps=1e-201)", "eps"),
    "default-decay": ("torch.AdamW(params, lr=0.1)", "optax.adamw(0.1)", "weight_decay"),
    "tiny-decay": ("adamw(weight_decay=1e-18)", "adamw(weight_decay=2e-18)", "weight_decay"),
    "faint-decay": ("adamw(weight_decay=1e-18)", "adam", "weight_decay"),
    "kind-of-decay": ("adam(weight_decay=0.1)", "adamw(weight_decay=0.1)", "decay_kind"),
    "rate": ("adam(lr=0.1)", "adam(lr=0.1000001)", "lr"),
    "far-clip": ("keras.SGD(0.1, clipnorm=1e200)", "keras.SGD(0.1)", "clip_tensor_norm"),
    "amsgrad": ("adam", "amsgrad", "amsgrad"),
    "average": ("keras.Adam(use_ema=True, ema_overwrite_frequency=5000)", "keras.Adam()", "ema_decay"),
    "late-averaging": ("asgd", "asgd(t0=1e7)", "t0"),
    "late-rate": ("adam(lr=step(lr=0.1, milestones=[3_000_000]))", "adam(lr=0.1)", "lr(3000000)"),
    "late-formula": ("lambda n: 0.1 if n < 123_456 else 0.2", "0.1", "lr(123456)"),
    "odd-step-in-a-formula": ("lambda n: 0.2 if n / 3 == 70_001 else 0.1", "0.1", "lr(210003)"),
    "exclusion": ("garden.lamb(0.1, exclude_from_weight_decay=['b'])", "garden.lamb(0.1)", "rule for names with b"),
    "lazy": ("paddle.Adam(lazy_mode=True)", "paddle.Adam()", "absent rows"),
    "slot-type": ("optax.adam(0.1, mu_dtype='bfloat16')", "optax.adam(0.1)", "m_dtype"),
    "group": ("torch.SGD([{'params': a}, {'params': b, 'lr': 0.2}], lr=0.1)", "sgd(lr=0.1)", "group 1: lr"),
    "matrices-only": ("torch.Muon(params)", "torch.Muon(params, momentum=0.9)", "momentum"),
    "cycled-momentum": (
        "torch.OneCycleLR(optimizer, 0.1, 100)",
        "torch.OneCycleLR(optimizer, 0.1, 100, cycle_momentum=False)",
        "momentum",
    ),
    "plateau": (
        "torch.ReduceLROnPlateau(torch.SGD(params, lr=0.1))",
        "torch.ReduceLROnPlateau(torch.SGD(params, lr=0.1), patience=99)",
        "plateau_patience",
    ),
}


@pytest.mark.parametrize(("a", "b"), SAME.values(), ids=SAME)
def test_same_however_spelt(cli_json, a, b):
    for found in (cli_json("diff", a, b), cli_json("diff", b, a)):
        assert (found["same"], found["differences"], found["first_step"], found["max_gap"]) == (True, [], None, 0)


@pytest.mark.parametrize(("a", "b", "setting"), DIFFERENT.values(), ids=DIFFERENT)
def test_different_however_slightly_or_late(cli, cli_json, a, b, setting):
    assert setting in [each["setting"] for each in cli_json("diff", a, b, status=1)["differences"]]
    assert "different" in cli("diff", b, a, status=1).stdout


def test_the_gap_on_each_size_of_gradient():
    found = optlab.diff("adam(eps=1e-8)", "adam(eps=1e-7)")
    first = {each.gradient: each.first for each in found.gradients}
    # The first update is g / (|g| + eps), so for |g| near 1 the two are about 9e-8 apart, and for a tiny g 90%.
    assert (first["0"], found.first_step) == (0, 0)
    assert 0.8 < first["1e-09"] < 0.9
    assert 6e-8 < first["1"] < 2e-7


def test_momentum_forms_part_only_when_the_rate_changes(cli_json):
    steady = cli_json("diff", TORCH_SGD, KERAS_SGD)
    assert steady["same"]
    assert "constant rate" in steady["notes"][0]
    cut = cli_json("diff", TORCH_SGD, KERAS_SGD, "--schedule", "step(milestones=[50_000])", status=1)
    assert (cut["first_step"], cut["differences"]) == (50000, [{"setting": "lr_in_buffer", "a": False, "b": True}])


def test_sparse_gradients_count_when_asked():
    a, b = ("keras.Adagrad(0.1)", "optax.adagrad(0.1)")
    assert "repeated rows" in optlab.diff(a, b).notes[0]
    assert optlab.diff(a, b, sparse=True).differences[0].setting == "repeated rows"


def test_one_odd_step_in_a_long_run_is_found():
    found = optlab.diff("lambda n: 0.2", "lambda n: 0.1 if n / 3 == 700_001 else 0.2", steps=3000000)
    assert (found.first_step, found.max_gap, found.max_gap_step) == (2100003, 0.5, 2100003)


def test_a_boundary_that_is_off_by_one(cli, cli_json, tmp_path):
    specs = ("keras.PiecewiseConstantDecay([10], [0.1, 0.01])", "paddle.PiecewiseDecay([10], [0.1, 0.01])")
    found = cli_json("diff", *specs, "--steps", 20, "-o", tmp_path / "gap.svg", status=1)
    assert (found["first_step"], found["max_gap"]) == (10, pytest.approx(0.9))
    assert (tmp_path / "gap.svg").exists()
    assert cli("diff", *specs, "--steps", 10).stdout == "same over all 10 steps\n"


def test_what_comes_after_the_run_is_a_note():
    a, b = ("torch.CosineAnnealingLR(optimizer, 100)", "optax.cosine_decay_schedule(0.1, 100)")
    found = optlab.diff(a, "cosine(steps=100)", lr=0.1)
    assert found.same
    assert "longer than 100" in found.notes[0]
    assert optlab.diff(a, b, lr=0.1, steps=200).first_step == 101


def test_a_nan_equals_no_number():
    found = optlab.diff("lambda n: math.sqrt(5 - n)", "lambda n: math.sqrt(abs(5 - n))", steps=9)
    assert (found.first_step, found.max_gap) == (6, float("inf"))


def test_only_the_schedules_of_two_optimizers():
    assert optlab.diff("adam(lr=0.1)", "sgd(lr=0.1)", only="schedule").same


def test_too_long_a_run_is_refused():
    with pytest.raises(optlab.SpecError, match="at most"):
        optlab.diff("cosine", "linear", steps=10**12)


def test_a_formula_that_turns_late_still_parts_momentum_forms():
    assert optlab.diff(TORCH_SGD, KERAS_SGD, schedule="lambda n: lr if n < 40_000 else lr / 2").first_step == 40_000


UNREADABLE = {"learning_rate": {"type": "constant", "constant": {"learning_rate": 0.1}}, "optimizer": {"type": "slide"}}


@pytest.mark.parametrize("other", [UNREADABLE, "sgd(lr=0.1)"], ids=["itself", "an-optimizer"])
def test_equal_rates_do_not_make_an_unread_optimizer_the_same(other):
    with pytest.raises(optlab.SpecError, match=r"(?s)slide.*--only schedule"):
        optlab.diff(other, UNREADABLE)
    assert optlab.diff(other, UNREADABLE, only="schedule").same


def test_an_unread_optimizer_is_not_needed_for_these_answers():
    assert optlab.diff(UNREADABLE, "constant(lr=0.1)").same
    assert not optlab.diff(UNREADABLE, "sgd(lr=0.2)").same
