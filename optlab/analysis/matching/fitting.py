"""Fits a family's numbers to a log, and rounds them to those that a person would have typed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import leastsq

from optlab.analysis.matching.families import COUNTS, NUMBERS, Family, Values
from optlab.analysis.matching.tolerance import EXACT, TOLERANCE, allowed, gaps, misfit, shortenings
from optlab.logs import Log
from optlab_schedules.curves import Array

ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Fit:
    family: Family
    log: Log
    values: Values
    offset: int = 0

    def __post_init__(self) -> None:
        vars(self)["values"] = {name: self.values[name] for name in self.family.formula.parameters[2:]}

    def rates(self, values: Values | None = None) -> Array:
        steps, cycle = self.log.steps, self.family.cycle
        with np.errstate(all="ignore"):
            numbers = (values or self.values).values()
            return (
                self.family.formula(np.maximum(steps + self.offset, 0), cycle(steps) if cycle else 0, *numbers)
                + 0 * steps
            )

    @property
    def misfit(self) -> float:
        """Infinite for numbers that nobody would have written, however well they fit."""
        phases = [0, *(self.values[name] for name in ("warmup", "hold", "turn", "steps") if name in self.values)]
        is_sound = phases == sorted(phases) and self.values.get("end", 0) > -TOLERANCE * self.log.peak
        return misfit(self.log, self.rates()) if is_sound else np.inf

    @property
    def error(self) -> float:
        """The largest gap, rounding included, as a share of the peak."""
        return float(gaps(self.log, self.rates()).max() / self.log.peak)

    @property
    def cost(self) -> float:
        return float(np.square(self._residuals(self.rates(), 0)).sum())

    def _residuals(self, rates: Array, slack: float) -> Array:
        """With `slack`, that share of the log's rounding costs next to nothing."""
        rounding = self.log.rounding.error
        with np.errstate(all="ignore"):
            gap = rates - self.log.rates
            gap = gap - (1 - 1e-4) * np.clip(gap, -slack * rounding, slack * rounding)
            return np.fmax(np.fmin(gap / (allowed(self.log) + rounding), 1e9), -1e9)

    def solved(self, fixed: Collection[str] = ()) -> Fit:
        """By least squares; and then, if it is near, into the bounds that the log's rounding leaves."""
        fit = self._least_squares(fixed, 0)
        if fit.values.get("end", 0) < 0:
            fixed = [*fixed, "end"]
            fit = replace(fit, values={**fit.values, "end": 0.0})._least_squares(fixed, 0)
        within_reach = EXACT < fit.misfit < np.inf and fit.cost < 2 * len(self.log) and self.log.rounding.words
        return min(fit, fit._least_squares(fixed, 0.98), key=lambda f: f.misfit) if within_reach else fit

    def _least_squares(self, fixed: Collection[str], slack: float) -> Fit:
        free = [name for name in self.values if name not in fixed]
        if not free:
            return self
        units = np.array([self._unit(name) for name in free])
        origin = np.array([self.values[name] for name in free])

        def values(x: Array) -> Values:
            return {**self.values, **dict(zip(free, (origin + (x - 1) * units).T[..., None], strict=True))}

        def residuals(x: Array) -> Array:
            """With a faint pull to the start, which settles the numbers that the log says nothing about."""
            gaps = self._residuals(self.rates(values(x)), slack)
            return np.concat([np.broadcast_to(gaps, (*x.shape[:-1], len(self.log))), 1e-9 * (x - 1)], axis=-1)

        def jacobian(x: Array) -> Array:
            both = residuals(x + np.eye(len(x) + 1, len(x), -1) * 1e-8)
            return (both[1:] - both[0]).T / 1e-8

        with np.errstate(all="ignore"):
            best = leastsq(
                residuals,
                np.ones(len(free)),
                Dfun=jacobian,
                full_output=True,
                maxfev=ITERATIONS,
                xtol=1e-12,
                ftol=1e-6,
                factor=0.3,
                diag=np.ones(len(free)),
            )[0]
        return replace(
            self, values={**self.values, **dict(zip(free, map(float, origin + (best - 1) * units), strict=True))}
        )

    def _unit(self, name: str) -> float:
        """A change that matters about as much as any other number's."""
        if name == "gamma" and not self.family.cycle:
            return max(abs(1 - self.values[name]), 1e-9)
        return max(abs(self.values[name]), 1) if name not in ("start", "end", "lr", "top") else self.log.peak

    def rounded(self) -> Fit:
        """One number at a time, as far as the others can make up for it."""
        fit, fixed = self, list[str]()
        is_exact = self.error < 1e-9 and self.log.rounding.words != "float32"  # then the log only looks rounded
        budget = max(EXACT, self.misfit, min(2 * self.misfit, 0.9))

        def first_to_fit(name: str, choices: Iterator[float], budget: float, exactly: bool) -> Fit | None:
            tried = (replace(fit, values={**fit.values, name: value}).solved([*fixed, name]) for value in choices)
            return next((t for t in tried if t.misfit <= budget and not (exactly and t.error > 1e-9)), None)

        for name, idle in {"start": 0.0, "end": 0.0, "gamma": 1.0}.items():
            if name in fit.values and (simpler := first_to_fit(name, iter([idle]), budget, is_exact)):
                fit, fixed = simpler, [*fixed, name]
        for name in [name for name in NUMBERS if name in fit.values and name not in fixed]:
            value = fit.values[name]
            stated = [self.log.length] if name == "steps" and self.log.length else []
            choices = [*stated, *(x for x in shortenings(value) if name != "steps" or x % 1 == 0)]
            better = first_to_fit(name, iter(choices), budget, is_exact)
            if name in COUNTS and not is_exact and (not better or better.values[name] % 1):
                better = first_to_fit(name, iter([float(round(value))]), 0.9, False) or better
                budget = max(budget, better.misfit if better else 0)
            fit, fixed = better or fit, [*fixed, name]
        return fit
