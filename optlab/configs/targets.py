"""Blocks that name a class and its arguments, as Lightning, Hydra and torchtune write them."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from optlab.configs import updates
from optlab.configs.config import Config
from optlab.configs.documents import MAX_NESTING
from optlab.specs import registry
from optlab.specs.calls import Argument, Call, Unknown, leaves
from optlab.specs.notes import note
from optlab.specs.parameters import Role
from optlab.specs.signatures import REQUIRED
from optlab_schedules.errors import brief

type Part = Literal["optimizer", "schedule"]

MAX_CANDIDATES = 64
MARKERS = ("class_path", "_target_", "_component_")
CLOCK_KEYS = ("interval", "scheduler_interval", "lr_scheduler_interval", "lr_interval")
_NOT_ARGUMENTS = (
    *(*MARKERS, "init_args", "dict_kwargs", "_partial_", "_convert_", "_recursive_", "_args_"),
    *("optimizer", "params", "monitor", "frequency", *CLOCK_KEYS),
)
_PUBLISHED = re.compile(
    r"(torch|transformers|diffusers|timm|deepspeed|mmengine|torchtune|axolotl|optax|keras|tensorflow|tf)\."
)
_HOMES = {"optimizer": "torch.optim", "schedule": "torch.optim.lr_scheduler"}


def target(data: Any) -> str:
    """The class that a block names, if it does."""
    names = (data.get(marker) for marker in MARKERS) if isinstance(data, Mapping) else ()
    return next((name for name in names if isinstance(name, str)), "")


def _part(block: Config) -> Part | None:
    name, key = target(block.data)[:300].lower(), block.path.rpartition(".")[2].lower()
    if "noise" in key or name.startswith("diffusers.") or re.search(r"(^|\.)callbacks(\.|$)", f"{block.path}.{name}"):
        return None
    if re.search(r"lr_sched|lr$|schedule_with_warmup", name) or re.search(r"(^|lr_)sched", key):
        return "schedule"
    return "optimizer" if re.search(r"\.optim\w*\.", name) or re.search(r"(^|_)optim", key) else None


def find(config: Config) -> dict[Part, list[Config]]:
    """The schedulers and optimizers at any depth, without those that are arguments of others."""
    found: dict[Part, list[Config]] = {"schedule": [], "optimizer": []}
    for block in config.search(target):
        if (part := _part(block)) and not any(_inside(block.path, other.path) for other in found[part]):
            found[part].append(block)
            if len(found[part]) > MAX_CANDIDATES:
                raise config.error(f"a config may have {MAX_CANDIDATES} optimizers or schedulers at most. Split it.")
    return found


def _inside(path: str, outer: str) -> bool:
    return not outer or f"{path}.".startswith(f"{outer}.")


def choose(config: Config) -> tuple[Config | None, Config | None]:
    """The optimizer and its scheduler. Of several, `FILE:PATH` picks those that are nearest to PATH."""
    found, pick = find(config), config.source.pick
    if pick and not any(_inside(block.path, pick) for blocks in found.values() for block in blocks):
        raise config.error(f"there is no optimizer or scheduler at {brief(pick)}. {_listing(config, found)}")
    chosen: dict[Part, Config | None] = {}
    for part, blocks in found.items():
        scores = [(_inside(b.path, pick), _shared(b.path, pick), _shared(b.path[::-1], pick[::-1])) for b in blocks]
        nearest = [block for block, score in zip(blocks, scores, strict=True) if score == max(scores)]
        if any(block.data != nearest[0].data for block in nearest):
            raise config.error(
                f"it has several {'schedulers' if part == 'schedule' else 'optimizers'}. {_listing(config, found)}"
            )
        chosen[part] = next(iter(nearest), None)
    optimizer, scheduler = chosen["optimizer"], chosen["schedule"]
    unpaired = len(found["optimizer"]) > len(found["schedule"])
    if unpaired and scheduler and optimizer and not _inside(scheduler.path, pick):
        raise scheduler.error(f"may or may not drive {optimizer.path}. Put the two in a file of their own.")
    if pick and optimizer and scheduler:
        note(f"{scheduler.path} is taken to drive {optimizer.path}")
    return optimizer, scheduler


def _shared(a: str, b: str) -> int:
    """How far two names agree. Pairs are named like `critic.optimizer`, or like `optimizer_d` when read backwards."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _listing(config: Config, found: Mapping[Part, list[Config]]) -> str:
    paths = [brief(block.path) for blocks in found.values() for block in blocks]
    return f"Pick one as in {config.source.file}:{paths[0]}, of {', '.join(paths)}." if paths else "It has none."


def _name(block: Config, part: Part) -> str:
    name = block.data if isinstance(block.data, str) else block.first(*MARKERS).get(str, "")
    if "." not in name or re.fullmatch(r"(lightning\.pytorch|pytorch_lightning)\.cli\.\w+", name):
        return f"{_HOMES[part]}.{name.rpartition('.')[2]}"
    return str(name)


