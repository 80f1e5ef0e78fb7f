"""An optimizer's settings in one vocabulary, whatever framework spelt them. What is off or idle is left out."""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from optlab.optimizers import Optimizer
from optlab.rules.parts import parts_in
from optlab.rules.rule import Rule
from optlab.specs.swept import is_number
from optlab_schedules.schedule import values_at

type Settings = dict[str, Any]

COUPLED, DECOUPLED, UNSCALED = "added to the gradient", "decoupled, times the rate", "decoupled, not times the rate"
ALWAYS_FELT = frozenset(
    {"rule", "stages", "lr", "gradient_scale", "weight_decay", "decay_kind"}
    | {"momentum", "nesterov", "nesterov_correction", "dampening", "lr_in_buffer"}
    | {"beta1", "beta2", "rho", "eps_place", "bias_correction", "maximum_of", "second_moment"}
)
"""These act on every update, so a few updates show whether they matter. Any other may wait for a threshold."""

_NAMES = {"b1": "beta1", "b2": "beta2", "b3": "beta3", "eps_at": "eps_place", "start": "initial_accumulator"}
_NAMES |= {"v_start": _NAMES["start"], "decay": "weight_decay"}
_EPS_PLACES = {
    "corrected": "outside the root, after bias correction",
    "uncorrected": "outside the root, before bias correction",
    "inside": "inside the root",
    "outside": "outside the root",
    "gradient": "added to the gradient, inside the maximum",
    "history": "added to the past, inside the maximum",
    "divisor": "added to the divisor",
    "square": "added to the squared gradient",
    "floor": "a floor",
}
_IDLE_WITHOUT = {
    **dict.fromkeys(["nesterov", "dampening", "lr_in_buffer", "buffer_dtype"], "momentum"),
    "eps_place": "eps",
    "maximum_of": "amsgrad",
    "nesterov_correction": "nesterov",
    "min_length": "factors",
}
_USUAL = {"bias_correction": "both", "second_moment": "square"}


def settings_of(optimizer: Optimizer) -> Settings:
    """All but the rate."""
    rule, momentum = optimizer.rule, optimizer.base_schedule.momentum
    if momentum is not None:
        rule = rule.with_momentum(float(values_at(momentum, 0)))
    found = _merged(*map(_of_part, (rule, *optimizer.before, optimizer.after)))
    return {"rule": "SGD"} | found


def is_lazy(optimizer: Optimizer) -> bool:
    """Whether it is an Adam that leaves absent rows alone. Nobody gets one without asking for it."""
    return optimizer.sparse.absent == "skip" and settings_of(optimizer)["rule"] == "Adam"


def _merged(*each: Settings) -> Settings:
    """The outermost names the rule. A setting that comes again is numbered."""
    found: Settings = {}
    for settings in each:
        for name, value in settings.items():
            if name != "rule" or name not in found:
                found[next(key for key in _spellings(name) if key not in found)] = value
            elif value != "Adam":
                found[name] += f" of {value}"
    return found


def _spellings(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name} ({i})" for i in range(2, 1000))


def _decay(size: Any, kind: str) -> Settings:
    return {"weight_decay": size, "decay_kind": kind} if size else {}


def _apart(usual: Rule, special: Rule, where: str) -> Settings:
    """The usual rule's settings, and those in which some tensors depart from it."""
    ours, theirs = _of_part(usual), _of_part(special)
    odd = (name for name in ours | theirs if not alike(ours.get(name), theirs.get(name)))
    return ours | {f"{name} for {where}": theirs.get(name, "none") for name in odd}


