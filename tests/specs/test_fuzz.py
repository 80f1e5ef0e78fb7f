"""Good input of every kind, damaged at random: whatever comes of it is an answer or a SpecError.

For a longer hunt, set OPTLAB_FUZZ_ROUNDS. Scripts have a mangler of their own, in tests/scripts.
"""

import json
import os
import random
import re
from pathlib import Path

import pytest
import yaml

import optlab
from optlab.catalog.examples import example
from optlab.specs import registry

pytestmark = pytest.mark.filterwarnings("error")
ROUNDS = int(os.environ.get("OPTLAB_FUZZ_ROUNDS", "300"))
EXAMPLES = Path(__file__).parents[2] / "examples"
ODD = [0, 1, -1, 2, 0.5, 1e-320, 1e308, 2**53, 10**30, "", "cosine", "auto", "1e3", "${a}", None, True, [], [1, 2], {}]
ODD += [[0], [[]], {"type": "x"}, {1: 2}, "\x00", "\ud800"]
ODD_CODE = [
    *map(repr, ODD),
    "1e999",
    "float('nan')",
    "x",
    "lambda n: n",
    "lambda: 1",
    "adam()",
    "constant(1)",
    "9**9**9",
]
OPTIONS = {"lr": [0, 0.1], "steps": [1, 100, 2**53], "steps_per_epoch": [1, 7], "stepped": ["epoch", "update"]}
OPTIONS |= {"ticks_per_update": [3], "dataset_size": [1, 1000], "processes": [8], "metric": [[3, 2, 2], []]}
TOKEN = re.compile(r"[\w.]+|\s+|.", re.DOTALL)
FORMULAS = [
    "lambda n: 1e-3 * min(n / 100, 1) / math.sqrt(max(n, 1))",
    "lambda n, w=10: n / w if n < w and not n % 2 else 0.5 ** sum(n >= m for m in [20, 30])",
    "lambda n: [1, 0.1][int(n > 5)] * np.clip(math.cos(math.pi * n / steps), 0, 1) + round(n // 3, 1)",
]
CONFIGS = [
    *(yaml.safe_load((EXAMPLES / name).read_text()) for name in ("finetune.yaml", "resnet50.yaml")),
    {
        "train_batch_size": 8,
        "optimizer": {"type": "Adam", "params": {"lr": 0.1, "betas": [0.9, 0.99]}},
        "scheduler": {"type": "WarmupDecayLR", "params": {"warmup_max_lr": "auto", "total_num_steps": 90}},
    },
    {
        "optimizer": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.1}},
        "lr_scheduler": {"class_path": "torch.optim.lr_scheduler.StepLR", "init_args": {"step_size": 2}},
        "trainer": {"max_epochs": 9, "devices": 2, "accumulate_grad_batches": 2},
    },
    {
        "rate": 0.1,
        "optimizer": {"_target_": "torch.optim.Adam", "_partial_": True, "lr": "${rate}"},
        "scheduler": {"_target_": "torch.optim.lr_scheduler.CosineAnnealingLR", "T_max": 50},
    },
    {
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.1}, "accumulative_counts": 2},
        "param_scheduler": [
            {"type": "LinearLR", "by_epoch": False, "end": 5},
            {"type": "MultiStepLR", "milestones": [3, 6], "gamma": 0.1},
        ],
        "train_cfg": {"by_epoch": True, "max_epochs": 9},
    },
    {
        "base_model": "m",
        "micro_batch_size": 2,
        "num_epochs": 1,
        "learning_rate": 0.1,
        "lr_scheduler": "cosine",
        "cosine_min_lr_ratio": 0.1,
        "val_set_size": 0.1,
    },
    {
        "optimizer": {"_component_": "torch.optim.AdamW", "lr": 0.1},
        "lr_scheduler": {"_component_": "torchtune.training.get_cosine_schedule_with_warmup", "num_warmup_steps": 3},
        "epochs": 2,
        "batch_size": 4,
    },
    {
        "class_name": "Adam",
        "config": {
            "learning_rate": {"class_name": "CosineDecay", "config": {"initial_learning_rate": 1.0, "decay_steps": 9}}
        },
    },
]
ROWS = [{"step": n, "lr": 1 - n / 50, "loss": 2} for n in range(0, 50, 2)]
LOGS = [
    "step,lr,loss\n" + "".join(f"{row['step']},{row['lr']},2\n" for row in ROWS),
    "\n".join(map(json.dumps, ROWS)),
    json.dumps({"max_steps": 50, "log_history": [{"step": row["step"], "learning_rate": row["lr"]} for row in ROWS]}),
]


