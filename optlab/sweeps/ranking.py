"""Averages each setting over its seeds, and keeps the best."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from optlab.sweeps.reading import Trials, as_value, coded, numbers

type Measure = Literal["final_loss", "best_loss", "steps_to_target"]
type Floats = NDArray[np.float64]

MEASURES: tuple[Measure, ...] = ("final_loss", "best_loss", "steps_to_target")
_LEVELS = 256


class Entry(TypedDict):
    """`mean` and `std` are of the measure that is ranked by. The three measures are means over the seeds too."""

    optimizer: str
    settings: dict[str, Any]
    mean: float
    std: float
    diverged: int
    seeds: int
    final_loss: float
    best_loss: float
    steps_to_target: float | None


@dataclass(frozen=True)
class Means:
    """Some settings, each averaged over its seeds."""

    rows: pa.Table
    """One trial of each."""
    measures: dict[Measure, Floats]
    mean: Floats
    std: Floats
    diverged: NDArray[np.int64]
    seeds: NDArray[np.int64]
    diverged_rows: int
    """Repeated trials included."""

    def by_optimizer(self) -> Iterator[tuple[str, NDArray[np.int64]]]:
        codes, labels = coded(self.rows["optimizer"])
        return ((label, np.flatnonzero(codes == code)) for code, label in enumerate(labels))

    def entries(self, chosen: NDArray[np.int64], names: list[str]) -> Iterator[Entry]:
        for i, row in zip(chosen, self.rows.take(chosen).to_pylist(), strict=True):
            final, best, steps = (float(self.measures[name][i]) for name in MEASURES)
            yield Entry(
                optimizer=row["optimizer"],
                settings={name: as_value(row[name]) for name in names if row[name] is not None},
                mean=float(self.mean[i]),
                std=float(self.std[i]),
                diverged=int(self.diverged[i]),
                seeds=int(self.seeds[i]),
                final_loss=final,
                best_loss=best,
                steps_to_target=None if np.isnan(steps) else steps,
            )


def means_of(trials: Trials, by: Measure) -> Iterator[Means]:
    for rows in trials.chunks():
        keys, seeds = trials.keys(rows), rows["seed"].to_numpy()
        ordered = np.sort(keys)
        if (ordered[1:] == ordered[:-1]).any():
            order = np.lexsort((seeds, keys))
            keys, seeds = keys[order], seeds[order]
            new_setting = np.append(True, keys[1:] != keys[:-1])
            once = new_setting | np.append(True, seeds[1:] != seeds[:-1])  # two sweeps may hold the same trial
            order, starts = order[once], np.flatnonzero(new_setting[once])
        else:
            order = starts = np.arange(len(rows))
        counts = np.diff(starts, append=len(order))
        diverged = pc.equal(rows["status"], "diverged").to_numpy().astype(np.int64)
        values = {name: numbers(rows[name])[order] for name in MEASURES}
        with np.errstate(all="ignore"):
            measures = {name: _mean(column, starts, counts) for name, column in values.items()}
            std = np.sqrt(_sum((values[by] - np.repeat(measures[by], counts)) ** 2, starts) / counts)
        back = np.argsort(order[starts], kind="stable")  # into the order of the rows
        yield Means(
            rows.take(order[starts][back]) if len(starts) < len(rows) else rows,
            {name: column[back] for name, column in measures.items()},
            measures[by][back],
            std[back],
            _sum(diverged[order], starts)[back],
            counts[back],
            int(diverged.sum()),
        )


def _sum(values: NDArray[Any], starts: NDArray[np.int64]) -> NDArray[Any]:
    return values if len(starts) == len(values) else np.add.reduceat(values, starts)


def _mean(values: Floats, starts: NDArray[np.int64], counts: NDArray[np.int64]) -> Floats:
    """Equal values have exactly that mean, and so a spread of exactly 0."""
    if len(starts) == len(values):
        return values
    first = np.where(np.isfinite(values[starts]), values[starts], 0)
    return np.asarray(first + _sum(values - np.repeat(first, counts), starts) / counts)


@dataclass
class Span:
    """The values that one name takes."""

    low: float = np.inf
    high: float = -np.inf
    levels: dict[Any, None] | None = field(default_factory=dict)
    """The distinct ones, if they are few or are text."""
    count: int = 0
    total: float = 0.0
    log_total: float = 0.0

    def add(self, column: Any) -> None:
        column = column.drop_null()
        if pa.types.is_string(column.type):
            self.levels = (self.levels or {}) | dict.fromkeys(column.unique().to_pylist())
        elif (values := numbers(column)).size:
            self.low, self.high = np.fmin(self.low, values.min()), np.fmax(self.high, values.max())
            with np.errstate(all="ignore"):
                self.total, self.log_total = self.total + values.sum(), self.log_total + np.log(values).sum()
            self.count += values.size
            if self.levels is not None:
                distinct = np.unique(values)[: _LEVELS + 1]
                self.levels |= dict.fromkeys(float(f"{value:.12g}") for value in distinct)
                self.levels = self.levels if len(self.levels) <= _LEVELS else None

    @property
    def varies(self) -> bool:
        return self.levels is None or len(self.levels) > 1

    @property
    def log(self) -> bool:
        """Whether the values are centred better on a log scale."""
        if not (self.count and 0 < 8 * self.low <= self.high < np.inf):
            return False
        off_linear = self.share(self.total / self.count, log=False) - 0.5
        return bool(abs(self.share(np.exp(self.log_total / self.count), log=True) - 0.5) <= abs(off_linear) + 1e-9)

    def share(self, values: Any, *, log: bool) -> Any:
        low, high, values = (np.log(x) if log else x for x in (self.low, self.high, values))
        return (values - low) / (high - low)


class Ranking:
    """Settings come in order of their mean; but those with seeds still to run come after the others, and those
    where a seed diverged come last."""

    def __init__(self, trials: Trials, by: Measure, top: int) -> None:
        self.distinct = self.diverged = 0
        self.spans = {name: Span() for name in trials.names}
        self.own_spans: dict[str, dict[str, Span]] = {}
        self._kept: dict[str, list[tuple[tuple[float, ...], Entry]]] = {}
        self._top, self._names = top, trials.names
        self._seeds = min(origin.sweep.get("seeds", 1) for origin in trials.origins)
        for means in means_of(trials, by):
            self._add(means)

    def _add(self, means: Means) -> None:
        self.distinct += int(means.seeds.sum())
        self.diverged += means.diverged_rows
        for name, span in self.spans.items():
            span.add(means.rows[name])
        tier = np.where(means.diverged > 0, 2 + means.diverged / means.seeds, means.seeds < self._seeds)
        losses = (np.where(np.isnan(x), np.inf, x) for x in (means.mean, means.measures["final_loss"]))
        criteria = [tier, *losses, means.rows["trial"].to_numpy()]
        for label, mine in means.by_optimizer():
            for name, span in self.own_spans.setdefault(label, {name: Span() for name in self._names}).items():
                span.add(means.rows[name].take(mine))
            chosen = _least(criteria, mine, self._top)
            keys = zip(*(criterion[chosen].tolist() for criterion in criteria), strict=True)
            kept = [*self._kept.get(label, ()), *zip(keys, means.entries(chosen, self._names), strict=True)]
            self._kept[label] = sorted(kept, key=lambda pair: pair[0])[: self._top]

    @property
    def best(self) -> list[Entry]:
        return self._in_order(self._top)[: self._top]

    @property
    def leaders(self) -> list[Entry]:
        return self._in_order(1)

    def _in_order(self, each: int) -> list[Entry]:
        pairs = [pair for kept in self._kept.values() for pair in kept[:each]]
        return [entry for _, entry in sorted(pairs, key=lambda pair: pair[0])]


def _least(criteria: list[NDArray[Any]], among: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """The `count` first by the first criterion, with ties left to the next; in linear time, and in no order."""
    if len(among) <= count or not criteria:
        return among[:count]
    values = criteria[0][among]
    limit = np.partition(values, count - 1)[count - 1]
    sure = among[values < limit]
    return np.concat([sure, _least(criteria[1:], among[values == limit], count - len(sure))])
