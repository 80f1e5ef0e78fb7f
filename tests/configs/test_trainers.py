"""Hugging Face, LLaMA-Factory, Axolotl and DeepSpeed. Rates are worked by hand, except where a test says otherwise."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from configs.tables import assert_refused, rows
from optlab.specs.notes import NoEffect
from optlab.specs.overrides import NoLength

EXAMPLES = Path(__file__).parents[2] / "examples"
HF = {"learning_rate": 1.0, "max_steps": 100}
FACTORY = {"learning_rate": 1.0, "finetuning_type": "lora"}
AXOLOTL = {"learning_rate": 1.0, "base_model": "m"}
AUTO = dict.fromkeys(["warmup_min_lr", "warmup_max_lr", "warmup_num_steps", "total_num_steps"], "auto")
ENGINE = {
    "scheduler": {"type": "WarmupDecayLR", "params": AUTO},
    "optimizer": {"type": "Adam", "params": dict.fromkeys(["lr", "betas", "eps", "weight_decay"], "auto")},
    "gradient_clipping": "auto",
}


@rows(
    ("spec", "rates"),
    {
        "linear-by-default": (HF, {0: 1, 50: 0.5}),
        "ratio-rounds-up": (HF | {"warmup_ratio": 0.091}, {5: 0.5, 10: 1}),
        "small-steps-are-a-ratio": (HF | {"warmup_steps": 0.2}, {10: 0.5}),
        "steps-beat-ratio": (HF | {"warmup_steps": 4, "warmup_ratio": 0.5}, {2: 0.5}),
        "number-as-text": (HF | {"learning_rate": "2e-5"}, {0: 2e-5}),
        "options-as-json": (
            HF | {"lr_scheduler_type": "polynomial", "lr_scheduler_kwargs": '{"power": 2, "lr_end": 0}'},
            {50: 0.25},
        ),
        "no-length-needed": ({"learning_rate": 1, "lr_scheduler_type": "inverse_sqrt", "warmup_steps": 4}, {16: 0.5}),
        "optimizer-that-optlab-lacks": (HF | {"optim": "paged_adamw_8bit"}, {50: 0.5}),
        "nested": ({"training_args": HF}, {50: 0.5}),
        "under-hydra": ({"n": 100, "args": {"_target_": "trl.SFTConfig", "max_steps": "${n}"}}, {50: 1e-5}),
        "call": ("transformers.TrainingArguments(out, max_steps=100, logging_dir=args.logs)", {50: 2.5e-5}),
        "call-with-enum": ("DPOConfig(max_steps=90, lr_scheduler_type=SchedulerType.COSINE)", {30: 7.5e-7}),
        "example": (EXAMPLES / "finetune.yaml", {50: 1e-5, 100: 2e-5, 550: 1e-5}),
        "factory-third-stable": (
            FACTORY | {"max_steps": 100, "warmup_steps": 10, "lr_scheduler_type": "warmup_stable_decay"},
            {40: 1, 70: 0.5},
        ),
        "axolotl-warms-up-unasked": (AXOLOTL | {"max_steps": 10_000}, {50: 0.5, 5050: 0.5}),
        "axolotl-ratio-rounds-down": (AXOLOTL | {"max_steps": 100, "warmup_ratio": 0.109}, {5: 0.5}),
        "axolotl-one-becomes-two": (AXOLOTL | {"max_steps": 100, "warmup_steps": 1}, {1: 0.5}),
        "deepspeed-replaces-the-scheduler": (HF | {"warmup_steps": 16, "deepspeed": ENGINE}, {1: 0, 4: 0.5, 59: 0.5}),
        "deepspeed-without-one": (HF | {"deepspeed": {"optimizer": ENGINE["optimizer"]}}, {50: 0.5}),
        "deepspeed-default-rate": (
            {"optimizer": {"type": "AdamW"}, "scheduler": {"type": "StepLR", "params": {"step_size": 2}}},
            {2: 1e-4},
        ),
        "deepspeed-rate-fills-peak": (
            {
                "optimizer": {"type": "Adam", "params": {"lr": 0.2}},
                "scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto", "warmup_num_steps": 16}},
            },
            {4: 0.1, 99: 0.2},
        ),
    },
)
def test_rate(spec, rates):
    assert_allclose(optlab.schedule(spec)(list(rates)), list(rates.values()), rtol=1e-12, atol=1e-15)


@rows(
    ("keys", "rates"),
    {
        "default": ({}, [0, 0.9997378, 0.9082818, 0.8887428, 0.4919035, 0.0002622155]),
        "floor": ({"cosine_min_lr_ratio": 0.1}, [0, 0.999764, 0.9174536, 0.8998685, 0.5427131, 0.100236]),
        "floor-then-flat": (
            {"cosine_min_lr_ratio": 0.1, "cosine_constant_lr_ratio": 0.8},
            [0, 0.9996255, 0.8714271, 0.8446873, 0.3630632, 0.1],
        ),
        "flat-before-the-warmup-ends": (
            {"cosine_min_lr_ratio": 0.1, "cosine_constant_lr_ratio": 0.05, "warmup_steps": 10},
            [0, 0.4, 0.1, 0.1, 0.1, 0.1],
        ),
        "quadratic": (
            {"lr_quadratic_warmup": True, "warmup_steps": 10, "cosine_min_lr_ratio": 0.1},
            [0, 0.16, 0.9567727, 0.9414738, 0.5522642, 0.0003045865],
        ),
        "rex": (
            {"lr_scheduler": "rex", "warmup_steps": 10, "cosine_min_lr_ratio": 0.1},
            [0.1, 0.5, 0.9850575, 0.9823529, 0.9245614, 0.1],
        ),
        "rex-without-warmup": (
            {"lr_scheduler": "rex", "warmup_steps": 0},
            [0.9989909, 0.9947644, 0.9709962, 0.9677419, 0.8986616, 0],
        ),
        "one-cycle": (
            {"lr_scheduler": "one_cycle", "warmup_steps": 10},
            [0.04, 0.4366489, 0.9493972, 0.933013, 0.5348801, 4e-06],
        ),
        "one-cycle-options": (
            {"lr_scheduler": "one_cycle", "warmup_steps": 10, "lr_scheduler_kwargs": {"div_factor": 10}},
            [0.1, 0.4718583, 0.9493975, 0.9330134, 0.5348829, 1e-05],
        ),
        "jagged": ({"jagged_restart_steps": 25, "warmup_steps": 5}, [0.2, 1, 0.9140044, 0.0008945703, 0.1478641, 0]),
        "jagged-with-floor": (
            {
                "jagged_restart_steps": 25,
                "jagged_restart_anneal_steps": 6,
                "jagged_restart_warmup_steps": 4,
                "cosine_min_lr_ratio": 0.2,
            },
            [0.3333333, 0.9991611, 0.428856, 0.180537, 0.4644601, 0.04],
        ),
        "jagged-rex": (
            {"jagged_restart_steps": 12, "jagged_restart_anneal_steps": 6, "lr_scheduler": "rex"},
            [0.6666667, 0.5984899, 0.0009731114, 0.1947471, 0.5404775, 0],
        ),
        "jagged-linear": (
            {"jagged_restart_steps": 25, "lr_scheduler": "linear"},
            [0.3333333, 0.9793814, 0.7938144, 0.0007731959, 0.1457, 0],
        ),
    },
)
def test_axolotls_curves(keys, rates):
    """The rates are from Axolotl's own scheduler builder, of July 2026."""
    assert_allclose(optlab.schedule(AXOLOTL | HF | keys)([0, 4, 22, 24, 52, 99]), rates, rtol=1e-6, atol=1e-15)


