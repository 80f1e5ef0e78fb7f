# ruff: noqa: E501 - a row of a table is one line
"""How a spec meets the options beside it. Every number here is worked by hand."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab

HALVING = "torch.StepLR(opt, 2, 0.5)"
LINE = "linear(steps=4)"
HALVES, FALLS = np.array([1, 1, 0.5, 0.5, 0.25]), np.array([1, 0.75, 0.5, 0.25, 0])
FLAT = np.ones(5)
GROUPS = "torch.SGD([{'params': a, 'lr': 0.1}, {'params': b}], lr=0.5)"


def row(name, *values, **options):
    return pytest.param(*values, options, id=name)


def assert_noted(built, note):
    assert note in " ".join(built.notes) if note else not built.notes


@pytest.mark.parametrize(("spec", "rates", "note", "options"), [
    row("no-rate-is-the-multiplier", HALVING, HALVES, "multiplier"),
    row("lr-is-the-optimizers", HALVING, 0.1 * HALVES, "", lr=0.1),
    row("set-lr-likewise", HALVING, 0.1 * HALVES, "", overrides={"lr": 0.1}),
    row("both-if-they-agree", HALVING, 0.1 * HALVES, "", lr=0.1, overrides={"lr": 0.1}),
    row("inner-optimizer", "torch.StepLR(torch.SGD(p, 0.2), 2, 0.5)", 0.2 * HALVES, ""),
    row("inner-optimizer-by-a-shared-name", "torch.StepLR(optimizer=SGD(p, 0.2), step_size=2, gamma=0.5)", 0.2 * HALVES, ""),
    row("inner-optimizer-of-the-users", "torch.StepLR(Mine(p, lr=0.2, what=unknown), 2, 0.5)", 0.2 * HALVES, ""),
    row("inner-optimizers-default", "torch.StepLR(torch.Adam(p), 2, 0.5)", 0.001 * HALVES, ""),
    row("lr-replaces-the-inner-rate", "torch.StepLR(torch.SGD(p, args.lr), 2, 0.5)", 0.1 * HALVES, "", lr=0.1),
    row("lr-goes-in-once", "linear(lr=2 * lr, steps=4)", 0.2 * FALLS, "", lr=0.1),
    row("lr-replaces-an-own-rate", "linear(lr=5, steps=4)", 0.1 * FALLS, "", lr=0.1),
    row("lr-leaves-a-frameworks-own-rate", "optax.linear_schedule(1, 0, 4)", FALLS, "lr=0.1 has no effect", lr=0.1),
    row("lr-binds-the-name", "optax.linear_schedule(lr, 0, 4)", 0.1 * FALLS, "", lr=0.1),
    row("steps-binds-the-name", "lambda n: 1 - n / steps", FALLS, "", steps=4),
    row("steps-is-the-default-length", "linear(lr=1)", FALLS, "", steps=4),
    row("a-written-length-wins", "linear(lr=1, steps=4)", FALLS, "", steps=100),
    row("an-optimizers-schedule", "optax.adam(optax.linear_schedule(1, 0, 4))", FALLS, ""),
    row("an-own-optimizers-default", "adam", 0.001 * FLAT, "takes 0.001"),
    row("a-number", "3e-4", 0.0003 * FLAT, ""),
    row("set-a-free-name", "torch.StepLR(opt, args.every, cfg['gamma'])", HALVES, "", lr=1, overrides={"args.every": 2, "cfg.gamma": 0.5}),
    row("set-a-keyword", "torch.StepLR(opt, 9)", HALVES, "", lr=1, overrides={"step_size": 2, "gamma": 0.5}),
    row("set-goes-in-once", "torch.StepLR(opt, 2, gamma / 2)", HALVES, "", lr=1, overrides={"gamma": 1}),
    row("the-narrower-set-wins", "linear(lr=1)", FALLS, "", overrides={"schedule.steps": 4}, steps=9),
    row("in-full", "torch.optim.lr_scheduler.StepLR(opt, 2, 0.5)", HALVES, "", lr=1),
    row("usual-alias", "lr_scheduler.StepLR(opt, 2, 0.5)", HALVES, "", lr=1),
    row("tf-keras", "tf.keras.optimizers.schedules.PolynomialDecay(1.0, 4, 0.0)", FALLS, ""),
    row("bare-name-of-one-framework", "linear_schedule(1, 0, 4)", FALLS, ""),
    row("stepped-by-epoch", HALVING, [1, 1, 1, 1, 0.5], "", lr=1, stepped="epoch", steps_per_epoch=2),
    row("a-pasted-line", f"self.scheduler = {HALVING}  # halves", HALVES, "", lr=1),
    row("a-pasted-argument", "lr_lambda=lambda n: 1 - n / 4,", FALLS, ""),
    row("a-pasted-return", f"return {HALVING}", HALVES, "", lr=1),
    row("a-shared-name-inside-a-framework", "torch.ChainedScheduler([StepLR(opt, 2, 0.5)])", HALVES, "", lr=1),
    row("handed-the-rate-in-vain", "deepspeed.WarmupLR(opt, 1, 1)", FLAT, "lr=0.1 has no effect", lr=0.1),
    row("set-lr-by-name-has-effect", "lambda n: lr", FLAT, "", overrides={"lr": 1}),
    row("the-loaders-length", "torch.OneCycleLR(opt, 1, None, 1, len(loader), div_factor=1, final_div_factor=1)", FLAT, "past step 5", steps_per_epoch=5),
    row("stepped-twice", HALVING, [1, 0.5, 0.25, 0.125, 0.0625], "", lr=1, ticks_per_update=2),
    row("an-own-length-counts-epochs", "linear(lr=1)", [1, 1, 0.5, 0.5, 0], "", steps=4, stepped="epoch", steps_per_epoch=2),
    row("nothing-to-convert", HALVING, HALVES, "add --stepped epoch", lr=1, steps_per_epoch=2),
    row("steps-per-epoch-by-name", "torch.StepLR(opt, steps_per_epoch, 0.5)", HALVES, "", lr=1, steps_per_epoch=2),
    row("no-batches-to-count", HALVING, HALVES, "--dataset-size", lr=1, dataset_size=100),
    row("inject_hyperparams", "optax.inject_hyperparams(optax.sgd)(optax.linear_schedule(1, 0, 4))", FALLS, ""),
])  # fmt: skip
def test_schedule(spec, rates, note, options):
    built = optlab.schedule(spec, **options)
    assert_allclose(built(range(5)), rates)
    assert_noted(built, note)


@pytest.mark.parametrize(("spec", "schedule", "rates", "note", "options"), [
    row("takes-the-optimizers", "torch.SGD(p, 0.1)", HALVING, 0.1 * HALVES, ""),
    row("own-takes-the-optimizers", "optax.sgd(0.1)", LINE, 0.1 * FALLS, ""),
    row("takes-the-frameworks-default", "torch.Adam(p)", LINE, 0.001 * FALLS, ""),
    row("takes-our-default", "adam", LINE, 0.001 * FALLS, "takes 0.001"),
    row("beats-a-default", "keras.Adam()", "optax.linear_schedule(1, 0, 4)", FALLS, ""),
    row("fills-a-missing-rate", "optax.adam", "linear(lr=1, steps=4)", FALLS, ""),
    row("fills-a-free-name", "torch.SGD(p, lr=args.lr)", "linear(lr=1, steps=4)", FALLS, ""),
    row("fills-a-rate-of-none", "optax.adadelta()", "linear(lr=1, steps=4)", FALLS, ""),
    row("two-rates-that-agree", "sgd(lr=1)", "optax.linear_schedule(1, 0, 4)", FALLS, ""),
    row("a-formula-of-the-rate", "sgd(lr=0.1)", "lambda n: lr * (1 - n / 4)", 0.1 * FALLS, ""),
    row("lr-replaces-both", "sgd(lr=1)", "linear(lr=2, steps=4)", 0.3 * FALLS, "", lr=0.3),
    row("lr-goes-in-once", "sgd(lr=2 * lr)", LINE, 0.2 * FALLS, "", lr=0.1),
    row("schedule.lr", "sgd(lr=1)", HALVING, 0.3 * HALVES, "", overrides={"schedule.lr": 0.3}),
    row("optimizer.lr", "sgd(lr=1)", LINE, 0.3 * FALLS, "", overrides={"optimizer.lr": 0.3}),
    row("the-framework-says-which-wins", "torch.SGD(p, 0.1)", "torch.CyclicLR(opt, 1, 1, cycle_momentum=False)", FLAT, "lr=0.1 has no effect"),
    row("a-scheduler-around-its-optimizer", "torch.StepLR(torch.SGD(p, 0.2), 2)", None, 0.2 * HALVES, "", overrides={"gamma": 0.5}),
    row("the-frameworks-name-for-lr", "optax.adam()", None, 0.1 * FLAT, "", overrides={"learning_rate": 0.1}),
    row("stepped-by-epoch", "sgd(lr=1)", HALVING, [1, 1, 1, 1, 0.5], "", stepped="epoch", steps_per_epoch=2),
    row("nothing-to-convert", "sgd(lr=1)", HALVING, HALVES, "add --stepped epoch", steps_per_epoch=2),
    row("old-keyword", "keras.SGD(lr=0.1)", None, 0.1 * FLAT, "lr is read as learning_rate"),
    row("keras-refuses-an-integer", "keras.SGD(1)", None, FLAT, "write 1.0"),
    row("paddle-likewise", "paddle.SGD(1)", None, FLAT, "write 1.0"),
])  # fmt: skip
def test_whose_rate_applies(spec, schedule, rates, note, options):
    built = optlab.optimizer(spec, schedule, **options)
    assert_allclose(built.schedule(range(5)), rates)
    assert_noted(built, note)


@pytest.mark.parametrize(("schedule", "firsts", "options"), [
    row("alone", None, [0.1, 0.5]),
    row("a-scheduler", HALVING, [0.1, 0.5]),
    row("a-formula", "lambda n: lr / 2", [0.05, 0.25]),
    row("lr-leaves-a-groups-own", HALVING, [0.1, 0.2], lr=0.2),
    row("under-an-own-schedule-too", LINE, [0.1, 0.2], lr=0.2),
    row("a-value-for-each", "torch.LambdaLR(opt, [lambda n: 2, lambda n: 3])", [0.2, 1.5]),
])  # fmt: skip
def test_each_group_has_its_rate(schedule, firsts, options):
    assert_allclose([group(0) for group in optlab.optimizer(GROUPS, schedule, **options).schedule.groups], firsts)


@pytest.mark.parametrize(("spec", "message", "options"), [
    row("shared-name", "Adam", "several frameworks.*keras\\.optimizers\\.Adam.*torch\\.optim\\.Adam"),
    row("underflow", "optax.cosine_onecycle_schedule(100, 1, 0.3, 1e-300, 1e-300)", "less extreme"),
    row("misspelt-name", "cosnie", "Did you mean cosine"),
    row("misspelt-keyword", "cosine(warmpu=3)", "Did you mean warmup"),
    row("another-frameworks-keyword", "optax.adam(lr=0.1)", "Did you mean learning_rate"),
    row("too-many-positions", "optax.constant_schedule(1, 2)", "by position"),
    row("given-twice", "optax.constant_schedule(1, value=2)", "given twice"),
    row("a-rate-for-the-parameters", "torch.SGD(0.1)", "params go there"),
    row("text-is-no-number", "constant(lr='1e-3')", "without quotes"),
    row("out-of-range", "adam(betas=(0.9, 999))", "at least 0 and below 1"),
    row("text-that-spells-none", "constant(lr='fast')", r"at least 0\.$"),
    row("not-finite", "constant(lr=1e999)", "finite"),
    row("not-whole", "torch.StepLR(opt, 2.5)", "a whole number"),
    row("no-length", "cosine(lr=1)", "--steps N"),
    row("no-schedule", "rosenbrock", "is no schedule"),
    row("two-variables", "lambda n, m: n", "takes one variable"),
    row("every-gap-at-once", "optax.linear_schedule(a, b)", "(?s)4 things.*--set a=.*--set b=.*transition_steps.*c is set", overrides={"c": 1}),
    row("set-misspelt", LINE, "Did you mean warmup", overrides={"warmpu": 1}),
    row("set-for-another-kind", LINE, "optimizer\\.warmup is set, but", overrides={"optimizer.warmup": 1}),
    row("set-of-what-is-ignored", HALVING, "optimizer is set, but", overrides={"optimizer": 1}),
    row("set-reaches-the-outermost-call-only", "optax.sgd(optax.linear_schedule(1, 0, 4))", "end_value is set, but", overrides={"end_value": 1}),
    row("lr-twice", LINE, "lr is given twice", lr=0.1, overrides={"lr": 0.2}),
    row("lr-under-two-names", "optax.sgd()", "Keep one", lr=0.1, overrides={"learning_rate": 0.2}),
    row("negative-lr", LINE, "at least 0", lr=-1),
    row("no-steps", LINE, "at least 1", steps=0),
    row("unknown-option", LINE, "Did you mean stepped", steped="epoch"),
    row("overrides-are-a-mapping", LINE, "must map names", overrides=["warmup=1"]),
    row("epochs-against-updates", HALVING, "--steps-per-epoch", stepped="epoch", steps=10),
    row("values-for-other-groups", f"torch.LambdaLR({GROUPS}, [lambda n: 1] * 3)", "3 values for 2"),
])  # fmt: skip
def test_schedule_refused(spec, message, options):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.schedule(spec, **options)


@pytest.mark.parametrize(("spec", "schedule", "message", "options"), [
    row("two-rates", "sgd(lr=0.1)", "linear(lr=0.2, steps=4)", "two rates differ"),
    row("two-optimizers", "torch.SGD(p, 0.1)", "torch.StepLR(torch.SGD(p, 0.2), 2)", "Keep one"),
    row("optimizer.lr-leaves-the-schedules", "sgd(lr=0.1)", "linear(lr=0.1, steps=4)", "two rates differ", overrides={"optimizer.lr": 0.3}),
    row("a-formula-without-lr", "sgd(lr=0.1)", "lambda n: 1", "with lr in it"),
    row("no-rate", "optax.adam", LINE, "neither the optimizer nor the schedule"),
    row("two-schedules", "optax.sgd(optax.linear_schedule(1, 0, 9))", "linear(lr=1, steps=4)", "a schedule already"),
    row("no-optimizer", LINE, None, "names no optimizer"),
    row("gaps-of-both", "sgd(lr=1, momentum=a)", "linear(warmup=b, steps=4)", "(?s)^2 things.*--set a=.*--set b=", overrides={"end": 0}),
    row("more-groups", "sgd(lr=1)", "torch.LambdaLR(opt, [lambda n: 1, lambda n: 2])", "2 parameter groups"),
    row("aggregate-is-a-function", "sgd", None, "aggregate must be a function", aggregate=1),
    row("postprocess-returns-an-optimizer", "sgd", None, "not an optimizer", postprocess=lambda optimizer: None),
])  # fmt: skip
def test_optimizer_refused(spec, schedule, message, options):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.optimizer(spec, schedule, **options)


@pytest.mark.parametrize(("spec", "length", "unit", "options"), [
    row("open-ended", HALVING, None, "step"),
    row("its-own", LINE, 4, "step"),
    row("the-runs", LINE, 9, "step", steps=9),
    row("epochs", LINE, 4, "epoch", stepped="epoch"),
    row("epochs-in-updates", LINE, 12, "step", stepped="epoch", steps_per_epoch=3),
    row("twice-as-fast", LINE, 2, "step", ticks_per_update=2),
])  # fmt: skip
def test_length_and_unit(spec, length, unit, options):
    for given in (spec, optlab.schedule(spec)):
        built = optlab.schedule(given, **options)
        assert (built.steps, built.unit) == (length, unit)


def test_a_built_schedule_is_converted_like_a_spec():
    by_epoch = optlab.schedule(HALVING, lr=1, stepped="epoch")
    assert optlab.schedule(by_epoch, steps_per_epoch=2)(range(5)).tolist() == [1, 1, 1, 1, 0.5]
    assert optlab.optimizer("sgd", by_epoch, steps_per_epoch=2).schedule(range(5)).tolist() == [1, 1, 1, 1, 0.5]


def path_of(optimizer, updates):
    """Where a weight that starts at 0 is after each update, with a gradient of 1."""
    params = [np.zeros(1)]
    state = optimizer.init(params)
    return [optimizer.step(params, [np.ones(1)], state) or params[0].item() for _ in range(updates)]


def test_a_callable_override_is_read_before_every_update():
    rate = [1.0]
    optimizer = optlab.optimizer("sgd", overrides={"lr": lambda: rate[0]})
    first = path_of(optimizer, 1)
    rate[0] = 0.25
    assert (first, path_of(optimizer, 2)) == ([-1], [-0.25, -0.5])


def test_aggregate_comes_before_clipping():
    optimizer = optlab.optimizer("keras.SGD(1.0, clipvalue=3)", aggregate=lambda grads: [8 * g for g in grads])
    assert path_of(optimizer, 1) == [-3]


def test_postprocess_has_the_last_word():
    optimizer = optlab.optimizer("sgd(lr=1)", postprocess=lambda optimizer: replace(optimizer, rate=2.0))
    assert path_of(optimizer, 2) == [-2, -4]


def test_gardens_new_optimizers_by_set():
    config = {"optimizer": {"type": "adam"}, "learning_rate": {"type": "constant", "constant": {"learning_rate": 1}}}
    legacy, new = (optlab.optimizer(config, overrides={"use_legacy_optimizer": flag}) for flag in (True, False))
    assert set(legacy.init([np.zeros(1)]).slots) == {"m", "v"}
    assert set(new.init([np.zeros(1)]).slots) != {"m", "v"}


def test_set_reaches_every_spec_that_has_the_name(cli_json):
    table = cli_json("schedule", "table", LINE, "torch.StepLR(opt, 2)", "--lr", 1, "--set", "gamma=0.5", "--at", 2)
    assert [each["lr"] for each in table["schedules"]] == [[0.5], [0.5]]


def test_an_error_in_a_file_has_its_line(tmp_path):
    (tmp_path / "train.py").write_text("import torch\ntorch.optim.Adam(\n p,\n eps=-1,\n)\n")
    with pytest.raises(optlab.SpecError, match="train\\.py:4: eps is -1"):
        optlab.optimizer(tmp_path / "train.py")
