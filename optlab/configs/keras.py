"""Keras: a serialised optimizer or schedule, alone or inside a saved model."""

import re
from typing import Any

from optlab.configs import updates
from optlab.configs.config import Config
from optlab.specs.calls import Argument, Call, Recipe
from optlab.specs.notes import note
from optlab_schedules.errors import brief

NAME = "Keras"
SECTIONS = ("compile_config.optimizer", "training_config.optimizer_config", "optimizer_config", "optimizer")
_BOOKKEEPING = ("is_legacy_optimizer", "jit_compile")


def recognises(config: Config) -> bool:
    return config.has("class_name", *(f"{section}.class_name" for section in SECTIONS))


def read(config: Config) -> Recipe:
    block = config.first(*SECTIONS)
    if block.data is None:
        if config.has("config.layers"):
            raise config.error("this model was saved without compile_config, so it has no optimizer. Save it compiled.")
        block = config
    if isinstance(block.data, str):
        return Recipe(
            Call(f"keras.optimizers.{_BY_WORD.get(block.data.lower(), block.data.title())}", place=block.place)
        )
    if config.request.kind != "schedule":
        return Recipe(_call(block))
    while block["config.inner_optimizer"].exists:
        block = block["config.inner_optimizer"]
    rate = block.first("config.learning_rate", "config.lr")
    if not rate.exists:
        return Recipe(schedule=_call(block))
    if block["config.decay"].on or block["config.gradient_accumulation_steps"].on:  # these change the rate's clock
        return Recipe(_call(block))
    if isinstance(value := _value(rate), Call):
        return Recipe(schedule=value)
    note("the rate is a number; a callback that changes it is not saved with it")
    return Recipe(schedule=updates.constant(Argument(value, rate.place, rate.path)))


_BY_WORD = {"sgd": "SGD", "rmsprop": "RMSprop", "adamw": "AdamW"}


def _call(block: Config) -> Call:
    arguments = block["config"]
    arguments.expect_block()
    keywords = {
        name: Argument(_value(key), key.place, key.path) for name, key in arguments.items() if name not in _BOOKKEEPING
    }
    return Call(_name(block), keywords=keywords, place=block.place, label=arguments.path)


def _value(key: Config) -> Any:
    if not key.has("class_name"):
        return [_value(item) for item in key.elements()] if isinstance(key.data, list) else key.value
    if key["class_name"].data in ("__tensor__", "__numpy__", "__tuple__"):
        return _value(key["config.value"])
    return _call(key)


def _name(block: Config) -> str:
    package, _, short = block["class_name"].get(str, "").rpartition(">")
    module = block["module"].get(str, "keras")
    if package == "Addons":
        return f"tfa.optimizers.{short}"
    built_in = package in ("", "Custom", "experimentalOptimizer") and re.match(r"(tf_)?keras\b|tensorflow\.", module)
    if not built_in or not short.isidentifier():
        name = brief(f"{package or module}.{short}")
        raise block["class_name"].error(f"is {name}, which is not Keras's own. Write its formula as a lambda.")
    legacy = "legacy" in module or block["config.is_legacy_optimizer"].on or block.has("config.decay")
    return f"keras.optimizers.{'legacy.' if legacy else ''}{short}"
