"""Finds the call whose settings come nearest to an optimizer's. It knows no argument by name: it tries the source's
values in each argument of a signature, and keeps whatever brings the settings closer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin

from optlab.analysis.porting.drafts import PARAMS, RATE, Draft, call
from optlab.analysis.porting.rates import top_rate
from optlab.analysis.porting.settings import DECOUPLED, UNSCALED, Settings, differing, is_lazy, settings_of
from optlab.analysis.porting.targets import Target
from optlab.optimizers import Optimizer
from optlab.rules.accumulation import Accumulation
from optlab.rules.clipping import ClipNorm, ClipRms, ClipValue, Scale
from optlab.rules.decay import CoupledDecay
from optlab.rules.rule import Transform
from optlab.specs import registry
from optlab.specs.checks import Misfit, fit
from optlab.specs.parameters import Parameters, Refused, Role
from optlab.specs.registry import Entry
from optlab.specs.signatures import REQUIRED, Parameter, hints, unwrap
from optlab.specs.swept import is_number
from optlab_schedules import Schedule, SpecError

_ADAMS = ("NAdam", "RAdam", "AdEMAMix")
_INSIDE = "inside the root"
_WEIGHTS = {  # a feature in another convention is nearer than none, and another algorithm is furthest
    **dict.fromkeys(["eps_place", "decay_kind", "lr_in_buffer", "maximum_of", "nesterov_correction"], 0.4),
    **dict.fromkeys(["rule", "second_moment", "lazy", "only sparse"], 3.0),
    "clip_eps": 0.1,
}


def candidates(source: Optimizer, target: Target) -> Iterator[Draft]:
    """The likeliest first. `RATE` stands where the rate goes."""
    if not target.chains:
        yield from _named(source, target)
        return
    if isinstance(rule := source.rule, Accumulation):
        for inner in candidates(replace(source, rule=rule.inner, before=(*source.before, *rule.clips)), target):
            mean = None if rule.averages else False
            yield call("optax.MultiSteps", inner, rule.calls, use_grad_mean=mean).given(accumulator_dtype=rule.dtype)
        return
    first = [link for transform in source.before for link in _links(transform)]
    bare = replace(source, before=())
    ways = [(first, bare)]
    if isinstance(rule, CoupledDecay):
        ways.append(([*first, call("optax.add_decayed_weights", rule.l2)], replace(bare, rule=rule.inner)))
    for spelt in (_named, _chains):
        for links, rest in ways:
            for draft in spelt(rest, target):
                last = draft.arguments if draft.name == "optax.chain" else [draft]
                yield call("optax.chain", *links, *last) if links else draft


def refitted(name: str, source: Optimizer, target: Target) -> Draft:
    return _Fit(_described(source), target).descend(_blank(registry.resolve(name)))[0]


def _links(transform: Transform) -> Iterator[Draft]:
    match transform:
        case ClipValue(_, high):
            yield call("optax.clip", high)
        case ClipNorm(limit, "all"):
            yield call("optax.clip_by_global_norm", limit)
        case ClipRms(limit):
            yield call("optax.clip_by_block_rms", limit)
        case Scale(factor):
            yield call("optax.scale", factor)


def _named(source: Optimizer, target: Target) -> list[Draft]:
    entries = [e for e in registry.entries(target.optimizers) if e.kind == "optimizer" and not e.plugin]
    return _nearest(source, [_blank(entry) for entry in entries], target)


def _chains(source: Optimizer, target: Target) -> list[Draft]:
    """A scaling, momentum before or after the rate, and a decay."""
    wanted, rate = settings_of(source), call("optax.scale_by_learning_rate", RATE)
    decay = [call("optax.add_decayed_weights")] * ("weight_decay" in wanted)
    momentum = [call("optax.trace", decay=wanted["momentum"])] if "momentum" in wanted else []
    scalings = [
        [_blank(e)] for e in registry.entries("optax") if e.short.startswith("scale_by") and "rate" not in e.short
    ]
    orders = [[*momentum, *decay, rate], *[[*decay, rate, *momentum]] * len(momentum)]
    return _nearest(
        source, [call("optax.chain", *first, *rest) for first in [[], *scalings] for rest in orders], target
    )


def _blank(entry: Entry) -> Draft:
    """The call with its defaults."""
    arguments: list[Any] = []
    keywords = {}
    for i, (name, parameter) in enumerate(entry.parameters.items()):
        if parameter.has(Role.OPTIMIZER_RATE):
            keywords[name] = RATE
        elif parameter.mark(Parameters) and not i:
            arguments.append(PARAMS)
        elif parameter.mark(Parameters):
            keywords[name] = PARAMS
    return Draft(entry.name, tuple(arguments), keywords)


def _nearest(source: Optimizer, blanks: list[Draft], target: Target) -> list[Draft]:
    """Each call of the same algorithm, with its arguments fitted."""
    wanted = _described(source)
    usual = [(blank, found) for blank in blanks if (found := _settings(blank))]
    ranked: list[tuple[float, int, int, int, Draft]] = []
    for goal in _goals(wanted, source, {found["rule"] for _, found in usual}):
        for blank, found in (pair for pair in usual if pair[1]["rule"] == goal["rule"]):
            draft, distance = _Fit(goal, target).descend(blank)
            kinds = sum(not is_number(goal.get(name, found.get(name))) for name in differing(goal, found))
            ranked.append((distance, kinds, len(draft.keywords), len(ranked), draft))
    return [draft for distance, *_, draft in sorted(ranked) if distance <= min(ranked)[0] + 0.5]


def _goals(wanted: Settings, source: Optimizer, rules: set[str]) -> Iterator[Settings]:
    """The settings; and others that do the same, or nearly, in a framework that lacks the convention."""
    if wanted.get("decay_kind") == UNSCALED:
        peak = top_rate(source.schedule) or 1.0
        wanted = wanted | {"decay_kind": DECOUPLED, "weight_decay": wanted["weight_decay"] / peak}
    yield wanted
    if wanted["rule"] in _ADAMS and wanted["rule"] not in rules:
        yield wanted | {"rule": "Adam"} | ({"nesterov": True} if wanted["rule"] == "NAdam" else {})
    if wanted["rule"] == "Adam" and "nesterov" in wanted:
        yield {name: value for name, value in wanted.items() if "nesterov" not in name} | {"rule": "NAdam"}
    if wanted["rule"] in ("RMSprop", "Adagrad") and "eps" in wanted:
        inside = wanted["eps_place"] == _INSIDE
        yield wanted | {
            "eps": wanted["eps"] ** (0.5 if inside else 2),
            "eps_place": "outside the root" if inside else _INSIDE,
        }


def _described(optimizer: Optimizer) -> Settings:
    sparse = {"lazy": is_lazy(optimizer), "only sparse": optimizer.sparse.required}
    return settings_of(optimizer) | {name: True for name, holds in sparse.items() if holds}


def _settings(draft: Draft) -> Settings | None:
    with suppress(SpecError):
        return _described(draft.built())
    return None


class _Fit:
    def __init__(self, goal: Settings, target: Target) -> None:
        self.goal, self.target = goal, target
        numbers = [value for value in goal.values() if is_number(value)]
        negated = [-number for number in numbers if number < 0]
        patterns = [name.partition(" for names with ")[2].split(" or ") for name in goal if " for names with " in name]
        words = [value for value in goal.values() if isinstance(value, str) and "float" in value]
        self.pool = list(dict.fromkeys([*numbers, *negated, *words, 0.0])) + patterns

    def distance(self, draft: Draft) -> float:
        if (found := _settings(draft)) is None:
            return float("inf")
        return sum(_WEIGHTS.get(name, 1) for name in differing(self.goal, found))

    def descend(self, draft: Draft) -> tuple[Draft, float]:
        best, before = self.distance(draft), float("inf")
        while 0 < best < before:
            before = best
            for path in list(self._paths(draft)):
                for other in list(self._moves(draft, path)) if best else ():
                    if (distance := self.distance(other)) < best:
                        draft, best = other, distance
        return _in_order(draft), best

    def _paths(self, draft: Draft) -> Iterator[tuple[Any, ...]]:
        """Each argument that could be changed, those of inner calls included."""
        for name, parameter in registry.resolve(draft.name).parameters.items():
            fixed = parameter.mark(Parameters) or parameter.mark(Refused) or name.startswith("*")
            no_setting = parameter.has(Role.IGNORED) or parameter.has(Role.OPTIMIZER_RATE)
            if not (fixed or no_setting or name in self.target.withheld):
                yield (name,)
        for at, inner in [*enumerate(draft.arguments), *draft.keywords.items()]:
            yield from ((at, *path) for path in self._paths(inner)) if isinstance(inner, Draft) else ()

    def _moves(self, draft: Draft, path: tuple[Any, ...]) -> Iterator[Draft]:
        at, *rest = path
        if isinstance(at, int):
            for inner in self._moves(draft.arguments[at], tuple(rest)):
                yield replace(draft, arguments=(*draft.arguments[:at], inner, *draft.arguments[at + 1 :]))
        elif rest:
            held = draft.keywords[at]
            if isinstance(held, Draft) and rest[0] in registry.resolve(held.name).parameters:
                yield from (draft.given(**{at: inner}) for inner in self._moves(held, tuple(rest)))
        else:
            parameter = registry.resolve(draft.name).parameters[at]
            now = draft.keywords.get(at, parameter.default)
            yield from (draft.given(**{at: value}) for value in self._values(parameter, now) if value != now)

    def _values(self, parameter: Parameter, now: Any) -> Iterator[Any]:
        if isinstance(now, tuple):
            tried: list[Any] = [(*now[:i], value, *now[i + 1 :]) for i in range(len(now)) for value in self.pool]
        else:
            tried = [None, *self.pool]
        calls: list[Draft] = []
        for kind in _choices(parameter.type):
            if kind is bool:
                yield from (True, False)
                return
            tried += get_args(kind) if get_origin(kind) is Literal else ()
            for entry in _parts(self.target.optimizers, kind):
                name, first = next(iter(entry.parameters.items()))
                calls += [call(entry.name, **{name: value}) for value in self._values(first, None) if value]
        for value in tried:
            with suppress(Misfit):
                fitted = fit(value, parameter.type, parameter.marks)
                yield value if isinstance(value, list) else fitted
        yield from calls


def _choices(annotation: Any) -> Iterator[Any]:
    kind, _ = unwrap(annotation)
    if get_origin(kind) is Union:
        for choice in get_args(kind):
            yield from _choices(choice)
    else:
        yield kind


@cache
def _parts(framework: str, kind: Any) -> list[Entry]:
    """The calls that give such an argument: a clip, a regularizer, an average."""
    if not isinstance(kind, type) or kind in (int, float, Schedule):
        return []
    return [e for e in registry.entries(framework) if e.kind == "part" and hints(e.function)["return"] is kind]


def _in_order(draft: Draft) -> Draft:
    """As the signature has them, without those that have come back to their default."""
    known = registry.resolve(draft.name).parameters
    kept = [
        n for n, p in known.items() if n in draft.keywords and (p.default is REQUIRED or draft.keywords[n] != p.default)
    ]
    arguments = tuple(_in_order(item) if isinstance(item, Draft) else item for item in draft.arguments)
    return Draft(draft.name, arguments, {name: draft.keywords[name] for name in kept})
