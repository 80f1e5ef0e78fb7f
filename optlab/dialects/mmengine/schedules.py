"""`mmengine.optim.scheduler`. Each edits the current rate between `begin` and `end`, on a clock that starts at `begin`.

Each *LR is also known as *ParamScheduler, with a `param_name`, and most as *Momentum.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Annotated, Any, Literal, TypedDict, Unpack, get_type_hints

import numpy as np

from optlab.dialects.mmengine.lists import INF, Acts, Member, ended, no_epoch_length, together
from optlab.dialects.scheduling import (
    Length,
    Losses,
    Shrink,
    Span,
    StartFactor,
    Strategy,
    following,
    one_cycle,
    raises_past,
)
from optlab.dialects.torch.schedules import at_milestones, for_a_while
from optlab.specs.notes import note
from optlab.specs.parameters import (
    BaseRate,
    Beta,
    Count,
    Fraction,
    FromRequest,
    Ignored,
    NonNegative,
    PerGroup,
    Positive,
    Rate,
    Refused,
    Steps,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Constant, Decay, Polynomial, Ramp
from optlab_schedules.edits import Along, Anneal, Geometric, Overwrite
from optlab_schedules.recursion import Turn
lazy from optlab_schedules.feedback import Plateau

PATH = "mmengine.optim."

type Fresh = Annotated[int, Refused("MMEngine takes it only from a checkpoint")]


class Conversion(TypedDict, total=False):
    """What a config adds to a scheduler's own arguments."""

    convert_to_iter_based: bool | None
    steps_per_epoch: FromRequest[int | None]
    optimizer_settings: FromRequest[Mapping[str, Any] | None]


def _alone(
    build: Callable[[float, float, int], Acts],
    base: float,
    window: tuple[float, float, bool],
    conversion: Conversion,
    **traits: Any,
) -> Schedule:
    member = Member(build, base, *window, convert=bool(conversion.get("convert_to_iter_based")), **traits)
    if member.convert and not member.by_epoch:
        raise SpecError("convert_to_iter_based needs by_epoch=True. Change one.", argument="convert_to_iter_based")
    for name, step in {"begin": member.begin, "end": member.end}.items():
        if step % 1 and not member.convert:
            raise SpecError(f"{name} is {step:g}, but must be whole without convert_to_iter_based.", argument=name)
    return replace(together([member], base, conversion.get("steps_per_epoch"), 1), member=member)


def _momentum_in(settings: Mapping[str, Any]) -> float | None:
    given = [*map(settings.get, ("momentum", "b1", "beta1", "beta_1")), *settings.get("betas", ())]
    return next((value for value in given if value is not None), None)


def _spellings(kind: str, *, momentum: bool = True) -> Callable[[Callable[..., Schedule]], Callable[..., Schedule]]:
    """Register the function as {kind}LR, and its twins under their names."""

    def register(function: Callable[..., Schedule]) -> Callable[..., Schedule]:
        def with_name(param_name: str, **arguments: Any) -> Schedule:
            return function(**arguments) if param_name == "lr" else of_momentum(**arguments)

        def of_momentum(**arguments: Any) -> Schedule:
            member = replace(function(**arguments).member, target="momentum")
            steady = Schedule(Constant(member.base), member=member)
            if (momentum := _momentum_in(arguments.get("optimizer_settings") or {})) is None:
                return replace(steady, notes=("this moves only an optimizer's momentum, and none is known",))
            return replace(steady, momentum=together([member], momentum, arguments.get("steps_per_epoch"), 1).curve)

        signature, hints = inspect.signature(function), get_type_hints(function, include_extras=True)
        first, *rest = signature.parameters.values()
        named = signature.replace(parameters=[first, first.replace(name="param_name"), *rest])
        targets = Literal["lr", "momentum"] if momentum else Literal["lr"]
        vars(with_name)["__signature__"], vars(of_momentum)["__signature__"] = named, signature
        with_name.__annotations__, of_momentum.__annotations__ = hints | {"param_name": targets}, hints
        with_name.__doc__ = f"{kind}LR, for the setting that param_name gives."
        of_momentum.__doc__ = f"{kind}LR, for the optimizer's momentum."
        dialect(f"{PATH}{kind}ParamScheduler")(with_name)
        if momentum:
            dialect(f"{PATH}{kind}Momentum")(of_momentum)
        return dialect(f"{PATH}{kind}LR")(function)

    return register