def _of_part(part: Any) -> Settings:
    # By name, so that comparing two Adams imports no other rule.
    match type(part).__name__:
        case "NoneType":
            return {}
        case "CoupledDecay":
            return _merged(_of_part(part.inner), _decay(part.l2, COUPLED), {"l1": part.l1} if part.l1 else {})
        case "DecoupledDecay":
            return _merged(_of_part(part.inner), _decay(part.decay, DECOUPLED if part.by_rate else UNSCALED))
        case "Lamb" if not part.adapt:
            return _merged(_of_part(part.inner), _decay(part.decay, DECOUPLED))
        case "Lamb":
            return _merged({"rule": "Lamb"}, _of_part(part.inner), _decay(part.decay, "inside the trust ratio"))
        case "ByName":
            return _apart(part.rest, part.matched, f"names with {' or '.join(sorted(part.patterns))}")
        case "ByRank":
            return _apart(part.matrices, part.rest, "all but matrices")
        case "ByMask":
            unmarked = sorted(name for name, marked in part.mask.items() if not marked)
            return _apart(part.marked, part.rest, ", ".join(unmarked)) if unmarked else _of_part(part.marked)
        case "Chain":
            order = ", ".join(type(stage).__name__ for stage in part.stages)
            return _merged(*map(_of_part, part.stages), {"stages": order})
        case "Change":
            return _of_part(part.inner)
        case "Transformed":
            return _of_part(part.transform)
        case "AddDecay":
            return _decay(part.decay, "a stage of the chain")
        case "Times":
            factor = -part.factor if part.by_rate else part.factor
            return {} if factor == 1 else {"gradient_scale": factor}
        case "Scale":
            return {"gradient_scale": part.factor}
        case "ClipValue":
            return {"clip_value": part.high if part.low == -part.high else (part.low, part.high)}
        case "ClipNorm":
            name = "clip_global_norm" if part.over == "all" else "clip_tensor_norm"
            return {name: part.limit} | ({"clip_eps": part.eps} if part.eps else {})
        case "ClipRms":
            return {"clip_rms": part.limit}
        case "MovingAverage" | "Accumulation" as kind:
            prefix = "ema" if kind == "MovingAverage" else "accumulation"
            own = {f"{prefix}_{name}": value for name, value in _in_use(part).items() if name != "keeps"}
            return _merged(*map(_of_part, part.inner_parts()), own)
    own = {_NAMES.get(name, name): value for name, value in _in_use(part).items()}
    own = {name: value for name, value in own.items() if _matters(name, own)}
    if "eps_place" in own:
        own["eps_place"] = _EPS_PLACES.get(own["eps_place"], own["eps_place"])
    named = {} if (rule := type(part).__name__) in ("SGD", "AtRate") else {"rule": rule}
    return _merged(named, own, *map(_of_part, part.inner_parts()))


def _matters(name: str, own: Settings) -> bool:
    if name == "nesterov" and "beta1" in own:
        return True
    return own[name] != _USUAL.get(name) and _IDLE_WITHOUT.get(name, name) in own


def _in_use(part: Any) -> Settings:
    """Its own settings. A zero is left out, as if the setting were absent; but not where None means something else."""
    if not is_dataclass(part):
        return dict(vars(part))
    own = {field.name: getattr(part, field.name) for field in fields(part) if field.compare}
    nullable = {field.name for field in fields(part) if "None" in str(field.type) and field.name != "momentum"}
    return {
        name: value
        for name, value in own.items()
        if not parts_in(value) and (value or (value is not None and name in nullable)) and value != "float64"
    }


def alike(a: Any, b: Any) -> bool:
    """`1 - 0.1` is 0.9."""
    return math.isclose(a, b, rel_tol=1e-14) if is_number(a) and is_number(b) else bool(a == b)


def differing(a: Settings, b: Settings) -> list[str]:
    return [name for name in a | b if not alike(a.get(name), b.get(name))]


def shown(settings: Settings, name: str, other: Settings) -> Any:
    """A setting as a table has it. One that is left out is 0 or False where the other optimizer has such a value."""
    if name in settings:
        return settings[name] if isinstance(settings[name], int | float | str | tuple) else "follows a schedule"
    if name in _USUAL and settings["rule"] == other["rule"] == "Adam":
        return _USUAL[name]
    if isinstance(other[name], bool):
        return False
    is_off = is_number(other[name]) and (settings["rule"] == other["rule"] or name in ("weight_decay", "momentum"))
    return 0.0 if is_off and not name.startswith(("clip", "ema", "accumulation", "gradient")) else None