@rows(
    ("config", "options", "steps"),
    {
        "each-epoch-rounds-up": ({"gradient_accumulation_steps": 4}, {"dataset_size": 1000, "processes": 2}, 48),
        "part-of-an-epoch": ({"num_train_epochs": 0.5}, {"dataset_size": 1000}, 63),
        "drop-last": ({"dataloader_drop_last": True}, {"dataset_size": 1001, "processes": 2}, 186),
        "steps-per-epoch": ({"num_train_epochs": 2, "packing": True}, {"steps_per_epoch": 70}, 140),
        "max-steps-wins": ({"max_steps": 7}, {"dataset_size": 1000}, 7),
        "factory-caps-then-splits": (FACTORY | {"max_samples": 1000, "val_size": 0.2}, {"dataset_size": 5000}, 300),
        "axolotl-rounds-once": (AXOLOTL | {"micro_batch_size": 8, "num_epochs": 3}, {"dataset_size": 100}, 38),
        "axolotl-holds-out-a-count": (AXOLOTL | {"val_set_size": 20}, {"dataset_size": 100, "processes": 4}, 20),
    },
)
def test_length(config, options, steps):
    assert optlab.schedule({"learning_rate": 1.0} | config, **options).steps == steps


def test_steps_do_not_reshape_a_schedule_made_for_max_steps():
    schedule = optlab.schedule(HF, steps=200)
    assert (schedule.steps, schedule(50), schedule(150)) == (200, 0.5, 0)


