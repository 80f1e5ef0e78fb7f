"""TF Model Garden: a whole experiment, or just its `optimizer_config`."""

from collections.abc import Mapping
from dataclasses import replace

from optlab.configs.config import Config
from optlab.specs import registry
from optlab.specs.calls import Argument, Call, Recipe
from optlab.specs.notes import note
from optlab.specs.parameters import Count, Role
from optlab_schedules.errors import brief, suggest

NAME = "TF Model Garden"
SECTIONS = ["optimizer", "learning_rate", "warmup", "ema", "use_legacy_optimizer"]
RATES = [
    *("constant", "stepwise", "exponential", "polynomial", "cosine"),
    *("power", "power_linear", "power_with_offset", "step_cosine_with_offset"),
]
WARMUPS = ["linear", "polynomial"]
UNBUILDABLE = {"slide": "it is not implemented there", "adafactor": "it is not public; write adafactor_keras"}


def recognises(config: Config) -> bool:
    if config.has("trainer.optimizer_config", "optimizer_config", "trainer.train_steps"):
        return True
    blocks = [config.data.get(name) for name in ("learning_rate", "warmup", "optimizer")]
    return config.data.keys() <= set(SECTIONS) and any(
        isinstance(block, Mapping) and not {"params", "class_path", "_target_", "_component_"} & block.keys()
        for block in blocks
    )


def _section(config: Config) -> Config:
    return next(
        (config[path] for path in ("trainer.optimizer_config", "optimizer_config") if config[path].exists), config
    )


def read(config: Config) -> Recipe:
    section, overlay = _section(config), config["trainer"].exists
    if overlay and section is config:
        raise config["trainer"].error(
            "has no optimizer_config, so the rate is in the experiment's Python code. Add it."
        )
    section.expect_block(SECTIONS)
    steps = config["trainer.train_steps"].get(Count) or None
    rate = _rate(section, overlay)
    if config.request.kind == "schedule" and not section["optimizer.sgd.decay"].value:
        if not section["optimizer"].exists:
            note("the config names no optimizer; a schedule needs none")
        return Recipe(schedule=rate, steps=steps)
    legacy = next(
        (key for key in (config["use_legacy_optimizer"], section["use_legacy_optimizer"]) if key.exists), None
    )
    return Recipe(_optimizer(section, rate, legacy, overlay), steps=steps)


def _choice(block: Config, choices: list[str], *, required: bool) -> str | None:
    """Which of its blocks a section uses: the one that `type` names, or else the only one."""
    block.expect_block()
    kind, present = block["type"], [key for key in block.keys if key in choices and block[key].exists]
    if kind.exists and kind.value not in choices:
        raise kind.error(f"is {brief(repr(kind.value))}, which is no known type. {suggest(str(kind.value), choices)}")
    block.expect_block(["type", *choices])
    if kind.exists:
        return str(kind.value)
    if len(present) == 1:
        note(f"{block.path} has no type, so its only block, {present[0]}, is taken")
        return present[0]
    if present or required:
        raise kind.gap(f"is missing. Write it, or give it with --set {kind.path}={'|'.join(present or choices[:3])}.")
    return None


def _rate(section: Config, overlay: bool) -> Call:
    kind = _choice(section["learning_rate"], RATES, required=True)
    block = section[f"learning_rate.{kind}"]
    end = block["end_learning_rate"]
    if overlay and kind == "polynomial" and not end.exists:
        raise end.gap(
            "is missing. This file lies over an experiment in Python, and those override "
            f"the default of 1e-4. Give the experiment's value, usually 0, with --set {end.path}=0."
        )
    rate = _call(block, f"garden.{kind}", overlay)
    if warmup := _choice(section["warmup"], WARMUPS, required=False):
        return _call(section[f"warmup.{warmup}"], f"garden.{warmup}_warmup", overlay).given(schedule=rate)
    if overlay:
        note("the file has no warmup, so none is assumed; most of the Python experiments under such files add one")
    return rate


def _call(block: Config, name: str, overlay: bool) -> Call:
    call, parameters = block.call(name), registry.resolve(name).parameters
    # Reading a key offers it to `--set` by its short name too.
    overrides = block.request.overrides
    short = {key: found for key in parameters if key != "name" and (found := overrides.key(key, block.request.kind))}
    call = call.given(
        **{key: Argument(overrides.take(found)) for key, found in short.items() if key != "learning_rate"}
    )
    doubtful = [
        key
        for key in ("power", "alpha", "warmup_learning_rate", "momentum")
        if key in parameters and key not in call.keywords
    ]
    if overlay and doubtful:
        defaults = ", ".join(f"{key}={parameters[key].default}" for key in doubtful)
        note(f"{block.path} takes the class default {defaults}; the Python experiment under this file may differ")
    return call


def _optimizer(section: Config, rate: Call, legacy: Config | None, overlay: bool) -> Call:
    block = section["optimizer"]
    known = {entry.short: entry for entry in registry.entries("garden") if entry.kind == "optimizer"}
    known |= {entry.short: entry for entry in registry.plugins() if entry.framework in ("garden", registry.OWN)}
    kind = _choice(block, [*known, *UNBUILDABLE], required=True)
    if kind in UNBUILDABLE:
        raise block["type"].error(f"is {kind}, which Model Garden cannot build: {UNBUILDABLE[kind]}.")
    entry = known[str(kind)]
    call = _call(block[str(kind)], entry.name, overlay)
    if "learning_rate" in call.keywords:
        if kind != "adafactor_keras":
            raise block[f"{kind}.learning_rate"].error("is not a known key. Put the rate in the learning_rate section.")
        note(f"{block.path}.{kind}.learning_rate is replaced by the learning_rate section")
    if entry.plugin:  # its rate, if it has one, is replaced afterwards
        keys = [
            name
            for name, p in entry.parameters.items()
            if p.has(Role.OPTIMIZER_RATE) or name in ("lr", "learning_rate")
        ]
        inner = call.given(**dict.fromkeys(keys, 1.0))
        call = replace(call, name="garden.registered", keywords={}).given(optimizer=inner)
    extras = {"ema": section["ema"].call("garden.ema")} if section["ema"].exists else {}
    return call.given(learning_rate=rate, **extras, **({"use_legacy_optimizer": legacy.argument} if legacy else {}))