def garbled(dice, text, words):
    """A few tokens replaced, and most often numbers."""
    tokens = TOKEN.findall(text)
    numbers = [i for i, token in enumerate(tokens) if token[0].isdigit()]
    for _ in range(dice.randint(1, 2)):
        at = dice.choice(numbers) if numbers and dice.random() < 0.8 else dice.randrange(len(tokens))
        tokens[at] = dice.choice(words if dice.random() < 0.8 else [*tokens, ""])
    return "".join(tokens)


def damaged(dice, value):
    if not isinstance(value, dict | list) or not value or dice.random() < 0.1:
        return dice.choice(ODD)
    key = dice.choice(list(value)) if isinstance(value, dict) else dice.randrange(len(value))
    value = value.copy()
    value[key] = damaged(dice, value[key])
    if dice.random() < 0.1:
        del value[key]
    return value


def use(dice, spec, **more):
    options = {name: dice.choice(values) for name, values in OPTIONS.items() if dice.random() < 0.25} | more
    if dice.random() < 0.2:
        return optlab.optimizer(*dice.choice([[spec], ["sgd", spec]]), **options).schedule([0, 7])
    if dice.random() < 0.2:
        return optlab.check(spec, **options)
    return optlab.overlay(spec, **options).table()


def a_call(dice, folder):
    entry = dice.choice([entry for entry in registry.entries(kind="schedule") if entry.kind == "schedule"])
    found = example(entry)
    call = found.call if found else f"{entry.spec}()"
    if dice.random() < 0.5:
        return use(dice, call, overrides={dice.choice([*entry.parameters]): dice.choice(ODD)})
    return use(dice, garbled(dice, call, ODD_CODE))


def a_formula(dice, folder):
    return use(dice, garbled(dice, dice.choice(FORMULAS), ODD_CODE))


def a_config(dice, folder):
    return use(dice, damaged(dice, dice.choice(CONFIGS)))


def a_config_file(dice, folder):
    suffix, dump = dice.choice([("yaml", yaml.safe_dump), ("json", json.dumps)])
    words = [*ODD_CODE, "&a", "*a", "!!set", "!!binary", "<<", "2024-13-45", "0x_", ".nan", "\n", "---", "?"]
    (path := (folder / f"config.{suffix}")).write_text(garbled(dice, dump(dice.choice(CONFIGS)), words))
    return use(dice, path)


def a_log(dice, folder):
    words = [*ODD_CODE, "nan", "NaN", "inf", "null", "\n", ",", ";", '"', "1" * 400]
    (path := (folder / "log")).write_text(garbled(dice, dice.choice(LOGS), words))
    return optlab.match("linear(lr=1, steps=50)" if dice.random() < 0.95 else None, path)


@pytest.mark.parametrize("attempt", [a_call, a_formula, a_config, a_config_file, a_log], ids=lambda f: f.__name__)
def test_an_answer_or_a_spec_error(attempt, tmp_path):
    answers, rounds = 0, ROUNDS // 5 if attempt is a_log else ROUNDS
    for seed in range(rounds):
        try:
            answers += attempt(random.Random(seed), tmp_path) is not None
        except optlab.SpecError:
            continue
    assert answers > rounds // 20
