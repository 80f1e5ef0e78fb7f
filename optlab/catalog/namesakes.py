"""The names that stand for the same idea in other frameworks, and what they compute differently."""

import re
from dataclasses import dataclass, field
from typing import Any

from optlab.catalog.examples import example
from optlab.specs import registry
from optlab.specs.calls import Kind
from optlab.specs.parameters import Role
from optlab.specs.registry import Entry
from optlab.specs.signatures import REQUIRED, Parameter
from optlab_schedules import Schedule
lazy from optlab.catalog.anatomy import parts, sparse_gradients
lazy from optlab.optimizers import Optimizer

AT = (0, 5, 10, 30, 50, 99, 150)
"""The updates at which schedules are compared. Their examples are for 100, with a warmup of 10 where one is needed."""
FEATURES: dict[str, Any] = {"momentum": 0.9, "weight_decay": 0.1}
"""Often off by default, and then their conventions do not show."""

_DECORATION = re.compile(r"^(resource)?(sparse)?apply|^fused|^deepspeedcpu|(experimental|keras|v2)$")
_SCHEDULES = {  # the first match wins
    "plateau": r"plateau",
    "restarts": r"(?<!jaggedlr)restart|sgdr",
    "one_cycle": r"onecycle",
    "cyclic": r"cyclic",
    "wsd": r"wsd",
    "cosine": r"^(warmup|get)?cosine(?!schedulewith(quadratic|warmupdecay))",
    "polynomial": r"poly(?!nomialwarmup)",
    "exponential": r"exponential",
    "piecewise": r"multistep|piecewise(constant|decay)|stepwise",
    "step": r"^step(lr|decay|$)",
    "inverse_sqrt": r"inversesqrt|noam",
    "inverse_time": r"inversetime",
    "lambda": r"lambda|^learningratescheduler",
    "multiplicative": r"multiplicative",
    "warmup": r"^(linearwarmup|warmuplr|warmupconstant|getconstantschedulewithwarmup)",
    "constant": r"^(get)?constant",
    "linear": r"^(get)?linear|warmupdecaylr",
}


@dataclass(frozen=True)
class Namesake:
    name: str
    example: str
    differences: list[str] = field(default_factory=list)
    """Of an optimizer: what it has, where the one described has something else."""
    rates: list[float] = field(default_factory=list)
    """Of a schedule: its example's, at the updates AT."""


def family(entry: Entry, kind: Kind) -> str:
    """What a name and its namesakes have in common."""
    word = entry.short.lower().replace("_", "")
    if kind != "schedule":
        return _DECORATION.sub("", word).replace("gradientdescent", "sgd")
    is_variant = word.endswith(("momentum", "paramscheduler"))
    found = (name for name, pattern in _SCHEDULES.items() if not is_variant and re.search(pattern, word))
    return next(found, word)


def namesakes(entry: Entry, kind: Kind) -> list[Namesake]:
    """A framework's several spellings of one function count once."""
    mine = family(entry, kind)
    found: dict[object, Entry] = {(entry.framework, entry.function): entry}
    for other in registry.entries(kind=kind, with_plugins=False):
        if family(other, kind) == mine and other.kind == kind:
            found.setdefault((other.framework, other.function), other)
    compare = _as_optimizer if kind == "optimizer" else _as_schedule
    return [namesake for other in [*found.values()][1:] if (namesake := compare(entry, other))]


def rates(schedule: Schedule) -> list[float]:
    """Nothing, if the rate follows the loss."""
    return [] if schedule.feedback else schedule(AT).tolist()


def _as_schedule(entry: Entry, other: Entry) -> Namesake | None:
    if not (built := example(other)):
        return None
    differences = [
        f"{name}={theirs.default!r}, not {mine.default!r}"
        for name, theirs in other.parameters.items()
        if (mine := entry.parameters.get(name))
        and mine.type == theirs.type
        and mine.default != theirs.default
        and not any(p.default is REQUIRED or p.default is None or p.has(Role.IGNORED) for p in (mine, theirs))
    ]
    return Namesake(other.spec, built.call, differences, rates(built.value))


def _as_optimizer(entry: Entry, other: Entry) -> Namesake | None:
    mine, theirs = example(entry), example(other)
    if not (mine and theirs):
        return None
    rate = _default_rate(other)
    found = [] if rate == _default_rate(entry) else ["no default rate" if rate is None else f"lr={rate!r}"]
    if required := _required(other):
        found.append(f"no default for {', '.join(required)}")
    # What an example had to be given is nobody's default, so it is not compared.
    made_up = [mine.value.settings[name] for name in _required(entry)] + [theirs.value.settings[n] for n in required]
    plain = _differences(mine.value, theirs.value, made_up)
    found += plain.values()
    for name, value in FEATURES.items():
        pair = [example(each, **{name: value}) for each in (entry, other) if name in each.parameters]
        if len(pair) == 2 and pair[0] and pair[1]:
            more = [text for key, text in _differences(pair[0].value, pair[1].value, []).items() if key not in plain]
            found += [f"with {name}={value}, {' and '.join(more)}"] * (bool(more) and not made_up)
    if sparse := [trait for trait in sparse_gradients(theirs.value) if trait not in sparse_gradients(mine.value)]:
        found.append(f"sparse gradients: {', '.join(sparse)}")
    return Namesake(other.spec, theirs.call, found)


def _is_rate(parameter: Parameter) -> bool:
    return parameter.has(Role.OPTIMIZER_RATE) or parameter.name in ("lr", "learning_rate")


def _required(entry: Entry) -> list[str]:
    return [name.lstrip("*") for name, p in entry.parameters.items() if p.default is REQUIRED and not _is_rate(p)]


def _default_rate(entry: Entry) -> float | None:
    return next((p.default for p in entry.parameters.values() if _is_rate(p) and p.default is not REQUIRED), None)


def _differences(mine: Optimizer, theirs: Optimizer, made_up: list[Any]) -> dict[tuple[str, str], str]:
    """In words, by the part and the setting. A rule that comes twice is compared where it comes first."""
    own, other = ({part.name: part for part in reversed(parts(each))} for each in (mine, theirs))
    found, lacking = {}, [name for name in reversed(own) if name not in other]
    for name, part in reversed(other.items()):
        if name not in own:
            added = name if any(value in made_up for value in part.settings.values()) else str(part)
            twin = next((gone for gone in lacking if gone.endswith("Decay") and name.endswith("Decay")), None)
            found[name, ""] = f"{added} in place of {twin}" if twin else f"adds {added}"
            lacking = [gone for gone in lacking if gone != twin]
            continue
        for key, value in part.settings.items():
            if value != (usual := own[name].settings[key]) and value not in made_up and usual not in made_up:
                is_ambiguous = sum(key in each.settings for each in other.values()) > 1
                found[name, key] = f"{name}." * is_ambiguous + f"{key}={value!r}"
    return found | {(name, ""): f"no {name}" for name in lacking}
