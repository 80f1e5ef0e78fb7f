"""What comparing two schedules or two optimizers finds."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from optlab.plots.overlays import Overlay
lazy from optlab.analysis.porting.probing import Parting


class Difference(NamedTuple):
    setting: str
    a: Any
    b: Any


@dataclass(frozen=True)
class Diff:
    kind: Literal["schedule", "optimizer"]
    same: bool
    differences: tuple[Difference, ...] = ()
    first_step: int | None = None
    max_gap: float = 0.0
    """Of schedules, a share of the peak rate. Of optimizers whose rules differ, a share of the update."""
    max_gap_step: int | None = None
    """Where the rates are furthest apart."""
    gradients: tuple[Parting, ...] = ()
    steps: int | None = None
    """How many steps of the rates were compared."""
    notes: tuple[str, ...] = ()
    rates: Overlay | None = field(default=None, repr=False, compare=False)
    """The two schedules, ready to be drawn."""

    @property
    def summary(self) -> str:
        unit = self.rates.unit if self.rates else "step"
        if self.same:
            return f"same over all {self.steps:,} {unit}s" if self.kind == "schedule" else "same"
        if self.first_step is None:
            return "different, though not in the updates that were tried"
        begins = f"different from {unit} {self.first_step:,}"
        if self.max_gap == float("inf"):
            return f"{begins}, and in places only one of them is finite"
        if self.gradients:
            return f"{begins}, by up to {percent(self.max_gap)} of the update"
        if self.max_gap_step is None:
            return f"{begins}, though the rates agree"
        return f"{begins}, by up to {percent(self.max_gap)} of the peak (at {unit} {self.max_gap_step:,})"


def percent(share: float) -> str:
    return "not finite" if share == float("inf") else f"{100 * share:.3g}%" if share else "0"


def told_apart(a: Any, b: Any) -> tuple[str, ...]:
    """Both as text, with as many digits as it takes to tell them apart."""
    for digits in (6, 10, 17):
        texts = tuple(f"{x:.{digits}g}" if isinstance(x, float) else "none" if x is None else str(x) for x in (a, b))
        if texts[0] != texts[1]:
            break
    return texts
