"""Finds the faults of a schedule before the run."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.notes import NoEffect
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import Steps
from optlab.specs.request import RunOptions
from optlab.specs.sources import Spec
from optlab_schedules import Schedule
from optlab_schedules.errors import brief
from optlab_schedules.findings import Finding, curve_findings

__all__ = ["Checked", "Finding", "check", "findings"]


@dataclass(frozen=True)
class Checked:
    schedule: Schedule
    steps: int
    findings: list[Finding]
    notes: tuple[str, ...]


def check(
    spec: Spec | Schedule,
    lr: Any = None,
    steps: int | None = None,
    overrides: building.Given = None,
    **options: Unpack[RunOptions],
) -> Checked:
    """Compare a schedule with its run, whose length is `steps` or the config's, and never the schedule's own."""
    schedule = building.schedule(spec, lr, steps, overrides, **options)
    length = schedule.run_length if steps is None else checked("steps", steps, Steps)
    if length is None:
        give = "--steps N and --steps-per-epoch N" if schedule.unit == "epoch" else "--steps N"
        raise NoLength(f"checking {brief(schedule.name)} needs the run's length, not its own. Give it with {give}.")
    notes = [text for text in schedule.notes if not isinstance(text, NoEffect)]
    if schedule.feedback:
        notes.append("this rate follows the loss, so there is no curve to check before the run")
    return Checked(schedule, length, findings(schedule, length), tuple(notes))


def findings(schedule: Schedule, steps: int) -> list[Finding]:
    """What is wrong with the schedule in a run of `steps`, in the order in which the run would meet it."""
    ignored = [Finding("no-effect", 0, _with_fix(text)) for text in schedule.notes if isinstance(text, NoEffect)]
    if schedule.feedback:
        return ignored
    if not schedule.groups:
        return ignored + curve_findings(schedule, steps)
    found: dict[tuple[str, int], Finding] = {}
    for index, group in enumerate(schedule.groups):
        for finding in curve_findings(group, steps):
            frozen = (finding.kind, finding.step, group(0)) == ("invalid-rate", 0, 0)  # a group may be given no rate
            if not frozen:
                named = replace(finding, message=f"in group {index}, {finding.message}")
                found.setdefault((finding.kind, finding.step), named)
    return ignored + sorted(found.values(), key=lambda finding: finding.step)


def _with_fix(text: str) -> str:
    return str(text) if text.endswith(".") else f"{text}. Remove it, or choose a schedule that uses it."