def test_axolotl_takes_its_warmup_from_epochs_that_end_sooner():
    schedule = optlab.schedule(AXOLOTL | {"max_steps": 1000, "warmup_ratio": 0.1}, dataset_size=200)
    assert schedule(10) == 0.5


@rows(
    ("config", "key"),
    {
        "constant-warmup": (HF | {"lr_scheduler_type": "constant", "warmup_ratio": 0.1}, "warmup_ratio"),
        "constant-options": (
            HF | {"lr_scheduler_type": "constant_with_warmup", "lr_scheduler_kwargs": {"min_lr": 0.1}},
            "lr_scheduler_kwargs",
        ),
        "under-deepspeed": (HF | {"lr_scheduler_type": "cosine", "deepspeed": ENGINE}, "lr_scheduler_type"),
        "axolotl-spelling": (
            AXOLOTL | HF | {"micro_batch_size": 1, "lr_scheduler_type": "linear"},
            "lr_scheduler_type",
        ),
        "axolotl-floor-of-linear": (
            AXOLOTL | HF | {"lr_scheduler": "linear", "cosine_min_lr_ratio": 0.1},
            "cosine_min_lr_ratio",
        ),
        "axolotl-flat-without-floor": (AXOLOTL | HF | {"cosine_constant_lr_ratio": 0.8}, "cosine_constant_lr_ratio"),
    },
)
def test_a_key_that_the_stack_ignores_is_noted(config, key):
    assert [note.split()[0] for note in optlab.schedule(config).notes if isinstance(note, NoEffect)] == [key]


@rows(
    ("spec", "options", "words"),
    {
        "packing": ({"learning_rate": 1, "packing": True}, {"dataset_size": 9}, ["packing", "--steps"]),
        "generating": ("GRPOConfig()", {"dataset_size": 9}, ["generates", "--steps"]),
        "misspelt-key": (HF | {"warmup_step": 10}, {}, ["warmup_step ", "warmup_steps?"]),
        "the-scripts-own-key": (HF | {"min_lr": 0.1}, {}, ["min_lr", "--set min_lr=None"]),
        "misspelt-scheduler": (HF | {"lr_scheduler_type": "cosin"}, {}, ["lr_scheduler_type", "cosine?"]),
        "trl-default-rate": ({"max_steps": 9, "use_peft": True}, {}, ["learning_rate", "--lr"]),
        "text-in-a-call": ("TrainingArguments(learning_rate='1e-4', max_steps=9)", {}, ["without quotes"]),
        "every-gap": (
            "TrainingArguments(learning_rate=a.lr, warmup_steps=w)",
            {},
            ["a.lr", "--set w=", "--dataset-size"],
        ),
        "unknown-deepspeed": ("TrainingArguments(max_steps=9, deepspeed=args.ds)", {}, ["--set deepspeed=FILE"]),
        "a-scripts-own-config": ({"learning_rate": 1, "hidden_size": 64}, {}, ["--stack"]),
        "a-scripts-own-floor": (HF | {"num_epochs": 3, "min_lr": 0.1}, {}, ["min_lr", "--stack axolotl"]),
        "a-log": ({"max_steps": 9, "num_train_epochs": 1, "log_history": []}, {}, ["schedule match"]),
        "factory-v1": (HF | {"cutoff_len": 8, "train_dataset": "d"}, {}, ["v1"]),
        "two-stacks": (HF | {"optimizer": "adamw_torch", "num_train_epochs": 1}, {}, ["--stack"]),
        "axolotl-two-warmups": (AXOLOTL | HF | {"warmup_steps": 5, "warmup_ratio": 0.1}, {}, ["Keep one"]),
        "auto-alone": (ENGINE, {}, ["warmup_max_lr", "--lr", "--set warmup_steps", "--steps"]),
        "no-scheduler": ({"zero_optimization": {"stage": 3}}, {}, ["no scheduler", "training config"]),
        "disagreeing": (
            HF | {"deepspeed": {"scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": 0.5}}}},
            {},
            ["warmup_max_lr is 0.5", "auto"],
        ),
    },
)
def test_refusal(spec, options, words):
    assert_refused(spec, words, **options)


@rows("config", {"trainer": {"learning_rate": 1, "warmup_ratio": 0.1}, "axolotl": AXOLOTL | {"lr_scheduler": "rex"}})
def test_a_missing_length_is_one_that_a_log_can_give(config):
    with pytest.raises(NoLength, match="--steps N, or with --dataset-size N and --processes N"):
        optlab.schedule(config)


