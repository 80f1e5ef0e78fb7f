"""Several schedules on one run: what `schedule plot` and `schedule table` show."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from optlab.plots.labels import short_labels
from optlab.specs.building import Given, schedule
from optlab.specs.checks import checked
from optlab.specs.overrides import Gaps, NoLength, Overrides
from optlab.specs.parameters import Count, Steps
from optlab.specs.request import RunOptions
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule, SpecError
from optlab_schedules.curves import Curve
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import MAX_STEP, Unit, values_at
lazy from optlab.plots.charts import Picture
lazy from optlab.plots.schedules import Outline, outlines, picture

MAX_SPECS = 100
MAX_ROWS = 10**6
USUAL_LENGTH = 1000


class Column(NamedTuple):
    """One curve of one spec."""

    label: str
    quantity: Literal["lr", "momentum"]
    curve: Curve
    schedule: Schedule


class Table(NamedTuple):
    steps: NDArray[np.int64]
    columns: Sequence[Column]
    values: Sequence[NDArray[np.float64]]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Overlay:
    schedules: tuple[Schedule, ...]
    assumed: int | None = None
    """The length that was made up for a schedule that needs one."""

    def __post_init__(self) -> None:
        by_unit = {each.unit: each.name for each in self.schedules}
        if len(by_unit) > 1:
            raise SpecError(
                f"{by_unit['epoch']} counts epochs, and {by_unit['step']} counts updates. Add --steps-per-epoch N."
            )

    @property
    def unit(self) -> Unit:
        return self.schedules[0].unit

    @property
    def steps(self) -> int | None:
        """The longest length that any of them has."""
        return _longest(self.schedules)

    @property
    def length(self) -> int:
        """How much to show: `steps`, or else enough to see what they do."""
        return self.steps or _worth_showing(self.schedules)

    @property
    def labels(self) -> list[str]:
        return short_labels([each.name or "schedule" for each in self.schedules])

    def length_of(self, one: Schedule) -> int:
        """A run that is known to be shorter ends there; a schedule that is merely sized for less goes on."""
        return min(one.run_length or MAX_STEP, self.length)

    def notes(self, with_length: bool = True, leave_out: Container[str] = ()) -> list[str]:
        """Those of the specs, each saying whose it is unless all have it."""
        notes = [
            text if all(text in other.notes for other in self.schedules) else f"{label}: {text}"
            for label, each in zip(self.labels, self.schedules, strict=True)
            for text in each.notes
            if text not in leave_out
        ]
        if with_length and (self.assumed or not self.steps):
            fix = "--steps N" if self.unit == "step" else "--steps N and --steps-per-epoch N"
            notes.append(f"nothing gives the run's length, so {self.length} {self.unit}s are shown; give it with {fix}")
        return list(dict.fromkeys(notes))

    def columns(self) -> Iterator[Column]:
        for label, each in zip(self.labels, self.schedules, strict=True):
            for i, group in enumerate(each.groups or [each]):
                name = f"{label}, group {i}" if each.groups else label
                yield Column(name, "lr", rates_of(group), each)
                if group.momentum is not None:
                    yield Column(name, "momentum", group.momentum, each)

    def table(self, at: Iterable[int | Literal["last"]] | None = None, every: int | None = None) -> Table:
        """The values at these steps, or at every so many; by default at about ten, and the last."""
        if at is not None and every is not None:
            raise SpecError("--at and --every are both given. Keep one.")
        steps = self._spaced(every) if at is None else np.array([self._step(n) for n in at], np.int64)
        columns = list(self.columns())
        values = [values_at(column.curve, steps) for column in columns]
        gaps = (gap_note(column, steps, y) for column, y in zip(columns, values, strict=True))
        return Table(steps, columns, values, (*self.notes(with_length=at is None), *filter(None, gaps)))

    def outlines(self) -> list[Outline]:
        """Each curve as it is drawn, with its peak and its last value."""
        return outlines(self)

    def picture(self, log: bool = False) -> Picture:
        return picture(self.outlines(), log)

    def plot(self, ax: Any = None, *, log: bool = False) -> Any:
        return self.picture(log).plot(ax)

    def _repr_png_(self) -> bytes:
        return self.picture()._repr_png_()

    def _step(self, n: int | Literal["last"]) -> int:
        if n != "last":
            return int(checked("a step", n, Count))
        if not self.steps:
            raise NoLength("nothing says which step is the last. Give the run's length with --steps N.")
        return self.steps - 1

    def _spaced(self, every: int | None) -> NDArray[np.int64]:
        length = self.length
        if every is None:
            stride = next(m * 10**p for p in range(17) for m in (1, 2, 5) if 20 * m * 10**p > length)
            return np.append(np.arange(0, length - 1, stride), length - 1)
        if (rows := -(-length // checked("every", every, Steps))) > MAX_ROWS:
            raise SpecError(
                f"that is {rows:,} rows, and a table may have {MAX_ROWS:,}. "
                f"Use --every {-(-length // MAX_ROWS)} or more, or --at."
            )
        return np.arange(0, length, int(every))


def overlay(
    specs: Spec | Schedule | Sequence[Spec | Schedule],
    lr: float | None = None,
    steps: int | None = None,
    overrides: Given = None,
    *,
    assume_length: bool = False,
    **options: Unpack[RunOptions],
) -> Overlay:
    """Schedules to plot or tabulate together. Those with no length take the longest of the others'.

    With `assume_length`, a typed schedule that needs a length and gets none is made for 1000 steps, with a note.
    """
    sources = [spec if isinstance(spec, Schedule) else Source.of(spec) for spec in listed(specs, "schedule")]
    shared, assumed = Overrides.of(overrides), []

    def build(i: int, length: int | None) -> Schedule:
        return schedule(sources[i], lr, length, shared, **options)

    @cache
    def alone(i: int) -> Schedule | Gaps:
        try:
            return build(i, steps)
        except Gaps as error:
            return error

    def together(i: int) -> Schedule:
        built, source = alone(i), sources[i]
        others = [each for each in map(alone, range(len(sources))) if isinstance(each, Schedule)]
        longest = _longest(each for each in others if each.unit == "step")
        if isinstance(built, Schedule):
            return built
        if longest and steps is None:
            return build(i, longest)
        if not (assume_length and isinstance(built, NoLength) and isinstance(getattr(source, "content", 0), str)):
            raise built
        try:
            guess = build(i, USUAL_LENGTH)
        except SpecError as error:
            raise (error if isinstance(error, Gaps) else built) from None
        if guess.warmup >= USUAL_LENGTH:  # it would show nothing but the warmup
            raise built
        assumed.append(USUAL_LENGTH)
        return guess

    shown = Overlay(tuple(shared.gather(partial(together, i) for i in range(len(sources)))), max(assumed, default=None))
    for each in shown.schedules if options.get("metric") is not None else ():
        if each.horizon and np.isnan(values_at(each.curve, shown.length - 1)):
            raise SpecError(
                f"--metric covers {each.horizon} {each.unit}s, and the run has {shown.length}. "
                "Give more values, or say how often the schedule looks with --stepped epoch --steps-per-epoch N."
            )
    return shown


def listed(specs: Any, kind: str) -> list[Any]:
    """One spec or several, as a list."""
    one = isinstance(specs, str | os.PathLike | Mapping) or not isinstance(specs, Iterable)
    found = [specs] if one else list(islice(specs, MAX_SPECS + 1))
    if not 0 < len(found) <= MAX_SPECS:
        raise SpecError(f"give from 1 to {MAX_SPECS} {kind}s at once.")
    return found


def rates_of(one: Schedule) -> Curve:
    if one.feedback:
        raise SpecError(f"{one.name} follows the loss, so it has no curve of its own. Give it a series with --metric.")
    return one.curve


def gap_note(column: Column, steps: NDArray[Any], values: NDArray[np.float64]) -> str:
    """Says where the values are first not finite, if they ever are."""
    if (finite := np.isfinite(values)).all():
        return ""
    i = finite.argmin()
    return (
        f"{column.label} is not finite at {column.schedule.unit} {steps[i]:.0f}: its {column.quantity} is {values[i]}"
    )


def _longest(schedules: Iterable[Schedule]) -> int | None:
    return max((each.steps for each in schedules if each.steps), default=None)


def _worth_showing(schedules: Iterable[Schedule]) -> int:
    """For open-ended schedules: the usual length, or twice as far as a late warmup or milestone."""
    reach = 0.0
    for each in schedules:
        found = () if isinstance(each.curve, Formula) else islice(each.curve.knots(MAX_STEP), 20)
        knots = [knot for knot in found if 0 < knot < MAX_STEP / 2]
        reach = max(reach, each.warmup, *(knots if len(knots) < 15 else [min(knots)]))  # so many are a repeat
    return USUAL_LENGTH if reach < USUAL_LENGTH else int(2 * reach)
