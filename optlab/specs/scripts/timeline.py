"""Places a script's updates in its loops, and so turns loop counters into the number of the update."""

import ast
import re
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from optlab.specs.binding import gap
from optlab.specs.calls import Unknown
from optlab.specs.notes import note
from optlab.specs.operations import apply, choose, operate
from optlab.specs.overrides import Gaps
from optlab.specs.scripts.recurrences import solve
from optlab.specs.scripts.statements import Script
from optlab.specs.scripts.terms import PROBED, assuming, first_to_hold, folded, holds_at, line, slope, variables
from optlab.specs.scripts.values import Carried, Context, Event, Guard, Loop, same
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Term, Variable
from optlab_schedules.schedule import Unit

UPDATE, BATCH = Variable("n"), Variable("batch")
"""How many updates are done, and how many rounds of the innermost loop over the whole run."""


def known(value: Any, what: str, place: str) -> Any:
    if isinstance(value, Unknown):
        raise Gaps(gap(value, what, place))
    return value


def optional[T](find: Callable[[], T]) -> T | None:
    try:
        return find()
    except SpecError:
        return None


def _loops(context: Context) -> list[Loop]:
    return [frame for frame in context if isinstance(frame, Loop)]


def _condition(guards: list[Guard], place: str) -> Any:
    tests = [(known(guard.test, f"`{guard.text}`", place), guard.holds) for guard in guards]
    return reduce(lambda rest, t: choose(t[0], rest, False) if t[1] else choose(t[0], False, rest), tests, True)