def test_stack_is_named_and_can_be_overridden():
    assert "Hugging Face" in optlab.schedule(HF).notes[0]
    assert optlab.schedule(HF, stack="Axolotl")(0) == 0
    with pytest.raises(optlab.SpecError, match="Did you mean axolotl"):
        optlab.schedule(HF, stack="axolot")


def test_deepspeed_file_is_found_above_the_config_or_given(tmp_path):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "ds.json").write_text(json.dumps(ENGINE))
    (config := tmp_path / "recipes" / "sft.yaml").write_text(
        json.dumps(HF | {"warmup_steps": 16, "deepspeed": "ds.json"})
    )
    given = optlab.schedule(HF, overrides={"deepspeed": str(tmp_path / "ds.json"), "warmup_steps": 16})
    alone = optlab.schedule(tmp_path / "ds.json", lr=1.0, steps=100, overrides={"warmup_steps": 16})
    assert optlab.schedule(config)(4) == given(4) == alone(4) == 0.5
    assert any("not found" in note for note in optlab.schedule(HF | {"deepspeed": "absent.json"}).notes)
    with pytest.raises(optlab.SpecError, match="cannot read"):
        optlab.schedule(HF, overrides={"deepspeed": "absent.json"})


def after_one_update(config, gradient, names, **overrides):
    optimizer, params = optlab.optimizer(config, overrides=overrides), {name: np.ones(1) for name in names}
    optimizer.step(params, {name: np.full(1, gradient) for name in names}, optimizer.init(params))
    return [value.item() for value in params.values()]


def test_biases_and_norms_are_spared_the_decay():
    names = ["q.weight", "q.bias", "LayerNorm.weight", "model.norm.weight", "h.ln_1.weight", "normal.weight"]
    assert after_one_update(HF | {"weight_decay": 0.25}, 0.0, names) == [0.75, 1, 1, 1, 1, 0.75]
    assert after_one_update(HF, 0.0, names[:2], weight_decay=0.5) == [0.5, 1]
    assert (
        after_one_update(HF | {"weight_decay": 0.25, "deepspeed": {"optimizer": ENGINE["optimizer"]}}, 0.0, names[:2])
        == [0.75] * 2
    )


@rows(
    ("keys", "expected"),
    {
        "norm-of-all-is-one": ({}, 0.5),
        "other-limit": ({"max_grad_norm": 3}, -0.5),
        "off": ({"max_grad_norm": 0}, -9),
        "deepspeed-fills-it": ({"max_grad_norm": 3, "deepspeed": {"gradient_clipping": "auto"}}, -0.5),
    },
)
def test_clipping(keys, expected):
    assert_allclose(after_one_update(HF | {"optim": "sgd"} | keys, 10.0, "abcd"), expected, atol=1e-6)


@rows(
    ("keys", "word"),
    {
        "quantised": ({"optim": "adamw_bnb_8bit"}, "adamw_bnb_8bit"),
        "lora-plus": (FACTORY | {"loraplus_lr_ratio": 16}, "loraplus_lr_ratio"),
        "deepspeed-one-bit": (
            {"deepspeed": {"optimizer": {"type": "OneBitAdam", "params": {"lr": "auto"}}}},
            "OneBitAdam",
        ),
    },
)
def test_only_the_optimizer_is_refused(keys, word):
    assert optlab.schedule(HF | keys)(50) == 0.5
    with pytest.raises(optlab.SpecError, match=word):
        optlab.optimizer(HF | keys)


def test_the_rate_can_be_replaced_and_is_not_lost_to_a_default():
    assert optlab.schedule(HF, lr=0.2)(50) == optlab.optimizer(HF, lr=0.2).schedule(50) == 0.1
    assert optlab.optimizer("adam", schedule=HF).schedule(50) == 0.5
    with pytest.raises(optlab.SpecError, match="Keep one"):
        optlab.optimizer("adam(lr=0.1)", schedule=HF)


def test_an_override_that_went_into_an_argument_does_not_replace_it():
    spec = "TrainingArguments(learning_rate=2 * lr, warmup_steps=2 * warmup_steps, max_steps=100)"
    assert optlab.schedule(spec, lr=0.5, overrides={"warmup_steps": 5})(5) == 0.5


def test_a_sweep_over_keys_equals_single_runs():
    config = HF | {"weight_decay": 0.1, "warmup_steps": 5}
    grid = {"learning_rate": [0.01, 0.1], "warmup_steps": [0.2, 10], "adam_beta1": [0.5, 0.9]}
    for row in optlab.sweep(config, "quadratic", grid=grid, steps=30).to_pylist():
        single = optlab.run(config | {key: row[key] for key in grid}, "quadratic", steps=30)
        assert_allclose(row["final_loss"], single.final_loss, rtol=1e-9)
