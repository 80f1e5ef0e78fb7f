"""DeepSpeed's config: alone, or under a Trainer, which fills in each "auto" and whose own parts it replaces."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from optlab.configs import lengths, updates
from optlab.configs.config import Config
from optlab.configs.trainer import UNDECAYED, Trainer
from optlab.specs import registry
from optlab.specs.calls import Argument, Call, Recipe, Unknown
from optlab.specs.notes import note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import NonNegative, Steps
from optlab.specs.sources import Source, read_file
from optlab.specs.swept import is_number
from optlab_schedules.errors import brief, suggest

NAME = "DeepSpeed"
OWN_KEYS = ("zero_optimization", "train_micro_batch_size_per_gpu", "gradient_clipping", "steps_per_print")
SCHEDULERS = ["WarmupLR", "WarmupDecayLR", "WarmupCosineLR", "OneCycle", "LRRangeTest"]
OPTIMIZERS = {  # in any letter case; other types are torch's
    **dict.fromkeys(["adam", "adamw"], "deepspeed.ops.adam.FusedAdam"),
    "lamb": "deepspeed.ops.lamb.FusedLamb",
    "lion": "deepspeed.ops.lion.FusedLion",
    "muon": "deepspeed.MuonWithAuxAdam",
    "adagrad": "torch.optim.Adagrad",
}

type Filler = Callable[[str, Config], Any]
"""From a key's name and the key, to the value that it has in the run."""


_FILLED_ELSEWHERE = 'is "auto", which the training config fills. Read that with --set deepspeed=FILE, or give'


class Unseen(Trainer):
    """The Trainer of a config that is read alone: all that is known of it comes from `--set`."""

    def from_epochs(self) -> int:
        if (key := self.args["scheduler.params.total_num_steps"]).exists and not _is_auto(key):
            return int(key.get(Steps))
        raise key.gap(f"{_FILLED_ELSEWHERE} --steps N.", NoLength)


def recognises(config: Config) -> bool:
    blocks = ("scheduler.params", "optimizer.params", "fp16.enabled", "bf16.enabled")
    return config.has(*OWN_KEYS, *blocks) and not config.search(lambda block: "_target_" in block)


def read(config: Config) -> Recipe:
    """A file on its own. `--set` stands in for the Trainer's arguments."""
    wanted = config["scheduler.type" if config.request.kind == "schedule" else "optimizer.type"]
    if not wanted.exists:
        raise config.error(
            f"this DeepSpeed config has no {wanted.path.removesuffix('.type')}, so that is in the training config "
            f"or the script. Give that file instead, with --set deepspeed={brief(config.source.name, 200)}."
        )
    fill = partial(_alone, Unseen(config))
    optimizer, schedule = config.request.overrides.gather(
        [
            lambda: _optimizer(config, fill) if config.request.kind != "schedule" else None,
            lambda: _schedule(config, fill) if config["scheduler.type"].exists else None,
        ]
    )
    steps = config["max_steps"].get(Steps)
    optimizer = optimizer and updates.clipped(optimizer, _clipping(config, fill))
    return Recipe(optimizer, schedule, steps=steps, uses_lr=_follows_lr(config))


