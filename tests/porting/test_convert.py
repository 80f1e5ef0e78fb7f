import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import optlab
from porting.ports import ALL, OPTIMIZERS, SCHEDULES, STEPS, pairs

L = "torch.optim.lr_scheduler."


@pytest.mark.parametrize("spec", SCHEDULES)
def test_a_schedule_is_exact_where_a_form_exists_and_says_so_elsewhere(spec):
    wanted = optlab.schedule(spec, steps=STEPS)(range(STEPS))
    for target in ALL:
        done = optlab.convert(spec, target, steps=STEPS)
        gap = np.abs(optlab.schedule(done.spec, lr=done.lr, steps=STEPS)(range(STEPS)) - wanted).max() / wanted.max()
        assert done.exact == (target in SCHEDULES[spec]) == (gap < 1e-12), (target, done.spec)


def moved(spec):
    optimizer, params = (optlab.optimizer(spec), [np.array([[1.0, -2.0], [0.5, 3.0]])])
    state = optimizer.init(params)
    for g in np.random.default_rng(0).normal(size=(6, 1, 2, 2)) * [0.0001, 2]:
        optimizer.step(params, list(g), state)
    return params[0]


@pytest.mark.parametrize(("spec", "target"), pairs(OPTIMIZERS))
def test_an_optimizer_is_exact_where_a_form_exists(spec, target):
    done = optlab.convert(spec, target)
    assert done.exact, done
    assert_allclose(moved(done.spec), moved(spec), rtol=1e-12)


@pytest.mark.parametrize(
    ("spec", "target", "expected"),
    [
        pytest.param(
            "torch.AdamW(params)", "optax", "optax.adamw(learning_rate=0.001, weight_decay=0.01)", id="default"
        ),
        pytest.param("optax.adam(0.1)", "torch", "torch.optim.Adam(params, lr=0.1)", id="nothing-needless"),
        pytest.param(
            "torch.Adam(params, lr=0.1, weight_decay=0.2)",
            "optax",
            "optax.chain(optax.add_decayed_weights(0.2), optax.adam(learning_rate=0.1))",
            id="coupled-decay-comes-first",
        ),
        pytest.param(
            "keras.PiecewiseConstantDecay([10], [0.1, 0.01])",
            "torch",
            L + "MultiStepLR(optimizer, milestones=[11], gamma=0.1)",
            id="boundary-moves",
        ),
        pytest.param(
            "optax.warmup_cosine_decay_schedule(0.0, 1e-3, 100, 1000)",
            "keras",
            "keras.optimizers.schedules.CosineDecay(0.0, decay_steps=900, warmup_target=0.001, warmup_steps=100)",
            id="length-leaves-out-the-warmup",
        ),
        pytest.param(
            "optax.adamw(optax.warmup_cosine_decay_schedule(0.0, 1e-3, 100, 1000))",
            "transformers",
            "transformers.get_cosine_schedule_with_warmup(torch.optim.AdamW(params, lr=0.001, weight_decay=0.0001), "
            "num_warmup_steps=100, num_training_steps=1000)",
            id="scheduler-holds-the-optimizer",
        ),
        pytest.param(
            "torch.SGD([{'params': ['w']}, {'params': ['b'], 'lr': 0.05}], lr=0.1)",
            "paddle",
            "paddle.optimizer.SGD(learning_rate=0.1, "
            "parameters=[{'params': ['w']}, {'params': ['b'], 'learning_rate': 0.5}])",
            id="a-groups-rate-multiplies",
        ),
        pytest.param(
            "torch.OneCycleLR(optimizer, 0.1, 100)",
            "transformers",
            L + "OneCycleLR(optimizer, max_lr=0.1, total_steps=100)",
            id="momentum-is-kept",
        ),
    ],
)
def test_what_is_written(cli_json, spec, target, expected):
    assert cli_json("convert", spec, "--to", target)["spec"] == expected


