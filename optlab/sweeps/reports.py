"""Ranks and draws finished trials, of one sweep or of several on the same problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypedDict

from optlab.specs.checks import checked
from optlab.specs.parameters import Range
from optlab.sweeps.ranking import Entry, Measure, Ranking, Span, means_of
from optlab.sweeps.reading import Sweep, Trials
from optlab_schedules.errors import SpecError, brief, suggest
lazy from optlab.plots.charts import Picture
lazy from optlab.sweeps.drawing import draw

MAX_TOP = 100_000

_NEAR_THE_EDGE = 0.05
_RANDOM = ("uniform(", "loguniform(")


class Edge(TypedDict):
    optimizer: str
    setting: str
    side: Literal["low", "high"]


@dataclass(frozen=True, eq=False)
class Report:
    """It draws itself in a notebook."""

    trials: int
    diverged: int
    best: list[Entry]
    leaders: list[Entry] = field(repr=False)
    """Each optimizer's best."""
    edges: list[Edge]
    """Where an optimizer's best is the least or greatest value tried, so that a wider grid may do better."""
    notes: list[str]
    names: list[str]
    by: Measure
    target: float | None
    _against: list[str] = field(repr=False)
    _source: Trials = field(repr=False)
    _ranking: Ranking = field(repr=False)

    @cached_property
    def picture(self) -> Picture:
        if not self.trials:
            raise SpecError("no trial has finished, so there is nothing to draw. Run the sweep's command again.")
        sweep, problem = (self._source.origins[0].definition.get(key) for key in ("sweep", "problem"))
        title = f"{problem['name']}, {sweep['steps']:,} steps" if sweep and problem else ""
        chunks, quantity = means_of(self._source, self.by), self.by.replace("_", " ")
        return draw(chunks, self._ranking, self._against, _drawn(self._source), quantity, title)

    def plot(self, ax: Any = None) -> Any:
        """Draw on matplotlib axes, one for each panel that is wanted, or on a new figure. Returns the axes."""
        return self.picture.plot(ax)

    def _repr_png_(self) -> bytes | None:
        return self.picture._repr_png_() if self.trials else None


def report(
    *sweeps: Sweep | Sequence[Sweep], by: Measure = "final_loss", top: int = 10, against: str | Sequence[str] = ()
) -> Report:
    """The `top` settings of these folders or tables, by their mean over the seeds.

    The picture is drawn `against` one or two of the swept names: by default, the first two.
    """
    trials = Trials([one for sweep in sweeps for one in (sweep if isinstance(sweep, list | tuple) else [sweep])])
    chosen = _chosen(against, trials.names)
    targets = {origin.sweep["target"] for origin in trials.origins if origin.sweep}
    if len(targets) > 1:
        trials.forget("steps_to_target")
    ranking = Ranking(trials, *checked_ranking(by, top, targets))
    edges = list(_edges(ranking, _drawn(trials)))
    notes = [*_about_the_data(trials, ranking), *(_about(edge, ranking) for edge in edges)]
    return Report(
        sum(trials.found),
        ranking.diverged,
        ranking.best,
        ranking.leaders,
        edges,
        list(dict.fromkeys(notes)),
        trials.names,
        by,
        targets.pop() if len(targets) == 1 else None,
        chosen,
        trials,
        ranking,
    )


def checked_ranking(by: Measure, top: int, targets: set[float | None]) -> tuple[Measure, int]:
    if by == "steps_to_target" and (None in targets or len(targets) > 1):
        raise SpecError("ranking by steps_to_target needs trials that were all run with one --target. Rank by a loss.")
    return checked("by", by, Measure), checked("top", top, Annotated[int, Range(1, MAX_TOP)])


def _chosen(against: str | Sequence[str], names: list[str]) -> list[str]:
    given = against.split(",") if isinstance(against, str) else checked("against", against, Sequence[str])
    chosen = list(dict.fromkeys(name.strip() for name in given))
    if len(chosen) > 2:
        raise SpecError(f"a picture has room for two settings, not {len(chosen)}. Choose one or two.")
    for name in chosen:
        if name not in names:
            raise SpecError(f"{brief(name)} is not swept. {suggest(name, names)}")
    return chosen or names


def _drawn(trials: Trials) -> set[str]:
    axes = [axis for origin in trials.origins for axis in origin.sweep.get("grid", ())]
    return {axis["name"] for axis in axes if isinstance(axis["values"], str) and axis["values"].startswith(_RANDOM)}


def _about_the_data(trials: Trials, ranking: Ranking) -> Iterator[str]:
    for origin, found in zip(trials.origins, trials.found, strict=True):
        yield from origin.notes
        if found < origin.trials:
            yield f"{origin.name} is unfinished, with {found:,} of {origin.trials:,} trials; run its command again"
    if repeats := sum(trials.found) - ranking.distinct:
        yield f"{repeats:,} trials repeat a setting and seed, and count once in the means"
    if ranking.diverged and ranking.diverged == sum(trials.found):
        yield "every trial diverged; try smaller rates"


def _edges(ranking: Ranking, drawn: set[str]) -> Iterator[Edge]:
    for entry in ranking.leaders:
        for name, value in entry["settings"].items():
            span = ranking.own_spans[entry["optimizer"]][name]
            if not entry["diverged"] and (side := _side(value, span, _NEAR_THE_EDGE if name in drawn else 1e-12)):
                yield Edge(optimizer=entry["optimizer"], setting=name, side=side)


def _side(value: Any, span: Span, margin: float) -> Literal["low", "high"] | None:
    if not (span.count and span.varies):
        return None
    share = span.share(value, log=span.log)
    return "low" if share <= margin else "high" if share >= 1 - margin else None


def _about(edge: Edge, ranking: Ranking) -> str:
    label, name = edge["optimizer"], edge["setting"]
    value = next(entry["settings"][name] for entry in ranking.leaders if entry["optimizer"] == label)
    whose = f" of {brief(label)}" if len(ranking.leaders) > 1 else ""
    advice = f"; try {'lower' if edge['side'] == 'low' else 'higher'} values too" if value else ""
    return f"the best {name}{whose}, {value:.6g}, lies on the {edge['side']} edge of the grid{advice}"