def run(trainer: Trainer) -> Recipe:
    """What the Trainer runs: DeepSpeed's scheduler and optimizer where its config has them, and else its own."""
    trainer.check_keys()
    request, engine = trainer.request, _paired(trainer.args["deepspeed"])
    fill = partial(_agreed, trainer)
    if engine and engine["scheduler.type"].exists:
        note(f"the scheduler is the one in {engine.place}")
        for name in ("lr_scheduler_type", "lr_scheduler_kwargs", *trainer.own_keys):
            trainer.key(name).no_effect(f"the scheduler in {engine.place} runs instead")
        total = engine["scheduler.params.total_num_steps"].value
        if is_number(total) and not (request.dataset_size or request.steps_per_epoch):
            trainer.defaults["max_steps"] = total  # the Trainer insists that they agree
        schedule = _schedule(engine, fill, trainer.rate)
        if "warmup_num_steps" not in schedule.keywords:
            for name in ("warmup_steps", "warmup_ratio"):
                trainer.key(name).no_effect(f"the scheduler in {engine.place} does not take it")
        recipe = Recipe(schedule=schedule, uses_lr=_follows_lr(engine))
    else:
        if engine and engine["optimizer.type"].exists:
            if not (rate := engine["optimizer.params.lr"]).exists:
                raise rate.error('is missing, so the optimizer would not get learning_rate. Write "auto".')
            _agreed(trainer, "lr", rate)
        recipe = Recipe(schedule=trainer.schedule(), uses_lr=True)
    per_epoch = lengths.if_known(request, lambda: trainer.per_epoch)
    recipe = replace(recipe, steps=lengths.if_known(request, trainer.total), steps_per_epoch=per_epoch)
    if request.kind == "schedule":
        return recipe
    limit = _clipping(engine, fill) if engine else trainer.clipping()
    if engine and engine["optimizer.type"].exists:
        note(f"the optimizer is the one in {engine.place}, and decays every tensor")
        return replace(recipe, optimizer=updates.clipped(_optimizer(engine, fill), limit))
    optimizer = updates.clipped(trainer.optimizer(), limit)
    return replace(recipe, optimizer=optimizer, finish=partial(updates.sparing, UNDECAYED))


def _paired(key: Config) -> Config | None:
    """The config that `deepspeed:` holds or names. The path is from where the job starts, so look upwards for it."""
    if isinstance(key.data, Mapping):
        return key
    if isinstance(key.data, Unknown):
        raise key.gap("is not known, and may name a scheduler. Give it with --set deepspeed=FILE, or =None.")
    if not key.on:
        return None
    name = key.get(str | os.PathLike)
    folders = [Path(), *(key.source.path.absolute().parents if key.source.path else ())]
    for path in (folder / name for folder in folders):
        if os.path.isfile(path) or key.place == "--set":  # noqa: PTH113 - false for any text, however odd
            return Config.of(Source(str(path), read_file(path), path), key.request)
    note(
        f"{brief(name, 200)} was not found, and is assumed to have no scheduler or optimizer; give --set deepspeed=FILE"
    )
    return None


# "auto"


def _trainers(trainer: Trainer, name: str) -> Any:
    """The Trainer's value for one of DeepSpeed's keys."""
    values: dict[str, Callable[[], Any]] = {
        **dict.fromkeys(["lr", "warmup_max_lr"], trainer.rate),
        "betas": trainer.betas,
        "eps": lambda: trainer["adam_epsilon"],
        "weight_decay": lambda: trainer["weight_decay"],
        "gradient_clipping": lambda: trainer["max_grad_norm"],
        "warmup_num_steps": lambda: max(1, trainer.warmup()),
        "total_num_steps": trainer.total,
    }
    return values[name]() if name in values else None


def _agreed(trainer: Trainer, name: str, key: Config) -> Any:
    if _is_auto(key):
        return 0 if name == "warmup_min_lr" else _trainers(trainer, name)
    if key.exists:
        theirs = trainer["learning_rate"] if name in ("lr", "warmup_max_lr") else _trainers(trainer, name)
        if theirs is not None and theirs != key.value:
            raise key.error(
                f"is {brief(key.value)}, but the training config makes it {theirs}, and the Trainer refuses to "
                'start when they differ. Write "auto".'
            )
    return None