@pytest.mark.parametrize(
    ("spec", "target", "nearest", "reason"),
    [
        pytest.param("keras.Adam(0.1)", "torch", "torch.optim.Adam(params, lr=0.1, eps=1e-07)", "eps_place", id="eps"),
        pytest.param("keras.RMSprop(0.1, epsilon=1e-6)", "torch", "eps=0.001", "eps_place", id="root-of-eps"),
        pytest.param("keras.SGD(0.1, clipvalue=0.5)", "torch", "SGD(params, lr=0.1)", "clip_grad_value_", id="clip"),
        pytest.param(
            "keras.SGD(keras.CosineDecay(0.1, 50), 0.9)", "torch", "momentum=0.9", "lr_in_buffer", id="buffer"
        ),
        pytest.param("torch.OneCycleLR(optimizer, 0.1, 100)", "optax", "lambda n", "momentum", id="cycled-momentum"),
        pytest.param("linear(lr=0.1, warmup=10, steps=100)", "keras", "CosineDecay", "of the peak", id="no-warmup"),
    ],
)
def test_with_no_exact_form_it_gives_the_nearest_and_the_reason(cli_json, spec, target, nearest, reason):
    done = cli_json("convert", spec, "--to", target, status=1)
    assert not done["exact"]
    assert nearest in done["spec"]
    assert reason in " ".join(done["notes"])


def test_a_scheduler_comes_with_its_base_rate(cli_json):
    assert cli_json("convert", "optax.cosine_decay_schedule(0.3, 100)", "--to", "torch")["lr"] == 0.3
    assert cli_json("convert", "optax.cosine_decay_schedule(0.3, 100)", "--to", "keras")["lr"] is None


def test_a_garden_config_holds_numbers_that_yaml_reads_as_numbers(cli):
    config = yaml.safe_load(cli("convert", "keras.Adam(1e-5, epsilon=1e-8)", "--to", "garden").stdout)
    assert config == {
        "optimizer": {"type": "adam", "adam": {"epsilon": 1e-08}},
        "learning_rate": {"type": "constant", "constant": {"learning_rate": 1e-05}},
    }


def test_an_open_ended_schedule_holds_for_ever():
    spec = "optax.piecewise_constant_schedule(0.1, {10: 0.5, 7_000_000: 0.1})"
    done = optlab.convert(spec, "paddle")
    assert optlab.schedule(done.spec)([9, 10, 6999999, 7000000]) == pytest.approx([0.1, 0.05, 0.05, 0.005])


def test_each_group_gets_its_lambda():
    spec = "torch.CosineAnnealingLR(torch.SGD([{'params': a, 'lr': 0.1}, {'params': b, 'lr': 0.02}]), 50, 0.01)"
    assert optlab.convert(spec, "transformers").exact


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["lion", "--to", "torch"], "no optimizer like Lion", id="no-such-rule"),
        pytest.param(["cosine(lr=0.1)", "--to", "torch"], "--steps", id="no-length"),
        pytest.param(
            ["cosine(lr=0.1, steps=9)", "--stepped", "epoch", "--to", "optax"], "--steps-per-epoch", id="epochs"
        ),
        pytest.param(
            ["adam", "--to", "torch", "--schedule", "torch.ReduceLROnPlateau(optimizer)"], "loss", id="plateau"
        ),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli("convert", *arguments, status=2).stderr


def test_a_garden_config_keeps_its_average_and_its_exclusions():
    spec = "garden.adamw(0.1, weight_decay_rate=0.1, exclude_from_weight_decay=['bias'], ema=garden.ema(0.9))"
    config = yaml.safe_load(optlab.convert(spec, "garden").spec)
    assert config["ema"] == {"average_decay": 0.9}
    assert config["optimizer"]["adamw"] == {"weight_decay_rate": 0.1, "exclude_from_weight_decay": ["bias"]}


def test_one_odd_step_is_not_smoothed_over():
    assert optlab.convert("lambda n: 0.2 if n / 3 == 70_001 else 0.1", "torch", steps=300_000).exact


def test_an_optimizer_that_cannot_be_read_is_not_left_out():
    config = {"learning_rate": {"type": "constant"}, "optimizer": {"type": "slide"}}
    with pytest.raises(optlab.SpecError, match=r"(?s)slide.*--only schedule"):
        optlab.convert(config, "optax")
    assert optlab.convert(config, "optax", only="schedule").exact
