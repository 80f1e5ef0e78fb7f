"""Binds a call to its dialect's signature: settles each argument's value, checks it, and builds the result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from optlab.specs import registry
from optlab.specs.arguments import invoke, is_groups, match_arguments, rate_in
from optlab.specs.calls import Argument, Call, Kind, Unknown, leaves
from optlab.specs.checks import Misfit, fit, misfit
from optlab.specs.notes import NoRate, note
from optlab.specs.overrides import Gaps, NoLength
from optlab.specs.parameters import FloatOnly, Parameters, Rate, Refused, Role
from optlab.specs.registry import Entry
from optlab.specs.request import Request
from optlab.specs.signatures import REQUIRED, Parameter
from optlab.specs.swept import is_number
from optlab_schedules import Schedule
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Formula
lazy from optlab.groups import grouped

_STAND_INS = (Role.IGNORED, Role.BASE_RATE, Role.UNUSED_OPTIMIZER)
_NOT_SETTINGS = (Role.BASE_RATE, Role.UNUSED_OPTIMIZER, Role.REQUEST)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Give errors a place, if they have none."""
    try:
        yield
    except SpecError as error:
        error.place = error.place or ("" if isinstance(error, Gaps) else place)
        raise


def gap(unknown: Unknown, label: str, place: str) -> list[str]:
    where = f"{place}: " if place else ""
    gaps = [f"{where}{label}: {unknown.reason}"] if unknown.reason else []
    for name in unknown.names:
        option = {"lr": "--lr", "steps": "--steps", "steps_per_epoch": "--steps-per-epoch"}.get(name)
        fix = f"{option} VALUE" if option else f"--set '{name}=VALUE'" if "(" in name else f"--set {name}=VALUE"
        gaps.append(f"{where}{label} needs {name}, which has no value. Give it with {fix}.")
    return gaps