def _constant(factor: float, base: float, span: float, stretch: int) -> Acts:
    return Acts([Turn(for_a_while(factor, span - 1))])


@_spellings("Constant")
def constant_lr(
    optimizer: BaseRate,
    factor: Fraction = 1 / 3,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """Multiplies the rate by factor at `begin`, and takes that back at `end` - 1, a step sooner than torch's."""
    return _alone(partial(_constant, factor), optimizer, (begin, end, by_epoch), conversion, needs_end=True)


def _linear(start: float, end: float, base: float, span: float, stretch: int) -> Acts:
    turns = [Turn(Along(Ramp(start, end, span - 1), start, last=span - 1))]
    return Acts(turns, warmup=span - 1) if end > start else Acts(turns, horizon=span)


@_spellings("Linear")
def linear_lr(
    optimizer: BaseRate,
    start_factor: StartFactor = 1 / 3,
    end_factor: Fraction = 1.0,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """A factor in a line from start_factor at `begin` to end_factor at `end` - 1, a step sooner than torch's."""
    build = partial(_linear, start_factor, end_factor)
    return _alone(build, optimizer, (begin, end, by_epoch), conversion, needs_end=True)


def _geometric(gamma: float, period: int | None, base: float, span: float, stretch: int) -> Acts:
    return Acts([Turn(Geometric(gamma, period and period * stretch))])


@_spellings("Step")
def step_lr(
    optimizer: BaseRate,
    step_size: Steps,
    gamma: NonNegative = 0.1,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """Multiplied by gamma once in each step_size, counted from `begin`."""
    return _alone(partial(_geometric, gamma, step_size), optimizer, (begin, end, by_epoch), conversion)


@_spellings("Exponential")
def exponential_lr(
    optimizer: BaseRate,
    gamma: NonNegative,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """Multiplied by gamma at every step. convert_to_iter_based keeps gamma, and applies it at every update."""
    return _alone(partial(_geometric, gamma, None), optimizer, (begin, end, by_epoch), conversion)


def _multi_step(milestones: Sequence[float], gamma: float, base: float, span: float, stretch: int) -> Acts:
    return Acts([Turn(at_milestones([step * stretch for step in milestones], gamma))])


@_spellings("MultiStep")
def multi_step_lr(
    optimizer: BaseRate,
    milestones: Sequence[Span],
    gamma: NonNegative = 0.1,
    last_step: Fresh = -1,
    begin: Span = 0,
    end: Length = INF,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """Multiplied by gamma at each milestone. They count from `begin`, not from the start of the run."""
    return _alone(partial(_multi_step, milestones, gamma), optimizer, (begin, end, by_epoch), conversion)


def _poly(floor: float, power: float, base: float, span: float, stretch: int) -> Acts:
    return Acts([Turn(Along(Decay(1.0, 0.0, span - 1, Polynomial(power)), floor=floor, last=span - 1))], span)


@_spellings("Poly")
def poly_lr(
    optimizer: BaseRate,
    eta_min: Rate = 0,
    power: float = 1.0,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """From the current rate as (1 - progress)^power, to eta_min at `end` - 1."""
    return _alone(partial(_poly, eta_min, power), optimizer, (begin, end, by_epoch), conversion, needs_end=True)


def _floor(floor: float | None, ratio: float | None, base: float) -> float:
    if floor is not None and ratio is not None:
        raise SpecError("both eta_min and eta_min_ratio are given. Keep one.", argument="eta_min")
    return base * ratio if ratio is not None else 0.0 if floor is None else floor


def _cosine(
    length: float | None, floor: float | None, ratio: float | None, base: float, span: float, stretch: int
) -> Acts:
    length = span if length is None else length * stretch
    return Acts([Turn(Anneal(length, base=base, floor=_floor(floor, ratio, base)))], length)


@_spellings("CosineAnnealing")
def cosine_annealing_lr(
    optimizer: BaseRate,
    T_max: Length | None = None,
    eta_min: Rate | None = None,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    eta_min_ratio: NonNegative | None = None,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """Half a cosine from the current rate to eta_min, over T_max or from `begin` to `end`. It freezes at `end` - 1."""
    build = partial(_cosine, T_max, eta_min, eta_min_ratio)
    return _alone(build, optimizer, (begin, end, by_epoch), conversion, needs_end=T_max is None)


def _restarts(
    cycles: Sequence[tuple[int, float]],
    floor: float | None,
    ratio: float | None,
    base: float,
    span: float,
    stretch: int,
) -> Acts:
    starts = list(accumulate((int(period) * stretch for period, _ in cycles), initial=0))
    turns = [
        Turn(Anneal(end - start, base=base, floor=_floor(floor, ratio, base)), start, end, start, (0.0, base * weight))
        for start, end, (_, weight) in zip(starts, starts[1:], cycles, strict=False)
    ]
    return Acts(turns, starts[-1])


@_spellings("CosineRestart")
def cosine_restart_lr(
    optimizer: BaseRate,
    periods: Sequence[Steps],
    restart_weights: Sequence[NonNegative] = (1,),
    eta_min: Rate | None = None,
    eta_min_ratio: NonNegative | None = None,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """A half cosine for each period. Each restart overwrites the rate with its weight times the base rate."""
    if eta_min is None and eta_min_ratio is None:
        raise SpecError("CosineRestart has no floor. Give eta_min or eta_min_ratio.")
    if len(periods) != len(restart_weights):
        message = f"there are {len(periods)} periods and {len(restart_weights)} restart_weights. Give one for each."
        raise SpecError(message, argument="restart_weights")
    build = partial(_restarts, tuple(zip(periods, restart_weights, strict=True)), eta_min, eta_min_ratio)
    return _alone(build, optimizer, (begin, end, by_epoch), conversion)


def _one_cycle(
    levels: Sequence[float], share: float, strategy: Strategy, total: int | None, base: float, span: float, stretch: int
) -> Acts:
    steps = int(span) if total is None else total * stretch
    curve = one_cycle(levels, share, steps, strategy, "pct_start")
    curve = raises_past(steps, curve, "MMEngine") if span > steps + 1 else curve
    return Acts([Turn(Overwrite(curve, raises=steps + 1))], steps, np.maximum(share * steps - 1, 0))


@_spellings("OneCycle", momentum=False)
def one_cycle_lr(
    optimizer: BaseRate,
    eta_max: PerGroup[Rate] = 0,
    total_steps: Steps | None = None,
    pct_start: Fraction = 0.3,
    anneal_strategy: Strategy = "cos",
    div_factor: Positive = 25.0,
    final_div_factor: Positive = 1e4,
    three_phase: bool = False,
    begin: Span = 0,
    end: Length = INF,
    last_step: Fresh = -1,
    by_epoch: bool = True,
    verbose: Ignored = False,
    **conversion: Unpack[Conversion],
) -> Schedule:
    """As torch's, over total_steps or from `begin` to `end`, but it leaves the momentum alone."""
    first = eta_max / div_factor
    levels = (first, eta_max, *[first] * three_phase, first / final_div_factor)
    build = partial(_one_cycle, levels, pct_start, anneal_strategy, total_steps)
    return _alone(build, optimizer, (begin, end, by_epoch), conversion, needs_end=total_steps is None, imposes=first)


@_spellings("ReduceOnPlateau", momentum=False)
def reduce_on_plateau_lr(
    optimizer: BaseRate,
    monitor: Ignored = "loss",
    rule: Literal["less", "greater"] = "less",
    factor: Shrink = 0.1,
    patience: Count = 10,
    threshold: NonNegative = 1e-4,
    threshold_rule: Literal["rel", "abs"] = "rel",
    cooldown: Count = 0,
    min_value: PerGroup[Rate] = 0.0,
    eps: NonNegative = 1e-8,
    begin: Count = 0,
    end: Steps = INF,
    last_step: Fresh = -1,
    by_epoch: Literal[True] = True,
    verbose: Ignored = False,
    **losses: Unpack[Losses],
) -> Schedule:
    """As torch's ReduceLROnPlateau, between `begin` and `end`. It has no curve of its own."""
    plateau = Plateau(
        rate=optimizer,
        factor=factor,
        patience=patience,
        threshold=threshold,
        relative=threshold_rule == "rel",
        maximize=rule == "greater",
        cooldown=cooldown,
        floor=min_value,
        least_change=eps,
        begin=max(begin - 1, 0),
        end=np.inf if end == INF else end - 1,
    )
    return following(plateau, losses)


@dialect("mmengine.param_scheduler")
def param_scheduler(
    schedulers: list[Schedule],
    runner: bool = False,
    max_epochs: Steps | None = None,
    max_iters: Steps | None = None,
    momentum: Beta | None = None,
    *,
    steps: FromRequest[int | None] = None,
    steps_per_epoch: FromRequest[int | None] = None,
    stepped: FromRequest[str | None] = None,
    optimizer_settings: FromRequest[Mapping[str, Any]] = frozendict(),
) -> Schedule:
    """A list of schedulers that act in order, each on the rate that the others left.

    With `runner`, as in a config, a missing `end` is the run's. *Momentum members start from `momentum`.
    """
    if len(schedulers) == 1 and "mmengine" in schedulers[0].name and "Plateau" in schedulers[0].name:
        return replace(schedulers[0], unit="epoch" if runner else "step")
    members = _members(schedulers)
    if runner:
        max_iters = max_iters or (max_epochs * steps_per_epoch if max_epochs and steps_per_epoch else steps)
        max_epochs = max_epochs or (-(-max_iters // steps_per_epoch) if max_iters and steps_per_epoch else None)
        members = [ended(member, max_epochs, max_iters) for member in members]

    epoch = 1 if stepped else steps_per_epoch or 1
    by_epoch = [member.by_epoch and not member.convert for member in members]
    unconverted = any(by_epoch) and not (stepped or steps_per_epoch)
    if unconverted and not all(by_epoch):
        if runner:
            raise no_epoch_length("some schedulers count epochs and others updates")
        note("some schedulers count epochs; each update is taken for one. Give their length with --steps-per-epoch")
    rates = together([m for m in members if m.target == "lr"], members[0].base, steps_per_epoch, epoch)
    rates = replace(rates, unit="epoch" if unconverted and runner else "step")
    if not (cycling := [member for member in members if member.target == "momentum"]):
        return rates
    if (momentum := _momentum_in(optimizer_settings) if momentum is None else momentum) is None:
        note("the *Momentum schedulers are left out, as the optimizer's momentum is not known; --set momentum=VALUE")
        return rates
    return replace(rates, momentum=together(cycling, momentum, steps_per_epoch, epoch).curve)


def _members(schedulers: Sequence[Schedule]) -> list[Member]:
    if not schedulers:
        raise SpecError("the list of schedulers is empty. Put at least one in it.", argument="schedulers")
    for schedule in schedulers:
        if not isinstance(schedule.member, Member):
            raise SpecError(
                f"a list of schedulers is MMEngine's, and holds only those of its own that follow the step, "
                f"not {schedule.name}. For torch, write SequentialLR or ChainedScheduler.",
                argument="schedulers",
            )
    members: list[Member] = [schedule.member for schedule in schedulers]
    if len({member.imposes for member in members} - {None}) > 1:
        message = "in MMEngine, the OneCycleLRs of a list would all use the last one's rates. Give them the same."
        raise SpecError(message, argument="schedulers")
    return members
