"""All warm up as lr * n / warmup, decay from `warmup` to `steps`, and then hold at `end`."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from optlab.specs.notes import NoEffect, note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import (
    Beta,
    Count,
    Fraction,
    NonNegative,
    OptionalRunLength,
    OwnRate,
    Positive,
    Rate,
    RunLength,
    Steps,
)
from optlab.specs.registry import dialect
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import (
    Clamp,
    Constant,
    Cosine,
    Curve,
    Decay,
    Exponential,
    Join,
    Piecewise,
    Polynomial,
    PowerLaw,
    Ramp,
    Repeat,
    Shift,
    at_least,
    warm_up,
)

SHAPES: dict[str, Curve] = {"linear": Polynomial(), "cosine": Cosine(), "sqrt": 1 - PowerLaw(0.5)}


def _known(steps: int | None, why: str) -> int:
    if steps is None:
        raise NoLength(f"{why}, so the run's length is needed. Give it with --steps N, or write steps=N.")
    return steps


def _updates(name: str, length: float, steps: int | None) -> float:
    """A number of updates, or below 1 a share of the run."""
    return np.rint(length * _known(steps, f"{name} is a share of the run")) if 0 < length < 1 else length


def _schedule(lr: float, warmup: float, end: float, steps: int | None, decay: Callable[[float], Curve]) -> Schedule:
    """`decay` is given the number of steps that it spans."""
    warmup = _updates("warmup", warmup, steps)
    span = np.inf if steps is None else steps - warmup
    after = Constant(end) if span <= 0 else decay(span)
    if 0 < span < np.inf and not isinstance(after, Decay):
        after = Join((after, Constant(end)), (span,))
    return Schedule(warm_up(Ramp(0.0, lr, warmup), warmup, after), horizon=steps, warmup=warmup)


@dialect("constant")
def constant(lr: OwnRate, warmup: NonNegative = 0, end: Rate = 0.0, steps: OptionalRunLength = None) -> Schedule:
    """lr, after the warmup."""
    if end:
        note(NoEffect("constant never decays, so end has no effect"))
    warmup = _updates("warmup", warmup, steps)
    return Schedule(warm_up(Ramp(0.0, lr, warmup), warmup, Constant(lr)), horizon=steps, warmup=warmup)


@dialect("linear")
def linear(lr: OwnRate, warmup: NonNegative = 0, end: Rate = 0.0, *, steps: RunLength) -> Schedule:
    """A straight line from lr to end."""
    return polynomial(lr, warmup, end, power=1.0, steps=steps)


@dialect("polynomial")
def polynomial(
    lr: OwnRate, warmup: NonNegative = 0, end: Rate = 0.0, *, steps: RunLength, power: Positive = 2.0
) -> Schedule:
    """end + (lr - end) * (1 - progress)^power."""
    return _schedule(lr, warmup, end, steps, lambda span: Decay(lr, end, span, Polynomial(power)))


@dialect("cosine")
def cosine(lr: OwnRate, warmup: NonNegative = 0, end: Rate = 0.0, *, steps: RunLength) -> Schedule:
    """end + (lr - end) * (1 + cos(pi * progress)) / 2."""
    return _schedule(lr, warmup, end, steps, lambda span: Decay(lr, end, span, Cosine()))


@dialect("exponential")
def exponential(
    lr: OwnRate,
    warmup: NonNegative = 0,
    end: Rate = 0.0,
    steps: OptionalRunLength = None,
    *,
    gamma: Fraction | None = None,
) -> Schedule:
    """lr * gamma^n, down to end. With no gamma it arrives at end on the last step, or at 1% of lr if end is 0."""
    if gamma is not None:
        return _schedule(lr, warmup, end, steps, lambda _: at_least(lr * Exponential(gamma), end))
    steps = _known(steps, "exponential has no gamma")
    if not (end and lr):
        note("exponential has no gamma and no end, so it decays to 1% of lr")
    return _schedule(lr, warmup, end, steps, lambda span: lr * Exponential(end / lr if end and lr else 0.01, span))


@dialect("step")
def step(
    lr: OwnRate,
    warmup: NonNegative = 0,
    end: Rate = 0.0,
    steps: OptionalRunLength = None,
    *,
    gamma: Fraction = 0.1,
    every: Steps | None = None,
    milestones: list[Count] | None = None,
) -> Schedule:
    """Multiplied by gamma every so many updates after the warmup, or at the milestones; by default at each third."""
    if milestones is None:
        if every is None:
            _known(steps, "step has neither every nor milestones")
        return _schedule(
            lr,
            warmup,
            end,
            steps,
            lambda span: at_least(lr * Exponential(gamma, every or np.ceil(span / 3), stairs=True), end),
        )
    if every is not None:
        raise SpecError("step takes every or milestones, not both. Keep one.", argument="every")
    drops = Piecewise(tuple(sorted(milestones)), tuple(lr * gamma**k for k in range(len(milestones) + 1)))
    return _schedule(lr, warmup, end, steps, lambda _: at_least(Shift(drops, -_updates("warmup", warmup, steps)), end))


@dialect("inverse_sqrt")
def inverse_sqrt(lr: OwnRate, warmup: NonNegative = 0, end: Rate = 0.0, steps: OptionalRunLength = None) -> Schedule:
    """lr * sqrt(warmup / n), down to end. With no warmup, lr / sqrt(max(n, 1))."""
    begin = _updates("warmup", warmup, steps)
    scale = np.maximum(begin, 1)
    return _schedule(
        lr, warmup, end, steps, lambda _: at_least(lr * Shift(Clamp(PowerLaw(-0.5, scale), scale), -begin), end)
    )


@dialect("wsd")
def wsd(
    lr: OwnRate,
    warmup: NonNegative = 0,
    end: Rate = 0.0,
    *,
    steps: RunLength,
    decay: Positive = 0.2,
    shape: Literal["linear", "cosine", "sqrt"] = "linear",
) -> Schedule:
    """Warmup, stable, decay (Hu et al. 2024): flat until the last `decay` updates, or that share of the run."""
    length = np.maximum(_updates("decay", decay, steps), 1)

    def flat_then_down(span: float) -> Curve:
        if length > span:
            raise SpecError(
                f"warmup and decay are together longer than the {steps} steps. Shorten one.", argument="decay"
            )
        return warm_up(Constant(lr), span - length, Decay(lr, end, length, SHAPES[shape]))

    return _schedule(lr, warmup, end, steps, flat_then_down)


@dialect("one_cycle")
def one_cycle(
    lr: OwnRate,
    warmup: NonNegative = 0.3,
    end: Rate = 0.0,
    *,
    steps: RunLength,
    momentum: tuple[Beta, Beta] | None = None,
) -> Schedule:
    """Smith & Topin 2018: up over a long warmup, then down a cosine. `momentum=(0.95, 0.85)` goes the other way."""
    rates = cosine(lr, warmup, end, steps=steps)
    if momentum is None:
        return rates
    high, low = momentum
    opposite = high + (low - high) * cosine(1.0, warmup, steps=steps).curve
    return Schedule(rates.curve, opposite, horizon=steps, warmup=rates.warmup)


@dialect("restarts")
def restarts(
    lr: OwnRate,
    warmup: NonNegative = 0,
    end: Rate = 0.0,
    steps: OptionalRunLength = None,
    *,
    period: Steps | None = None,
    cycles: Steps = 4,
    growth: Positive = 1.0,
    gamma: Fraction = 1.0,
) -> Schedule:
    """SGDR (Loshchilov & Hutter 2017): cosines from lr to end, each `growth` times as long and `gamma` times as high.

    With no period, `cycles` of them fill the run.
    """
    if period is None:
        _known(steps, "restarts has no period")

    def repeated(span: float) -> Curve:
        first = period or span / (cycles if growth == 1 else (np.power(growth, cycles) - 1) / (growth - 1))
        if not first > 0:
            raise SpecError("cycles and growth leave the first cycle no length. Lower one.", argument="cycles")
        cosines = Repeat(Decay(lr, end, first, Cosine()), first, growth, gamma, end)
        return Join((cosines, Constant(end)), (first / (1 - growth),)) if growth < 1 else cosines

    return _schedule(lr, warmup, end, steps, repeated)


@dialect("cyclic")
def cyclic(
    lr: OwnRate,
    warmup: NonNegative = 0,
    end: Rate = 0.0,
    steps: OptionalRunLength = None,
    *,
    period: Steps | None = None,
    cycles: Steps = 4,
    gamma: Fraction = 1.0,
) -> Schedule:
    """Smith 2017: triangles from lr down to end and back, each `gamma` times as high. It finishes on a way down."""
    if period is None:
        _known(steps, "cyclic has no period")

    def triangles(span: float) -> Curve:
        half = period / 2 if period else span / (2 * cycles - 1)
        triangle = Join((Ramp(end, lr, half), Ramp(lr, end, half)), (half,))
        return Shift(Repeat(triangle, 2 * half, scale=gamma, floor=end), -half)

    return _schedule(lr, warmup, end, steps, triangles)