def _entry(block: Config, part: Part) -> registry.Entry | None:
    """A project's own `optim.AdamW` is not torch's."""
    name = _name(block, part)
    found = registry.find(name, part) if _PUBLISHED.match(name) else [e for e in registry.plugins() if e.name == name]
    return next(iter(found), None)


def _keywords(block: Config) -> dict[str, Config]:
    holders = [block["init_args"], block["dict_kwargs"], block] if isinstance(block.data, Mapping) else []
    for holder in holders:
        holder.expect_block()
    keys = {key: holder for holder in holders for key in holder.keys if key not in _NOT_ARGUMENTS}
    return {key: child for key, holder in keys.items() if (child := holder.child(key)).exists}


def call(block: Config, part: Part, rate: Argument | None = None, depth: int = 0) -> Call:
    """A scheduler, and each that is inside it, gets an optimizer with this rate."""
    if not (target(block.data) or isinstance(block.data, str)):
        raise block.error("names no class, so that is in the code. Give the script instead.")
    if not (entry := _entry(block, part)) or depth > MAX_NESTING:
        raise block.error(
            f"{'is' if block.path else 'this is'} {brief(_name(block, part), 100)}, which optlab does not compute. "
            f"`optlab list {part}s` shows what there is, and optlab.register adds to it."
        )
    block["_args_"].refuse("gives arguments by position, where optlab needs their names")

    def value(key: Config) -> Any:
        if target(key.data):
            return call(key, part, rate, depth + 1)
        return [value(item) for item in key.elements()] if key.search(target) and not key.written else key.value

    keywords = {name: Argument(value(key), key.place, key.path) for name, key in _keywords(block).items()}
    label = block["init_args"].path if "class_path" in block.written else block.path
    made = Call(entry.name, keywords=keywords, place=block.place, label=label)
    wraps = part == "schedule" and "optimizer" in entry.parameters
    return made.given(optimizer=updates.holding(rate)) if wraps and rate else made


def rate_of(optimizer: Config | None, config: Config) -> Argument | None:
    """As written, or else the class's default. None leaves it to the optimizer that the schedule is given to."""
    if optimizer is None:
        if config.request.optimizer_rate is not None:
            return None
        reason = (
            "the config has no optimizer. Give the rate with --lr VALUE, or read the run's composed .hydra/config.yaml."
        )
        return Argument(Unknown("lr", reason=reason), config.place, "lr")
    keywords = _keywords(optimizer)
    if written := keywords.get("lr") or keywords.get("learning_rate"):
        return written.argument
    entry = _entry(optimizer, "optimizer")
    defaults = [p.default for p in entry.parameters.values() if p.has(Role.OPTIMIZER_RATE)] if entry else []
    if defaults in ([], [REQUIRED]):
        return Argument(Unknown("lr", ("lr",)), optimizer.place, optimizer.path)
    if config.request.lr is None:
        note(f"{optimizer.path} has no lr, so it is the class's default, {defaults[0]}")
    return Argument(defaults[0], optimizer.place, "lr")


def calls(config: Config, optimizer: Config | None, scheduler: Config | None) -> tuple[Call | None, Call | None]:
    """The optimizer's call, if that was asked for, and the schedule's."""
    if not (optimizer or scheduler):
        raise config.error("found no optimizer or scheduler in it, so they are in the code. Give the script instead.")
    if scheduler and scheduler.parent and not optimizer and scheduler.parent["optimizer"].written:
        optimizer = scheduler.parent["optimizer"]  # which has a rate, if no class
    _refuse_what_code_adds(config, optimizer, scheduler)
    rate = rate_of(optimizer, config)
    schedule = call(scheduler, "schedule", rate) if scheduler else None
    if config.request.kind != "schedule":
        return call(optimizer, "optimizer") if optimizer else None, schedule
    if schedule is None and optimizer and not optimizer.path:
        raise config.error(
            "this is only an optimizer's group. For the schedule, read the run's composed .hydra/config.yaml."
        )
    if schedule is None and rate:
        note("the config has no scheduler, so the rate is constant unless the code adds one")
        return None, updates.constant(rate)
    return None, schedule


def neighbours(block: Config) -> list[Config]:
    """The block, and those around it."""
    return [block, *(neighbours(block.parent) if block.parent else ())]


def _refuse_what_code_adds(config: Config, optimizer: Config | None, scheduler: Config | None) -> None:
    """A warmup or a scheduler that is given in the project's own words has a meaning only in its code."""
    used = list(leaves(scheduler.value)) if scheduler else []
    pattern = re.compile("warm_?up" if scheduler else "warm_?up|(^|lr_)sched|lr_decay", re.IGNORECASE)
    parents = [part.parent for part in (optimizer, scheduler) if part and part.parent]
    holders = [holder for parent in parents for holder in neighbours(parent)]
    holders += [] if scheduler else [config["model"], config["model.init_args"]]
    for holder in holders:
        for name in filter(pattern.search, holder.written):
            key = holder.child(name)
            if not any(leaf is key.data or leaf == key.value for leaf in used) and name not in CLOCK_KEYS:
                key.refuse("is applied by the project's own code, which optlab cannot see")
