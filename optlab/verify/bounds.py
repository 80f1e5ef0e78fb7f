"""What rounding allows a right kernel to give, element by element."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.rounding import Arithmetic, Rounded
from optlab.engine.update import Tensor
from optlab.verify.cases import Case, Track, Values, optimizers_of, with_optimizers
from optlab.verify.intervals import Interval, IntervalArithmetic, NoBounds, packed, rounded, rounding_in, summing_error
from optlab.verify.probes import with_numbers
from optlab.verify.replay import FLOAT32, FLOAT64, Exactly, replay, watching
from optlab.verify.sums import unwrapped
from optlab_schedules.curves import Constant
from optlab_schedules.schedule import values_at

_JITTERED_RUNS = 4
_JITTER_MARGIN = 8
_STRETCH = 8  # roundings


@dataclass(frozen=True)
class Narrowed:
    """A slot that a kernel keeps in a coarser type than it should. No name means every slot."""

    slot: str | None
    dtype: np.dtype[Any]
    before_use: bool


@dataclass(frozen=True)
class Reading(Exactly):
    """One way in which a right kernel treats the settings. Replaying in it gives intervals.

    In half precision these are too far apart for one interval to hold them and still tell anything: 0.999 is 1.
    """

    settings: np.dtype[Any] | None = None
    """Settings are rounded to this before anything is made of them, such as 1 - b2."""
    powers: np.dtype[Any] | None = None
    coarse: bool = False
    """Settings are combined in float32, even for float64 arrays."""
    narrowed: Narrowed | None = None
    finite: bool = False

    def arithmetic(self, track: Track, rate: float = 1.0) -> IntervalArithmetic:
        compute = track.types.compute
        settings = FLOAT64 if compute == FLOAT64 and not self.coarse else FLOAT32
        return IntervalArithmetic(compute, settings, self.powers, rate, self.finite)

    def prepared(self, tensor: Tensor, track: Track, n: int) -> Tensor:
        lr = tensor.step.lr
        arithmetic = self.arithmetic(track, float(lr))
        # A framework may work its schedule out in float32, where the tail of a decay cancels against the peak.
        curve = track.optimizer.schedule.curve
        peak = 0.0 if isinstance(curve, Constant) else np.nanmax(np.abs(values_at(curve, np.linspace(0, n, 17))))
        slack = rounding_in(arithmetic.settings).relative * (2 * peak + abs(lr) * (1 + min(n, 1000) * bool(peak)))
        rate = arithmetic.setting(lr - slack, lr + slack) if lr else arithmetic.setting(lr, slack)
        step = replace(tensor.step, t=arithmetic.setting(tensor.step.t), lr=rate)
        g = tensor.g
        if isinstance(g, SparseGrad):
            repeats = int(np.unique_counts(g.indices).counts.max(initial=1)) - 1
            ends = _ends(self.held(g.values, track))
            g = replace(g, values=packed(*rounding_in(track.dtype).widened(*ends, summing_error(2 * repeats))))
        elif g is not None:
            g = self.held(g, track)
        return watching(replace(tensor, step=step, g=g), arithmetic, lambda *store: self._store(track, *store))

    def _store(self, track: Track, slot: str, old: Any, new: Any) -> None:
        old, new, types = unwrapped(old), unwrapped(new), track.types
        if not isinstance(new, Interval) or new.is_setting:
            return
        # A kernel may form it as old + (new - old), and may go on with it as it was stored.
        slack = 3 * rounding_in(types.compute).relative * np.fmax(np.abs(old.high) - np.abs(new.high), 0.0)
        new.low, new.high = new.low - slack, new.high + slack
        if types.state != types.compute:
            new.low, new.high = _with_rounded(new.low, new.high, types.state)
        if self._narrows(track, slot) and self.narrowed and self.narrowed.before_use:
            new.low, new.high = rounded(new.low, self.narrowed.dtype), rounded(new.high, self.narrowed.dtype)

    def _narrows(self, track: Track, slot: str) -> bool:
        return self.narrowed is not None and self.narrowed.slot in (None, track.optimizer.stored_as(slot)[0])

    def held(self, array: Array, track: Track) -> Array:
        compute = track.types.compute
        widest = max(track.dtype.itemsize, track.types.state.itemsize, 4 * (not array.ndim))
        if compute.itemsize < widest:
            return packed(*_with_rounded(*_ends(array), compute))
        return packed(*_ends(array)) if track.is_sparse else array

    def stored(self, array: Array, dtype: np.dtype[Any], slot: str) -> Array:
        low, high = _ends(array)
        if slot and self.narrowed and self.narrowed.slot in (None, slot) and array.ndim:
            return packed(rounded(low, self.narrowed.dtype), rounded(high, self.narrowed.dtype))
        return packed(*_with_rounded(low, high, dtype))

    def summed(self, bounds: Array) -> Array:
        return bounds


def _ends(array: Array) -> tuple[Array, Array]:
    return (array.real, array.imag) if np.iscomplexobj(array) else (array.astype(FLOAT64), array.astype(FLOAT64))


def _with_rounded(low: Array, high: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    return np.minimum(low, rounded(low, dtype)), np.maximum(high, rounded(high, dtype))


def readings(case: Case) -> list[Reading]:
    """The plainest first."""
    compute = min((track.types.compute for track in case.tracks), key=lambda dtype: dtype.itemsize)
    rounds = any(optimizer.precision.rounds_settings for optimizer in optimizers_of(case))
    found = [Reading()]
    if compute == FLOAT32 or (compute == FLOAT64 and rounds):
        found += [Reading(coarse=True)] * (compute == FLOAT64) + [Reading(FLOAT32, coarse=True)]
    elif rounds:
        found += [Reading(powers=compute), Reading(compute), Reading(compute, compute)]
    return found


@dataclass(frozen=True)
class Allowed:
    low: Array
    high: Array
    may_fail: Array
    """Where these types may overflow or divide by zero, or the exact result is NaN."""

    def holds(self, values: Array, slack: Array = 0.0) -> Array:
        within = (self.low - slack <= values) & (values <= self.high + slack)
        return within | (self.may_fail & ~np.isfinite(values))

    def including(self, values: Array) -> Allowed:
        return Allowed(np.fmin(self.low, values), np.fmax(self.high, values), self.may_fail | np.isnan(values))

    @property
    def unbounded(self) -> Array:
        return (self.low == -np.inf) & (self.high == np.inf)


def allowed(case: Case, reading: Reading) -> list[dict[str, Allowed]]:
    """For each tensor, the bounds on whatever is expected of it."""
    if (dtype := reading.settings) is not None:  # as NumPy's numbers, since a beta may round to 1 and be divided by
        case = with_optimizers(case, lambda each: with_numbers(each, lambda _, x: np.float64(rounded(x, dtype))))
    try:
        bounds = _expected_of(case, replay(case, reading))
    except NoBounds:
        bounds, reading = _jittered(case), replace(reading, finite=True)
    if all(np.isfinite(array).all() for values in bounds for array in values.values()):
        return [{k: Allowed(a.real, a.imag, np.False_) for k, a in values.items()} for values in bounds]
    finite = bounds if reading.finite else _expected_of(case, replay(case, replace(reading, finite=True)))
    return [
        {key: _with_failures(usual[key], narrower[key], exact[key].astype(FLOAT64)) for key in usual}
        for usual, narrower, exact in zip(bounds, finite, replay(case), strict=True)
    ]


def _expected_of(case: Case, results: list[Values]) -> list[Values]:
    return [
        {key: a if np.iscomplexobj(a) else packed(a, a) for key, a in values.items() if key in track.expected}
        for track, values in zip(case.tracks, results, strict=True)
    ]


def _with_failures(usual: Array, finite: Array, exact: Array) -> Allowed:
    sound, is_number = np.isfinite(usual), np.isfinite(exact)
    bounds = np.where(sound, usual, np.where(np.isfinite(finite), finite, complex(-np.inf, np.inf)))
    low, high = np.where(is_number, bounds.real, exact), np.where(is_number, bounds.imag, exact)
    return Allowed(low, high, np.where(is_number, ~sound, np.isnan(exact)))


@dataclass(frozen=True)
class _Noisy(Arithmetic):
    noise: Callable[[Array, np.dtype[Any]], Array] = lambda array, dtype: array
    coarse: np.dtype[Any] = FLOAT64

    def enter(self, array: Array) -> Array:
        plain = np.asarray(self.leave(array)).astype(FLOAT64)
        if isinstance(array, Rounded) and array.arithmetic is not self:  # a stretch of the rule in another type
            plain = plain + _STRETCH * np.sqrt(np.mean(plain**2)) * self.noise(plain, array.arithmetic.dtype)
        return Rounded(plain, self)

    def round(self, array: Array) -> Array:
        return array * (1 + self.noise(array, self.coarse)) if np.ndim(array) else array


class _Jittered(Exactly):
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def _noise(self, array: Array, dtype: np.dtype[Any]) -> Array:
        return rounding_in(dtype).relative * self.random.uniform(-1, 1, np.shape(array))

    def prepared(self, tensor: Tensor, track: Track, n: int) -> Tensor:
        return replace(tensor, working=_Noisy(FLOAT64, noise=self._noise, coarse=track.types.compute))

    def stored(self, array: Array, dtype: np.dtype[Any], slot: str) -> Array:
        return array * (1 + self._noise(array, dtype))


def _jittered(case: Case) -> list[Values]:
    """Intervals grow far faster than errors do through matrix products. So the errors are drawn, and measured."""
    exact, *runs = replay(case), *(replay(case, _Jittered(seed)) for seed in range(_JITTERED_RUNS))
    bounds: list[Values] = [{} for _ in case.tracks]
    for i, track in enumerate(case.tracks):
        for key in track.expected.keys() & exact[i].keys():
            middle = exact[i][key].astype(FLOAT64)
            errors = np.abs([run[i][key].astype(FLOAT64) - middle for run in runs])
            spread = _JITTER_MARGIN * (errors.mean(axis=0) + np.median(errors) if errors.size else 0.0)
            spread = (
                spread + 2 * rounding_in(track.dtype).relative * np.abs(middle) + rounding_in(track.dtype).underflow
            )
            bounds[i][key] = packed(middle - spread, middle + spread)
    return bounds
