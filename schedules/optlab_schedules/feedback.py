"""Rates that follow the loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from optlab_schedules.curves import Array, Curve, Piecewise, until

type State = dict[str, Array]
type Choose = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """Compares each loss with the best so far. It ignores the first `begin` that it is shown, and all from `end` on."""

    rate: float
    factor: float
    patience: int
    threshold: float
    relative: bool
    maximize: bool
    cooldown: int
    floor: float
    least_change: float = 0.0
    begin: float = 0
    end: float = np.inf
    ramp: float = 0.0
    """What each of the first `begin` looks adds to the rate: a warmup."""
    updates: int = 1

    def start(self) -> State:
        return {"rate": self.rate, "best": -np.inf if self.maximize else np.inf, "bad": 0.0, "cooling": 0.0}

    def react(self, state: State, loss: Array, choose: Choose) -> State:
        """The state after one look at the loss. `choose` is np.where, or something quicker for plain numbers."""
        raise NotImplementedError

    def every(self, updates: int) -> Self:
        return replace(self, updates=self.updates * updates)

    def observe(self, state: State, loss: Array, n: Array) -> None:
        new = self.react(state, loss, np.where)
        if self.updates != 1 or self.begin or self.end < np.inf:
            looks = np.floor((n + 1) / self.updates)
            due = looks * self.updates == n + 1
            heeded = due & (looks > self.begin) & (looks <= self.end)
            new = {name: np.where(heeded, value, state[name]) for name, value in new.items()}
            new["rate"] = np.where(due & (looks <= self.begin), state["rate"] + self.ramp, new["rate"])
        state.update(new)

    def replay(self, losses: Sequence[float]) -> Curve:
        """The rates that follow from these losses, one for each look. Past them the rate is not known."""
        state, boundaries, rates = self.start(), [], [self.rate]
        for look, loss in enumerate(losses):
            if look < self.begin:
                state["rate"] = state["rate"] + self.ramp
            elif look < self.end:
                state = self.react(state, loss, lambda test, yes, no: yes if test else no)
            if state["rate"] != rates[-1]:
                boundaries.append(look + 1)
                rates.append(state["rate"])
        return until(len(losses), Piecewise(tuple(boundaries), tuple(rates)))

    def _improves(self, loss: Array, best: Array) -> Array:
        margin = self.threshold if self.maximize else -self.threshold
        bar = best * (1 + margin) if self.relative else best + margin
        return loss > bar if self.maximize else loss < bar

    def _lowered(self, rate: Array, choose: Choose) -> Array:
        lower = choose(rate * self.factor > self.floor, rate * self.factor, self.floor)
        return choose(rate - lower > self.least_change, lower, rate)


@dataclass(frozen=True, kw_only=True)
class Plateau(Watcher):
    """Multiplies the rate by `factor` once the loss has failed to improve more than `patience` times in a row."""

    while_cooling: Literal["tracks_best", "looks_away", "counts_last"] = "tracks_best"
    """After a drop, it keeps track of the best loss; or does not look at all; or also counts its last look."""

    def react(self, state: State, loss: Array, choose: Choose) -> State:
        rate, best, bad, cooling = state["rate"], state["best"], state["bad"], state["cooling"]
        better = self._improves(loss, best)
        if self.while_cooling == "looks_away":
            better = better & (cooling <= 0)
        excused = better | (cooling > (1 if self.while_cooling == "counts_last" else 0))
        bad = choose(excused, 0.0, bad + 1)
        drops = bad > self.patience
        return {
            "rate": choose(drops, self._lowered(rate, choose), rate),
            "best": choose(better, loss, best),
            "bad": choose(drops, 0.0, bad),
            "cooling": choose(drops, self.cooldown * 1.0, choose(cooling > 0, cooling - 1, 0.0)),
        }


@dataclass(frozen=True, kw_only=True)
class Greedy(Watcher):
    """Also divides the rate by `factor` after more than `patience` improvements in a row, up to `ceiling`.

    After `resets_after` drops at the floor, it starts afresh.
    """

    ceiling: float
    rest: int
    """The looks that it skips after a rise."""
    resets_after: int

    def start(self) -> State:
        return super().start() | {"good": 0.0, "floored": 0.0}

    def react(self, state: State, loss: Array, choose: Choose) -> State:
        rate, cooling = state["rate"], state["cooling"]
        better = self._improves(loss, state["best"]) & (cooling <= 0)
        good = choose(better, state["good"] + 1, 0.0)
        bad = choose(better | (cooling > 0), 0.0, state["bad"] + 1)
        rises, drops = good > self.patience, bad > self.patience
        higher = choose(rate / self.factor < self.ceiling, rate / self.factor, self.ceiling)
        rate = choose(drops, self._lowered(rate, choose), rate)
        rate = choose(rises & (higher - rate > self.least_change), higher, rate)
        at_floor = drops & (rate <= self.floor)
        floored = choose(rises, 0.0, choose(at_floor, state["floored"] + 1, state["floored"]))
        resets = at_floor & (floored >= self.resets_after)
        waiting = choose(cooling > 0, cooling - 1, 0.0)
        return {
            "rate": choose(resets, self.rate, rate),
            "best": choose(resets, self.start()["best"], choose(better, loss, state["best"])),
            "bad": choose(drops, 0.0, bad),
            "cooling": choose(drops, self.cooldown * 1.0, choose(rises, self.rest * 1.0, waiting)),
            "good": choose(rises, 0.0, good),
            "floored": choose(resets, 0.0, floored),
        }
