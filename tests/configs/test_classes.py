"""Stacks whose configs name classes: Lightning, Hydra, torchtune, Keras and Model Garden. Rates are worked by hand."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from configs.tables import assert_refused, rows

EXAMPLES = Path(__file__).parents[2] / "examples"
SCHEDULERS = "torch.optim.lr_scheduler."


def block(name, **arguments):
    return {"class_path": name, "init_args": arguments}


def target(name, **arguments):
    return {"_target_": name, "_partial_": True, **arguments}


def saved(name, /, **config):
    return {"module": "keras.optimizers", "class_name": name, "config": config, "registered_name": None}


HALVING = {"optimizer": block("SGD", lr=1.0), "lr_scheduler": block("StepLR", step_size=1, gamma=0.5)}
LIGHTNING = HALVING | {"trainer": {"max_epochs": 4}, "data": block("my.Data", batch_size=10)}
HYDRA = {"optimizer": target("torch.optim.SGD", lr=1.0), "scheduler": target(SCHEDULERS + "ExponentialLR", gamma=0.5)}
TUNE = {
    "optimizer": {"_component_": "bitsandbytes.optim.PagedAdamW", "lr": "1e0"},
    "lr_scheduler": {
        "_component_": "torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup",
        "num_warmup_steps": 10,
    },
    "epochs": 2,
    "batch_size": 4,
    "gradient_accumulation_steps": 2,
}
DECAY = saved("ExponentialDecay", initial_learning_rate=1.0, decay_steps=1, decay_rate=0.5, name="decay")
GARDEN = {"optimizer": {"type": "sgd"}, "learning_rate": {"cosine": {"initial_learning_rate": 1.0, "decay_steps": 10}}}


def hydra(**keys):
    return HYDRA | {"scheduler": HYDRA["scheduler"] | {"gamma": keys.pop("gamma")}} | keys


@rows(
    ("config", "options", "unit", "steps", "rates"),
    {
        "lightning-steps-per-epoch": (LIGHTNING, {}, "epoch", 4, {2: 0.25}),
        "lightning-converted": (LIGHTNING, {"steps_per_epoch": 5}, "step", 20, {4: 1, 5: 0.5}),
        "lightning-from-data": (
            LIGHTNING | {"trainer": {"max_epochs": 4, "devices": [0, 1], "num_nodes": 2, "accumulate_grad_batches": 2}},
            {"dataset_size": 201},
            "step",
            12,
            {2: 1, 3: 0.5},
        ),
        "lightning-max-steps-caps": (
            LIGHTNING | {"trainer": {"max_epochs": 4, "max_steps": 7}},
            {"dataset_size": 50},
            "step",
            7,
            {5: 0.5},
        ),
        "lightning-interval": (
            {"model": block("my.Model", **HALVING, interval="step"), "trainer": {"max_steps": 9}},
            {},
            "step",
            9,
            {1: 0.5},
        ),
        "lightning-stepped": (LIGHTNING, {"stepped": "update", "steps": 9}, "step", 9, {1: 0.5}),
        "lightning-subcommand": ({"fit": LIGHTNING}, {}, "epoch", 4, {1: 0.5}),
        "lightning-default-rate": (LIGHTNING | {"optimizer": "Adam"}, {}, "epoch", 4, {1: 5e-4}),
        "lightning-no-scheduler": ({"optimizer": block("my.Sophia", lr=0.3)}, {"steps": 9}, "step", 9, {8: 0.3}),
        "lightning-set": (
            LIGHTNING,
            {"overrides": {"optimizer.init_args.lr": 4, "lr_scheduler.gamma": 0.25}},
            "epoch",
            4,
            {1: 1},
        ),
        "hydra-under-lightning": ({"model": HYDRA, "trainer": {"max_epochs": 3}}, {}, "epoch", 3, {1: 0.5}),
        "hydra-noise-is-no-rate": (
            HYDRA | {"noise_scheduler": target("diffusers.DDPMScheduler")},
            {"steps": 5},
            "step",
            5,
            {1: 0.5},
        ),
        "hydra-sequence": (
            HYDRA
            | {
                "scheduler": target(
                    SCHEDULERS + "SequentialLR",
                    milestones=[2],
                    schedulers=[target(SCHEDULERS + "ConstantLR", factor=0.1), HYDRA["scheduler"]],
                )
            },
            {"steps": 5},
            "step",
            5,
            {1: 0.1, 3: 0.5},
        ),
        "hydra-fragment": (HYDRA["scheduler"], {"lr": 2.0, "steps": 5}, "step", 5, {1: 1}),
        "torchtune-rounds-down": (TUNE, {"dataset_size": 895, "processes": 2}, "step", 112, {5: 0.5, 61: 0.5}),
        "torchtune-cap": (TUNE | {"max_steps_per_epoch": 15}, {"dataset_size": 895}, "step", 30, {20: 0.5}),
        "torchtune-no-scheduler": (TUNE | {"lr_scheduler": None}, {"steps": 5}, "step", 5, {4: 1}),
        "keras-schedule": (DECAY, {"steps": 5}, "step", 5, {2: 0.25}),
        "keras-model": (
            {"class_name": "Sequential", "compile_config": {"optimizer": saved("Newer", learning_rate=DECAY)}},
            {"steps": 5},
            "step",
            5,
            {2: 0.25},
        ),
        "keras-scaled-loss": (
            saved("LossScaleOptimizer", inner_optimizer=saved("Adam", learning_rate=0.5)),
            {"steps": 5},
            "step",
            5,
            {2: 0.5},
        ),
        "keras-2-time-decay": (
            {"class_name": "SGD", "config": {"name": "SGD", "learning_rate": 1.0, "decay": 0.5}},
            {"steps": 5},
            "step",
            5,
            {2: 0.5},
        ),
        "garden-bare": (GARDEN, {"steps": 10}, "step", 10, {5: 0.5}),
        "garden-example": (EXAMPLES / "resnet50.yaml", {}, "step", 28080, {780: 0.8, 9360: 1.6, 9361: 0.16}),
    },
)
def test_schedule(config, options, unit, steps, rates):
    schedule = optlab.schedule(config, **options)
    assert (schedule.unit, schedule.steps) == (unit, steps)
    assert_allclose(schedule(list(rates)), list(rates.values()), rtol=1e-12)


@rows(
    ("keys", "gamma"),
    {
        "absolute": ({"gamma": "${a.b}", "a": {"b": 0.3}}, 0.3),
        "relative": ({"gamma": "${..g}", "g": "3e-1"}, 0.3),
        "chained-through-a-block": ({"gamma": "${a.b}", "a": "${c}", "c": {"b": "${.d}", "d": 0.3}}, 0.3),
        "nested": ({"gamma": "${sizes.${size}[1]}", "size": "big", "sizes": {"big": [0, 0.3]}}, 0.3),
        "joined": ({"gamma": "3e-${power}", "power": 1}, 0.3),
        "default": ({"gamma": "${oc.env:OPTLAB_UNSET, ${oc.select:absent, 0.3}}"}, 0.3),
        "environment": ({"gamma": "${oc.decode:${oc.env:OPTLAB_GAMMA, 0.3}}"}, 0.7),
        "others-are-left-alone": ({"gamma": 0.3, "out": "${eval:'1/0'}", "loop": "${loop}"}, 0.3),
    },
)
def test_interpolation(keys, gamma, monkeypatch):
    monkeypatch.setenv("OPTLAB_GAMMA", "0.7")
    assert_allclose(optlab.schedule(hydra(**keys))(1), gamma)


def test_eval_never_runs_and_set_fills_it(tmp_path):
    config = hydra(gamma=f'${{eval:\'open("{tmp_path / "ran"}", "w")\'}}')
    with pytest.raises(optlab.SpecError, match=r"resolver eval.*--set scheduler\.gamma=VALUE"):
        optlab.schedule(config)
    assert optlab.schedule(config, overrides={"scheduler.gamma": 0.1})(1) == 0.1
    assert not list(tmp_path.iterdir())


@rows(
    ("config", "words"),
    {
        "circle": (hydra(gamma="${a}", a="${b}", b="${a}"), ["circle"]),
        "holds-itself": (hydra(gamma="${a}", a={"b": "${a}"}), ["holds itself"]),
        "doubling-text": (
            hydra(gamma="${k0}", k30="", **{f"k{i}": f"${{k{i + 1}}}" * 2 for i in range(30)}),
            ["look-ups"],
        ),
        "doubling-lists": (
            hydra(gamma="${k0}", k30=1, **{f"k{i}": [f"${{k{i + 1}}}"] * 2 for i in range(30)}),
            ["look-ups"],
        ),
        "unclosed": (hydra(gamma="${a"), ["closing brace"]),
        "every-gap": (
            hydra(gamma="???", optimizer=target("torch.optim.SGD", lr="${base}")),
            ["scheduler.gamma", "optimizer.lr", ".hydra/config.yaml"],
        ),
        "uncomposed": (HYDRA | {"defaults": [{"model": "mnist"}, "_self_"]}, ["defaults", ".hydra/config.yaml"]),
        "fragment": (target(SCHEDULERS + "CosineAnnealingLR", T_max=None), ["T_max", "--lr"]),
        "own-class-of-a-known-name": (HYDRA | {"scheduler": target("optim.StepLR", step_size=1)}, ["optim.StepLR"]),
        "warmup-in-code": (HYDRA | {"warmup_epochs": 5}, ["warmup_epochs", "code"]),
        "scheduler-in-words": (
            {"model": block("my.Model", optimizer=block("SGD"), scheduler="cosine")},
            ["scheduler", "code"],
        ),
        "averaging-callback": (
            LIGHTNING | {"trainer": {"callbacks": [block("StochasticWeightAveraging")]}},
            ["trainer.callbacks.0"],
        ),
        "frequency": (HYDRA | {"interval": "step", "frequency": 2}, ["frequency"]),
        "misspelt-argument": (
            LIGHTNING | {"lr_scheduler": block("StepLR", step_size=1, gama=0.5)},
            ["lr_scheduler.init_args.gama", "gamma?"],
        ),
        "torchtune-cap-is-no-length": (TUNE | {"max_steps_per_epoch": 15}, ["--dataset-size"]),
        "keras-custom": (saved("Adam", learning_rate=DECAY | {"module": "mine"}), ["mine.ExponentialDecay"]),
        "keras-uncompiled": ({"class_name": "Sequential", "config": {"layers": []}}, ["compile_config"]),
        "garden-overlay": (
            {"trainer": {"optimizer_config": {"learning_rate": {"polynomial": {"initial_learning_rate": 1}}}}},
            ["end_learning_rate"],
        ),
        "garden-misspelt": (GARDEN | {"warmup": {"type": "liner"}}, ["linear?"]),
        "no-stack": ({"name": "x"}, ["--stack"]),
    },
)
def test_refusal(config, words):
    assert_refused(config, words)


def test_several_schedulers_are_listed_and_one_is_picked(tmp_path):
    other = hydra(gamma=0.1, optimizer=target("torch.optim.SGD", lr=3.0))
    (file := tmp_path / "gan.json").write_text(json.dumps({"generator": HYDRA, "critic": other}))
    with pytest.raises(optlab.SpecError, match=r"generator\.scheduler, critic\.scheduler"):
        optlab.schedule(file)
    assert_allclose([optlab.schedule(f"{file}:{name}")(1) for name in ("generator", "critic.scheduler")], [0.5, 0.3])


@rows(
    ("config", "overrides", "expected"),
    {
        "lightning-clips-the-norm": (LIGHTNING | {"trainer": {"gradient_clip_val": 1.0}}, {}, [0.4, 0.2]),
        "lightning-clips-values": (
            LIGHTNING | {"trainer": {"gradient_clip_val": 3.5, "gradient_clip_algorithm": "value"}},
            {},
            [-2, -2.5],
        ),
        "hydra-set-by-keyword": (HYDRA, {"weight_decay": 1.0}, [-3, -4]),
        "torchtune-clips": (
            {"optimizer": {"_component_": "torch.optim.SGD", "lr": 1}, "clip_grad_norm": 1},
            {},
            [0.4, 0.2],
        ),
        "torchtune-only-logs": (
            {"optimizer": {"_component_": "torch.optim.SGD", "lr": 1}, "clip_grad_norm": "inf"},
            {},
            [-2, -3],
        ),
        "keras": (
            saved("SGD", name="sgd", learning_rate=DECAY, clipnorm=1.0, ema_momentum=0.99, weight_decay=None),
            {},
            [0.4, 0.2],
        ),
        "garden-narrowed-set": (GARDEN, {"optimizer.clipnorm": 1.0}, [0.4, 0.2]),
    },
)
def test_first_update(config, overrides, expected):
    optimizer, params = optlab.optimizer(config, overrides=overrides), [np.ones(2)]
    optimizer.step(params, [np.array([3.0, 4.0])], optimizer.init(params))
    assert_allclose(params[0], expected, atol=1e-6)


def test_keras_archive(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "model.keras", "w") as archive:
        archive.writestr(
            "config.json", json.dumps({"compile_config": {"optimizer": saved("SGD", learning_rate=DECAY)}})
        )
    assert optlab.schedule(file)(1) == 0.5
    file.write_text("no archive")
    with pytest.raises(optlab.SpecError, match="no Keras archive"):
        optlab.schedule(file)