class Timeline:
    """For one optimizer. `updates` are its steps, or what stands for them where they are out of sight."""

    def __init__(self, script: Script, updates: list[Event], born: Context) -> None:
        self.script, self.updates, self.request = script, updates, script.request
        self.main = max(updates, key=lambda event: len(_loops(event.context)))
        self.place = self.main.place
        self.loops = [loop for loop in _loops(self.main.context) if loop not in born]
        self.hidden = self.main.kind != "update" and bool(self.loops) and self._counts_epochs(self.loops[-1])
        if self.hidden:
            self.loops.append(Loop(Variable("hidden"), self.main.text))
        self.guards = [frame for frame in self.within(self.main) if isinstance(frame, Guard)]
        self._resolving: list[Variable] = []
        self._hits = 0

    def _counts_epochs(self, loop: Loop) -> bool:
        """With the updates out of sight, names must tell: the counter's first, then that of the call that trains."""
        counter, callee = loop.header.lower().partition(" in ")[0], self.main.text.lower()
        if "epoch" in counter:
            return True
        if loop.source or re.search(r"step|iter|batch|\bit\b", counter):
            return False
        if "epoch" in f"{loop.header.lower()} {callee}":
            return True
        return bool(re.search(r"train|fit", callee)) and not re.search(r"step|iter|batch", f"{loop.header} {callee}")

    def within(self, event: Event) -> Context:
        """The loops and guards around an event, from the run's outermost loop inwards."""
        first = next((i for i, frame in enumerate(event.context) if frame in self.loops), len(event.context))
        return event.context[first:]

    def precedes(self, event: Event, update: Event | None = None) -> bool:
        update = update or self.main
        return update.kind != "round" and self.script.events.index(event) < self.script.events.index(update)

    @property
    def outer(self) -> Loop | None:
        return self.loops[0] if len(self.loops) == 2 else None

    def _require_plain(self) -> None:
        if len(self.loops) > 2 or len(self.updates) > 1:
            where = ", ".join(dict.fromkeys(update.place for update in self.updates))
            how = "in several places" if len(self.updates) > 1 else "inside more than two loops"
            raise SpecError(f"the optimizer steps {how} ({where}), so optlab cannot count the updates. {GIVE_THE_CALL}")

    # Counters.

    def resolved(self, term: Any, label: str = "the rate") -> Any:
        """The term with what loops carry replaced by loop indices, BATCH and UPDATE."""
        known(term, label, self.place)
        return folded(term, {v: self._value_of(v) for v in variables(term) if v not in self._resolving[-1:]})

    def _value_of(self, variable: Variable) -> Any:
        carried = next((c for c in self.script.carried if variable in (c.at_start, c.afterwards)), None)
        if variable in (UPDATE, BATCH) or any(variable == loop.index for loop in self.loops):
            return variable
        if carried is None or carried.loop not in self.loops or variable in self._resolving:
            what = carried.label if carried else "a loop's counter"
            raise SpecError(
                f"the rate depends on {what}, which changes in a way that optlab does not follow. {GIVE_THE_CALL}"
            )
        self._resolving.append(variable)
        try:
            return self._over_the_run(carried) if variable == carried.at_start else self._after_its_loop(carried)
        finally:
            self._resolving.pop()

    def _enclosing(self, carried: Carried) -> Carried | None:
        """The outer loop's part, if it only passes the value from one inner loop to the next."""
        for outer in self.script.carried:
            if same(carried.before, outer.at_start) and same(outer.at_end, carried.afterwards):
                return outer if outer.loop is self.outer else None
        return None

    def _over_the_run(self, carried: Carried) -> Any:
        outer, v, loop = self._enclosing(carried), carried.at_start, carried.loop
        before, at_end = self.resolved((outer or carried).before, carried.label), carried.at_end
        for event in self._exits(loop) if outer else ():
            if not same(event.value.get(v), v if self.precedes(event) else at_end) and not self._ends_run(event):
                raise SpecError(f"optlab cannot tell what {carried.label} is after {event.place}. {GIVE_THE_CALL}")
        if len(self.guards) == 1 and loop is self.loops[-1] and (outer or not self.outer):
            stepped, skipped = (assuming(at_end, self.guards[0], holds) for holds in (True, False))
            if same(skipped, v) and variables(stepped := self.resolved(stepped, carried.label)) <= {v, UPDATE}:
                return solve(carried.label, before, v, stepped, UPDATE, self._updates_in_all)
        at_end = self.resolved(at_end, carried.label)
        if UPDATE in variables(at_end) | variables(before):
            raise SpecError(f"{carried.label} changes between updates, which optlab does not follow. {GIVE_THE_CALL}")
        if not outer:
            if BATCH in variables(at_end):
                at_end = folded(at_end, {BATCH: line(loop.index, self.batches, self.loops[0].index)})
            return solve(carried.label, before, v, at_end, loop.index, lambda: self._rounds(loop))
        return solve(carried.label, before, v, self._by_batch(at_end), BATCH, lambda: self.epochs_needed * self.batches)

    def _after_its_loop(self, carried: Carried) -> Any:
        before, v = carried.before, carried.at_start
        at_end = known(carried.at_end, carried.label, self.place)
        if variables(at_end) != {v} or not same(slope(at_end, v), 1) or carried.loop is not self.loops[-1]:
            raise SpecError(f"optlab cannot tell what {carried.label} is after its loop. {GIVE_THE_CALL}")
        self._resolving.append(self._resolving[-2] if len(self._resolving) > 1 else v)
        try:
            return line(self.resolved(before), folded(at_end, {v: 0}), self.batches)
        finally:
            self._resolving.pop()

    def _by_batch(self, term: Any) -> Any:
        if not self.outer:
            return folded(term, {self.loops[0].index: BATCH}) if self.loops else term
        if not variables(term) & {loop.index for loop in self.loops}:
            return term
        parts = (operate(kind, BATCH, self.batches) for kind in (ast.FloorDiv, ast.Mod))
        return folded(term, dict(zip((loop.index for loop in self.loops), parts, strict=True)))

    # Lengths.

    def _exits(self, loop: Loop) -> list[Event]:
        return [event for event in self.script.events if event.kind == "exit" and event.target is loop]

    def _exit_test(self, event: Event) -> Any:
        """When the exit is taken. One inside the update's own guards is looked at on updates only."""
        guards = [f for f in self.within(event) if isinstance(f, Guard) and f not in self.guards]
        test = _condition(guards, event.place)
        return self.resolved(reduce(assuming, self.guards, test))

    def _ends_run(self, event: Event) -> bool:
        test = optional(lambda: self._exit_test(event))
        return test is not None and bool(variables(test)) and variables(test) <= {UPDATE, BATCH}

    def _rounds(self, loop: Loop) -> int:
        """How often a loop goes round, given its exits that look at its own counter."""
        limits = [loop.length] if isinstance(loop.length, int) else []
        for event in self._exits(loop):
            test: Any = optional(partial(self._exit_test, event))
            is_own = test is not None and variables(test) <= {loop.index}
            if is_own and (first := first_to_hold(test, loop.index)) is not None:
                limits.append(first + (not self.precedes(event)))
        if not limits:
            fix = f"the loop over `{loop.header}` has no length that optlab can see. {GIVE_THE_CALL}"
            cause = loop.length if isinstance(loop.length, Unknown) else Unknown(loop.header, reason=fix)
            raise Gaps(gap(cause, "the rate", self.place))
        return min(limits)

    @property
    def epochs_needed(self) -> int:
        return self._rounds(self.loops[0])

    @cached_property
    def batches(self) -> int:
        """Rounds of the inner loop in one of the outer."""
        self._require_plain()
        if self.request.steps_per_epoch and not self.guards:
            return self.request.steps_per_epoch
        if not self.guards and optional(lambda: self._rounds(self.loops[-1])) is None:
            raise Gaps(f"{self.place}: the rate needs the updates in an epoch. Give them with --steps-per-epoch N.")
        return self._rounds(self.loops[-1])

    @cached_property
    def rhythm(self) -> tuple[int, int, bool]:
        """The first round that updates, the rounds from one to the next, and whether each epoch counts them anew."""
        self._require_plain()
        if not self.guards:
            return 0, 1, False
        test, index = self.resolved(_condition(self.guards, self.place)), self.loops[-1].index
        anew = bool(self.outer) and variables(test) == {index}
        rounds = (optional(lambda: self.batches) if anew else None) or PROBED
        if variables(test := test if anew else self._by_batch(test)) == {index if anew else BATCH}:
            hits = np.flatnonzero(holds_at(test, index if anew else BATCH, np.arange(min(rounds, PROBED))))
            period = int(hits[1] - hits[0]) if len(hits) > 1 else rounds
            is_even = len(hits) and (hits == np.minimum(hits[0] + period * np.arange(len(hits)), rounds - 1)).all()
            if is_even and hits[-1] + period >= min(rounds, PROBED):
                self._hits = len(hits)
                return int(hits[0]), period, anew
        raise SpecError(f"optlab cannot tell which rounds update, given `{self.guards[0].text}`. {GIVE_THE_CALL}")

    @cached_property
    def per_epoch(self) -> int:
        """Updates in an epoch."""
        (_, period, anew), batches = self.rhythm, self.batches
        if not anew and batches % period:
            raise SpecError(f"epochs of {batches} batches differ in how many updates they make. {GIVE_THE_CALL}")
        return self._hits if anew else batches // period

    def _updates_in_all(self) -> int:
        first, period, _ = self.rhythm
        return self.epochs_needed * self.per_epoch if self.outer else -((first - self.epochs_needed) // period)

    def lengths(self) -> dict[str, int | None]:
        """What the loops say of the run's length, as a recipe's fields."""
        if not 0 < len(self.loops) <= 2 or any(self.loops[0] not in update.context for update in self.updates):
            return {}
        exits = [event for loop in self.loops for event in self._exits(loop)]
        ends = [optional(partial(self._end_at, event)) for event in exits]
        for event in (e for e in exits if optional(partial(self._exit_test, e)) is None):
            note(f"{event.place} may end the loop early; it is taken not to")
        if self.outer:
            epochs, per_epoch = optional(lambda: self.epochs_needed), optional(lambda: self.per_epoch)
            whole = epochs and per_epoch and epochs * per_epoch
            steps = min([end for end in ends if end], default=None)
            steps = None if steps and whole and whole <= steps else steps
            return {"epochs": epochs or None, "steps_per_epoch": per_epoch or None, "steps": steps}
        steps = optional(self._updates_in_all)
        return {"steps": min([end for end in (*ends, steps) if end], default=None)}

    def _end_at(self, event: Event) -> int | None:
        """The updates done when an exit that counts the whole run is taken."""
        if not self._ends_run(event) or event.target is not self.loops[-1]:
            return None
        first = first_to_hold(self.by_update(self._exit_test(event)), UPDATE)
        return None if first is None else first + (not self.precedes(event))

    # Rates.

    def by_update(self, term: Any) -> Any:
        if variables(term) <= {UPDATE}:
            if variables(term):
                self._require_plain()
            return term
        first, period, anew = self.rhythm
        if not anew:
            return folded(self._by_batch(term), {BATCH: line(first, period, UPDATE)})
        epoch, nth = (operate(kind, UPDATE, self.per_epoch) for kind in (ast.FloorDiv, ast.Mod))
        batch = apply(np.minimum, line(first, period, nth), self.batches - 1)
        return folded(
            term, {self.loops[0].index: epoch, self.loops[1].index: batch, BATCH: line(batch, self.batches, epoch)}
        )

    def curves(self) -> tuple[list[Term], Unit]:
        """Each group's rate, as a term of UPDATE; or of the epoch in its place, if nothing else changes it."""
        if any(not same(update.value, self.main.value) for update in self.updates):
            self._require_plain()
        terms = [self.resolved(reduce(assuming, self.guards, rate)) for rate in self.main.value]
        used = {variable for term in terms for variable in variables(term)}
        if self.outer and used == {self.outer.index} and all(self.outer in u.context for u in self.updates):
            return [folded(term, {self.outer.index: UPDATE}) for term in terms], "epoch"
        return [self.by_update(term) for term in terms], "step"

    def clock(self, ticks: list[Event]) -> tuple[Unit, int, int]:
        """What advances a scheduler, by how much, and how far it has got before the first update."""
        early = [tick for tick in ticks if not self.within(tick) and self.precedes(tick) and self.loops]
        ticks = [tick for tick in ticks if tick not in early]
        for tick in (*early, *ticks):
            _condition(
                [f for f in tick.context if isinstance(f, Guard) and f not in self._guards_of_updates], tick.place
            )
        if any(set(_loops(tick.context)) - set(_loops(self.main.context)) for tick in early) or not ticks:
            raise SpecError(f"the scheduler is not stepped in the loop that trains. {SAY_THE_CLOCK}")
        beside = [[t for t in ticks if self.within(t) == self.within(update)] for update in self.updates]
        rhythms = {(len(ts), sum(self.precedes(t, u) for t in ts)) for ts, u in zip(beside, self.updates, strict=True)}
        ahead = len(early) + sum(map(self.precedes, ticks))
        if not self.hidden and len(rhythms) == 1 and sum(map(len, beside)) == len(ticks):
            count, before = rhythms.pop()
            return "step", count, len(early) + before
        contexts = {self.within(tick) for tick in ticks}
        if contexts == {(self.outer,)} and all(self.outer in update.context for update in self.updates):
            return "epoch", len(ticks), ahead
        if contexts == {tuple(self.loops)} and len(ticks) == 1 and self.guards:
            first, period, anew = self.rhythm
            if anew and optional(lambda: self.batches) is None:
                note(f"an epoch is taken to hold a whole number of updates, each of {period} batches")
            elif anew and self.batches % period:
                raise SpecError(
                    f"an epoch of {self.batches} batches ends within an update of {period}. {SAY_THE_CLOCK}"
                )
            return "step", period, first + ahead
        guards = [frame for tick in ticks for frame in self.within(tick) if isinstance(frame, Guard)]
        how = f"only when `{guards[0].text}`" if guards else "out of step with the updates"
        raise SpecError(
            f"the scheduler is stepped {how}, which optlab does not follow. {SAY_THE_CLOCK}", place=ticks[0].place
        )

    @property
    def _guards_of_updates(self) -> list[Loop | Guard]:
        return [frame for update in self.updates for frame in update.context]


GIVE_THE_CALL = "Give the schedule as a call or a lambda instead."
SAY_THE_CLOCK = "Say how it advances with --stepped update or --stepped epoch."
