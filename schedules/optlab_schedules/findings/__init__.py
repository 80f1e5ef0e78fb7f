"""Faults of a schedule in a run of a given length. They are read off its rates, so no spelling hides one."""

from optlab_schedules.findings.faults import invalid_rate, jump, rebound, too_long_a_warmup
from optlab_schedules.findings.lengths import ends_early, unfinished
from optlab_schedules.findings.survey import Finding, Survey
from optlab_schedules.schedule import Schedule

__all__ = ["Finding", "curve_findings"]


def curve_findings(schedule: Schedule, steps: int) -> list[Finding]:
    """What is wrong with the curve over a run of `steps`. A fault that follows from another is left out."""
    run = Survey(schedule, steps)
    if invalid := invalid_rate(run):
        return [invalid]
    length = rebound(run) or ends_early(run)
    warmup = too_long_a_warmup(run)
    found = [warmup, jump(run), length or (None if warmup and run.warmup >= steps else unfinished(run))]
    return sorted(filter(None, found), key=lambda finding: finding.step)
