"""Picks one run's rate out of a table, with the column that counts its updates."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from optlab.logs.log import Log, in_order
from optlab.logs.table import LENGTHS, STEPS, TAGS, Choice, Table, answers_to, is_rate, leaf, length_in
from optlab_schedules.curves import Array
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.schedule import MAX_STEP

__all__ = ["Choice", "select"]

MAX_SERIES = 10_000


class Series(NamedTuple):
    column: str
    rows: Array


def select(table: Table, name: str, choice: Choice) -> Log:
    series = _series(table)
    wanted, attempt = re.fullmatch(r"(.*?)(?:#(\d{1,9}))?", choice.column or "", re.DOTALL).groups()  # type: ignore[union-attr]
    picked = _pick(series, wanted, table)
    counter = _counter(table, picked, choice.step_column)
    steps, rates = _pairs(table, counter, series[picked])
    log = Log.of(*_one_run(steps, rates, picked, attempt))
    notes = [*table.notes, *log.notes]
    if stray := table.numbers[series[picked].column][series[picked].rows].count() - len(steps):
        notes.append(f"{stray} row(s) have a rate and no step, and are left out")
    if counter is None:
        notes.append("the log has no step column, so each row is taken for one update")
    elif leaf(counter) == "_step" or (counter == "Step" and any(n.endswith("__MIN") for n in table.names)):
        notes.append(f"W&B's {counter} counts log calls, which may not be updates; export it by train/global_step")
    by_epoch = counter is not None and leaf(counter) == "epoch"
    epochs = [key for key in series if leaf(key) == "epoch" and _run(key) in ("", _run(picked)) and not by_epoch]
    return replace(
        log,
        name=name,
        column=picked,
        unit="epoch" if by_epoch else "step",
        length=table.length or _length(table, series[picked].rows),
        epoch_lengths=_epoch_lengths(*_pairs(table, counter, series[epochs[0]])) if epochs else range(0),
        notes=tuple(notes),
    )


def _run(name: str) -> str:
    return name.rpartition(" - ")[0]


def _series(table: Table) -> dict[str, Series]:
    """Each column of each run by name, as W&B would call it. In a long table a tag names the values."""
    has_values = any(leaf(name) == "value" for name in table.numbers)
    labels = {
        name: labels
        for name, labels in sorted(table.labels.items(), key=lambda item: leaf(item[0]) in TAGS)
        if (has_values if leaf(name) in TAGS else len(labels.names) > 1)
    }
    groups: dict[tuple[str, ...], Array] = {(): slice(None)}
    if labels:
        codes = np.stack([codes for codes, _ in labels.values()])
        order = np.lexsort(codes[::-1])
        starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
        if len(starts) > MAX_SERIES:
            raise SpecError(f"a log may hold {MAX_SERIES:,} series at most. Export the one run that you want.")
        groups = {
            tuple(names[codes[order[start]]] for codes, names in labels.values()): order[start:stop]
            for start, stop in pairwise([*starts, len(order)])
        }
    is_long = any(leaf(name) in TAGS for name in labels)
    return {
        " - ".join(filter(None, path if is_long else (*path, column))): Series(column, rows)
        for path, rows in groups.items()
        for column, values in table.numbers.items()
        if (leaf(column) == "value" or not is_long) and values[rows].count()
    }


def _pick(series: dict[str, Series], wanted: str, table: Table) -> str:
    rates = [name for name in series if is_rate(name)] or [name for name in series if leaf(name) == "value"]
    found = rates
    if wanted:
        found = (
            [name for name in series if name == wanted]
            or [name for name in series if answers_to(name, wanted)]
            or [name for name in rates if wanted.lower() in name.lower()]
        )
    if len(found) == 1:
        return found[0]
    if found:
        raise SpecError(f"it has {len(found)} rates. Pick one with --column:{_listing(found)}")
    if empty := [
        name
        for name in table.numbers
        if (answers_to(name, wanted) if wanted else is_rate(name) or leaf(name) == "value")
    ]:
        raise SpecError(f"its column {brief(empty[0])} has no values. Has the run logged a rate yet?")
    missing = f"it has no column {brief(wanted)}" if wanted else "no column is named like a learning rate"
    raise SpecError(f"{missing}. Pick one with --column:{_listing(rates or table.names)}")


def _listing(names: Iterable[str]) -> str:
    lines = [f"\n  {brief(name, 120)}" for name in names]
    return "".join(lines[:40]) + f"\n  and {len(lines) - 40} more" * (len(lines) > 40)


def _counter(table: Table, rate: str, wanted: str | None) -> str | None:
    """The column of steps: the run's own where there is one, and filled in where the rate is."""
    names = [name for name in table.numbers if _run(name) in ("", _run(rate)) and table.numbers[name].count()]
    found = [name for name in names if (answers_to(name, wanted) if wanted else leaf(name) in STEPS)]
    if found:
        return found[0] if wanted else min(found, key=lambda name: STEPS.index(leaf(name)))
    if len(table.names) == 1 and not wanted:
        return None
    missing = f"it has no column {brief(wanted)}" if wanted else "no column is named like a step count"
    raise SpecError(f"{missing}. Pick one with --step-column:{_listing(table.names)}")


def _pairs(table: Table, counter: str | None, series: Series) -> tuple[Array, Array]:
    values = table.numbers[series.column][series.rows]
    steps = table.numbers[counter][series.rows] if counter else np.ma.arange(len(values))
    both = ~(np.ma.getmaskarray(values) | np.ma.getmaskarray(steps))
    return steps.data[both], values.data[both]


def _one_run(steps: Array, rates: Array, name: str, attempt: str | None) -> tuple[Array, Array]:
    """A log that is appended to holds a further run wherever its steps start over."""
    if not steps.size:
        raise SpecError(f"no row has both a step and a value of {brief(name)}. Name the steps with --step-column.")
    order = in_order(steps)
    steps, rates = steps[order], rates[order]
    starts = [0, *np.flatnonzero((steps[1:] < steps[:-1]) & (steps[1:] <= steps[0])) + 1, len(steps)]
    number = int(attempt or len(starts) == 2)
    if not 0 < number < len(starts):
        runs = (f"{name}#{i}  (steps {steps[a]:g} to {steps[b - 1]:g})" for i, (a, b) in enumerate(pairwise(starts), 1))
        raise SpecError(
            f"it holds {len(starts) - 1} run(s), one after another. If its steps start over at each epoch, name a "
            f"running count with --step-column; otherwise pick one with --column:{_listing(runs)}"
        )
    rows = slice(starts[number - 1], starts[number])
    return steps[rows], rates[rows]


def _length(table: Table, rows: Array) -> int | None:
    lengths = (length_in(values[rows]) for name, values in table.numbers.items() if leaf(name) in LENGTHS)
    return next(filter(None, lengths), None)


def _epoch_lengths(steps: Array, epochs: Array) -> range:
    """Epochs are logged as a fraction, rounded to two places or more, or as a count from 0 or from 1."""
    sound = (steps >= 0) & (steps <= MAX_STEP) & (epochs >= 0) & (epochs <= MAX_STEP)
    steps, epochs = steps[sound], epochs[sound]
    if not steps.size:
        return range(0)
    under, over = (0.005, 0.005) if (epochs % 1).any() else (0, 1) if epochs.min() == 0 else (1, 1)
    low = np.max((steps - 1) / (epochs + over))
    high = np.min((steps + 1) / np.maximum(epochs - under, 1e-9), initial=MAX_STEP)
    return range(max(int(np.ceil(low)), 1), int(high) + 1)