@dataclass
class Binder:
    """Binds one spec, for one parameter group, and remembers what became of the rates on the way."""

    request: Request
    rate_may_be_missing: bool = False
    """A schedule is coming that may bring the optimizer's rate."""
    group: int = 0
    groups: int = 1
    rate_is: str = "default"
    """Of an optimizer: "written", "default" or "missing"; empty where it was built before."""
    took_rate: bool = False
    """The schedule used the optimizer's rate, or `--lr`."""
    overrules_rate: bool = False
    """The framework defines that this schedule's own rate wins."""
    rates_seen: list[Any] = field(default_factory=list)
    framework: str | None = None
    """That of the first call bound, which is the outermost."""

    def bind(self, call: Call, kind: Kind | None = None, *, outermost: bool = False) -> Any:
        with located(call.place):
            entry = self._entry(call.name, kind)
            given = match_arguments(call, entry)
            if outermost:
                given |= self._overridden(entry, given)
            value = self.build(call, entry, given)
            for name, parameter in entry.parameters.items():
                if (marker := parameter.mark(Parameters)) and name in given and is_groups(given[name].value):
                    return grouped(self, call, entry, given, name, marker, value)
            return value

    def _entry(self, name: str, kind: Kind | None) -> Entry:
        """Inside a framework's call, a name that several share is that framework's."""
        if self.framework is None:
            entry = registry.resolve(name, kind)
            self.framework = entry.framework
            return entry
        at_home = [entry for entry in registry.find(name, kind) if entry.framework == self.framework]
        return at_home[0] if at_home else registry.resolve(name, kind)

    def _overridden(self, entry: Entry, given: dict[str, Argument]) -> dict[str, Argument]:
        overrides, found = self.request.overrides, {}
        for name, parameter in entry.parameters.items():
            is_keyword = name != "lr" and not parameter.has(*_NOT_SETTINGS)
            key = overrides.key(name, self.request.kind) if is_keyword else None
            if key and not (name in given and name in given[name].uses):
                found[name] = Argument(overrides.take(key), uses=frozenset({name}))
                if parameter.has(Role.OPTIMIZER_RATE) and self.request.lr is not None:
                    raise SpecError(f"both lr and {name} are set. Keep one.")
        return found

    def build(self, call: Call, entry: Entry, given: Mapping[str, Argument]) -> Any:
        values, gaps = {}, []
        extra = {name: replace(entry.parameters["**"], name=name) for name in given if name not in entry.parameters}
        parameters = entry.parameters | extra
        for name, parameter in parameters.items():
            try:
                if name != "**":
                    values[name] = self._value(call, parameter, given.get(name))
            except Gaps as error:
                gaps.append(error)
        if gaps:
            raise gaps[0] if len(gaps) == 1 else Gaps(text for error in gaps for text in error.gaps)
        try:
            with np.errstate(all="ignore"):
                built = invoke(entry, values)
        except SpecError as error:
            if (argument := given.get(error.argument)) and not error.place:
                error.place = argument.place
            raise
        except ArithmeticError as error:
            raise SpecError(f"{entry.name} cannot be worked out ({error}). Give it less extreme arguments.") from error
        if not hasattr(built, "settings"):
            return built
        settings = {
            name.lstrip("*"): value
            for name, value in values.items()
            if not (parameters[name].mark(Parameters) or parameters[name].has(*_STAND_INS, Role.REQUEST))
        }
        return replace(built, name=entry.name, settings=settings)

    def _value(self, call: Call, parameter: Parameter, argument: Argument | None) -> Any:
        name = parameter.name
        if parameter.has(Role.REQUEST):
            self.request.consulted.add(name)
            return getattr(self.request, name)
        if parameter.has(Role.BASE_RATE):
            return self._base_rate(argument)
        if parameter.mark(Parameters) or parameter.has(*_STAND_INS):
            self.overrules_rate |= parameter.has(Role.UNUSED_OPTIMIZER)
            if argument and is_number(argument.value) and not parameter.has(Role.IGNORED):
                raise SpecError(
                    f"{name} is {argument.value}, but the {name} go there. Write {name} first, or name the arguments."
                )
            return None if parameter.default is REQUIRED else parameter.default
        if parameter.has(Role.OPTIMIZER_RATE):
            argument = self._optimizer_rate(parameter, argument)
        elif parameter.has(Role.OWN_RATE):
            argument = self._own_rate(argument)
        elif parameter.has(Role.RUN_LENGTH) and argument is None and self.request.steps is not None:
            argument = Argument(self.request.steps)
        elif (
            name == "steps_per_epoch" and argument and isinstance(argument.value, Unknown) and self.request.binds(name)
        ):
            argument = replace(argument, value=self.request.lookup(name))  # for `len(loader)`
        if argument is not None:
            with located(argument.place):
                return self._checked(parameter, argument)
        if parameter.default is not REQUIRED:
            return parameter.default
        where, key = f"{call.place}: " if call.place else "", f"{call.label}.{name}".lstrip(".")
        if parameter.has(Role.RUN_LENGTH):
            raise NoLength(f"{where}{call.name} needs the run's length. Give it with --steps N, or write {name}=N.")
        raise Gaps(f"{where}{call.name} needs {key}. Write it, or give it with --set {key}=VALUE.")

    def _checked(self, parameter: Parameter, argument: Argument) -> Any:
        label, value = argument.label or parameter.name.lstrip("*"), argument.value
        if refused := parameter.mark(Refused):
            if value == parameter.default:
                return value
            raise SpecError(f"{label} is not supported: {refused.reason}. Leave it out.")
        if parameter.has(Role.PER_GROUP) and isinstance(value, list | tuple):
            value = self.for_group(value, label)
        value = self.resolved(value, label, argument.place)
        kind = tuple[parameter.type, ...] if parameter.name.startswith("*") else parameter.type  # type: ignore[name-defined]
        try:
            fitted = fit(value, kind, parameter.marks)
        except Misfit:
            usual = f" The default is {parameter.default}." if parameter.default not in (REQUIRED, None) else ""
            raise SpecError(misfit(label, value, kind, parameter.marks) + usual, argument=parameter.name) from None
        if type(value) is int and (strict := parameter.mark(FloatOnly)):
            note(f"{strict.framework} refuses a whole number as {label}; write {value}.0 there")
        if parameter.has(Role.RATE):
            self.rates_seen.append(fitted)
        return fitted

    def for_group[T](self, values: list[T] | tuple[T, ...], label: str) -> T:
        if not values or self.groups not in (1, len(values)):
            raise SpecError(
                f"{label} has {len(values)} values for {self.groups} parameter group(s). Give one for each."
            )
        self.groups = len(values)
        return values[self.group]

    def resolved(self, value: Any, label: str, place: str) -> Any:
        """The value with the calls in it bound, or else every gap in it."""
        if isinstance(value, Call):
            return self.bind(value)
        gaps: list[str] = []
        result = self._with_calls_bound(value, gaps, label, place)
        if gaps:
            raise Gaps(gaps)
        return result

    def _with_calls_bound(self, value: Any, gaps: list[str], label: str, place: str) -> Any:
        bound = partial(self._with_calls_bound, gaps=gaps, label=label, place=place)
        match value:
            case list() | tuple():
                return type(value)(map(bound, value))
            case Mapping():
                return {bound(key): bound(item) for key, item in value.items()}
            case Unknown():
                gaps += gap(value, label, place)
            case Call():
                try:
                    return self.bind(value)
                except Gaps as error:
                    gaps += error.gaps
        return value

    # Which rate applies.

    def _replaces(self, argument: Argument | None) -> bool:
        """Whether `--lr` takes this argument's place. It does not where it has already gone into it."""
        return self.request.lr is not None and not (argument and "lr" in argument.uses)

    def _optimizer_rate(self, parameter: Parameter, argument: Argument | None) -> Argument | None:
        value = argument.value if argument else None
        if isinstance(value, Call | Formula | Schedule):
            self.rate_is = "written"
            return argument
        if self._replaces(argument):
            self.took_rate, self.rate_is = True, "written"
            return Argument(self.request.lr, label="lr")
        value = value if argument else parameter.default
        absent = value is None or value is REQUIRED or (isinstance(value, Unknown) and not value.reason)
        if absent and self.rate_may_be_missing:
            self.rate_is = "missing"
            return Argument(1.0)
        self.rate_is = "written" if argument else "default"
        return argument

    def _own_rate(self, argument: Argument | None) -> Argument:
        if argument is None:
            return Argument(self._base_rate(None))
        if self._replaces(argument):
            self.took_rate = True
            return Argument(self.request.lr, label="lr")
        return argument

    def _base_rate(self, argument: Argument | None) -> Any:
        self.took_rate, outer = True, self.request.optimizer_rate
        rates, written = self._rates_of(argument.value) if argument else ([], False)
        if rates and (written or outer is None):
            self.rate_is = "written" if written else self.rate_is
            rate = self.for_group(rates, "the optimizer") if len(rates) > 1 else rates[0]
            if outer is not None and rate != outer and self.request.optimizer_rate_is == "written":
                raise SpecError(f"the optimizer has lr={outer}, but the schedule's optimizer has lr={rate}. Keep one.")
            return rate
        if outer is not None or self.request.lr is not None:
            return self.request.lr if outer is None else outer
        if self.request.optimizer_rate_is == "missing":
            raise Gaps("neither the optimizer nor the schedule has a learning rate. Give it with --lr VALUE.")
        note(NoRate("no rate is given, so this is the multiplier (a rate of 1); give the rate with --lr"))
        return 1.0

    def _rates_of(self, optimizer: Any) -> tuple[list[Any], bool]:
        """Each group's rate, from an optimizer's call whose other arguments need not be known; and if it is written."""
        if not isinstance(optimizer, Call):
            return [], False
        rate, default = rate_in(optimizer)
        if self._replaces(rate):
            rate = Argument(self.request.lr)
        shared = rate.value if rate else default
        params = optimizer.arguments[0] if optimizer.arguments else optimizer.keywords.get("params")
        groups = params.value if params and is_groups(params.value) else [{}]
        rates = [group.get("lr", shared) for group in groups]
        if any("lr" in group for group in groups) and is_number(shared):
            self.request = replace(self.request, default_rate=shared)
        if any(value is None for value in rates):
            return [], False
        as_rate = Parameter("lr", tuple[Rate, ...] if len(rates) > 1 else Rate, (), REQUIRED, positional=False)
        with located(rate.place if rate else optimizer.place):
            source = replace(rate or Argument(None, optimizer.place), value=rates if len(rates) > 1 else rates[0])
            fitted = self._checked(as_rate, source)
        return list(leaves(fitted)), bool(rate) or any("lr" in group for group in groups)
