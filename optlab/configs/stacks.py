"""Tells which training stack a config belongs to."""

import importlib
import re
from types import ModuleType

from optlab.configs.config import Config
from optlab.specs.calls import Call, Recipe
from optlab.specs.notes import note
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError, brief, suggest
lazy from optlab.configs import huggingface

STACKS = [  # each is a module with NAME, recognises and read; those with the plainest marks come first
    *("keras", "garden", "torchtune", "mmengine", "deepspeed", "lightning"),
    *("llamafactory", "hydra", "axolotl", "huggingface"),
]
_ALIASES = {
    **dict.fromkeys(["hf", "transformers", "trl"], "huggingface"),
    **dict.fromkeys(["modelgarden", "tfmodelgarden"], "garden"),
    **dict.fromkeys(["lightningcli", "pytorchlightning"], "lightning"),
}


def read_config(source: Source, request: Request) -> Recipe:
    return read_keys(Config.of(source, request))


def read_keys(config: Config, known_stack: str | None = None) -> Recipe:
    if config.has("log_history"):  # it has some of the Trainer's keys, but not those of the rate
        raise config.error("this is a run's log, not its config. `optlab schedule match LOG` recovers its schedule.")
    name = known_stack or config.request.stack
    stack = _module(name) if name else next((each for each in map(_module, STACKS) if each.recognises(config)), None)
    if stack is None:
        raise config.error(
            "found no optimizer or schedule of a known stack in it. Is it the right file? "
            f"If so, name its stack with --stack: {', '.join(sorted(STACKS))}."
        )
    if config.source.pick and stack.NAME not in ("Lightning", "Hydra"):
        raise config.error(f"a {stack.NAME} config has one schedule. Leave out :{brief(config.source.pick)}.")
    note(f"read as a config for {stack.NAME}{'' if name else ' (--stack overrides)'}")
    recipe: Recipe = stack.read(config)
    return recipe


def read_call(call: Call, request: Request) -> Recipe | None:
    """The recipe of a `TrainingArguments(...)` or the like, or None if the call is something else."""
    return huggingface.read_call(call, request) if huggingface.is_arguments(call.name) else None


def named(spelling: str) -> str:
    """The stack that `--stack` names, however it is spelt."""
    name = re.sub(r"[-_ ]", "", spelling.lower())
    if (name := _ALIASES.get(name, name)) not in STACKS:
        raise SpecError(f"there is no stack {brief(spelling)}. {suggest(name, sorted(STACKS))}")
    return name


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"optlab.configs.{name}")