def _alone(trainer: Trainer, name: str, key: Config) -> Any:
    if not _is_auto(key):
        return None
    config, request = trainer.args, trainer.request
    if name in ("lr", "warmup_max_lr") and request.lr is None and not config["learning_rate"].exists:
        rates = (config["optimizer.params.lr"].value, config["scheduler.params.warmup_max_lr"].value)
        for rate in filter(is_number, (*rates, request.optimizer_rate)):
            return rate
        if name == "lr" and not config["scheduler.type"].exists:
            return Unknown("auto", reason=f"it {_FILLED_ELSEWHERE} --lr VALUE.")  # a schedule may yet bring it
        raise key.gap(f"{_FILLED_ELSEWHERE} --lr VALUE.")
    if name == "warmup_num_steps" and not config.first("warmup_steps", "warmup_ratio").exists:
        raise key.gap(f"{_FILLED_ELSEWHERE} --set warmup_steps=N.")
    value = _agreed(trainer, name, key)
    if name in ("betas", "eps", "weight_decay", "gradient_clipping"):
        note(f'{key.path} is "auto", and is taken to be {value}; the training config may say otherwise')
    return value


def _is_auto(key: Config) -> bool:
    return isinstance(key.data, str) and key.data == "auto"


def _follows_lr(engine: Config) -> bool:
    return _is_auto(engine["scheduler.params.warmup_max_lr"])


def _filled(engine: Config, call: Call, keys: Mapping[str, Config], fill: Filler) -> Call:
    values = engine.request.overrides.gather(partial(fill, name, key) for name, key in keys.items())
    return call.given(**{name: value for name, value in zip(keys, values, strict=True) if value is not None})


# The blocks.


def _schedule(engine: Config, fill: Filler, trainers_rate: Callable[[], Argument] | None = None) -> Call:
    block, kind = engine["scheduler"], engine["scheduler.type"].get(str)
    block.expect_block(["type", "params"])
    name = f"deepspeed.runtime.lr_schedules.{kind}" if kind in SCHEDULERS else f"torch.optim.lr_scheduler.{kind}"
    if "." in kind or not registry.find(name, "schedule"):
        raise block["type"].error(f"is {brief(kind)}, which is not DeepSpeed's or torch's. {suggest(kind, SCHEDULERS)}")
    keys, rate = dict(block["params"].items()), engine["optimizer.params.lr"]
    if "warmup_max_lr" not in keys or trainers_rate:
        keys["lr"] = rate
    call = _filled(engine, block["params"].call(name), keys, fill)
    keywords = dict(call.keywords)
    if base := keywords.pop("lr", rate.argument if is_number(rate.value) else None):
        keywords["optimizer"] = updates.holding(base)
    elif engine["optimizer.type"].exists and not rate.exists:
        keywords["optimizer"] = Argument(Call(_optimizer_name(engine)))  # with its default rate
    elif trainers_rate:
        keywords["optimizer"] = updates.holding(trainers_rate())
    return replace(call, keywords=keywords)


def _decouples(engine: Config) -> bool:
    block = engine["optimizer"]
    return bool(block["type"].get(str).lower() == "adamw" or block["params.adam_w_mode"].get(bool, True))


def _optimizer_name(engine: Config) -> str:
    kind = engine["optimizer.type"].get(str)
    if kind.lower() in ("adam", "adamw") and engine["optimizer.params.torch_adam"].get(bool):
        return "torch.optim.AdamW" if _decouples(engine) else "torch.optim.Adam"
    return OPTIMIZERS.get(kind.lower(), f"torch.optim.{kind}")


def _optimizer(engine: Config, fill: Filler) -> Call:
    key, params, name = engine["optimizer.type"], engine["optimizer.params"], _optimizer_name(engine)
    if "." in key.data or not registry.find(name, "optimizer"):
        raise key.error(
            f"is {brief(key.data)}, which optlab does not compute. Choose another with --set {key.path}=AdamW."
        )
    call = params.call(name, "adam_w_mode", "torch_adam", "fp32_optimizer_states")
    if name == OPTIMIZERS["adam"]:
        call = call.given(adam_w_mode=_decouples(engine))
    return _filled(engine, call, dict(params.items()), fill)


def _clipping(engine: Config, fill: Filler) -> Any:
    key = engine["gradient_clipping"]
    filled = fill("gradient_clipping", key)
    return key.get(NonNegative, 1.0) if filled is None else max(filled, 0)
