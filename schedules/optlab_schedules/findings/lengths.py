"""Schedules that are shorter or longer than their run."""

import numpy as np

from optlab_schedules.curves import Clock, Decay, Exponential, Piecewise
from optlab_schedules.findings.structure import active, repeats
from optlab_schedules.findings.survey import Finding, Survey, leading, percent
from optlab_schedules.schedule import values_at

IDLE = ((1e-2, 0.98), (5e-3, 0.6), (1e-3, 0.5), (1e-4, 0.25), (1e-9, 0.05))
"""Shares of the peak, each with the share of the run that may be spent at or below it."""
LEFT_OVER = 0.1
"""Of a decay's fall, when the run ends."""


def ends_early(run: Survey) -> Finding | None:
    last, horizon = run.at(run.steps - 1), run.schedule.horizon or run.steps
    if 0.3 * run.at(run.steps // 2) < last < 0.9 * run.at(run.steps // 2):  # a power law gets low, and never ends
        return None
    ran_out = horizon <= (1 - IDLE[-1][1]) * run.steps
    for level, allowed in IDLE:
        step = _stays_below(run, level * run.peak * (1 + 1e-6))
        if run.steps - step >= max((IDLE[-1][1] if ran_out and level <= 1e-4 else allowed) * run.steps, 2 * run.stride):
            break
    else:
        return None
    state = f"below {level * run.peak:.3g} ({percent(level)} of the peak)"
    held = _stays_below(run, last)
    is_level = run.steps - held >= (run.steps - step) / 4 and run.at(held) == last
    if is_over := is_level and run.at(held - 1) - last > 1e-20 * run.peak:  # and not by underflow
        step, state = held, f"{last:.3g} ({run.share(last)})" if last else "0"
    if ran_out or (is_over and not last):
        advice = too_short(run, horizon if ran_out else step)
    elif run.unit == "update" and run.stride == 1:
        advice = "A decay that is sized in epochs may be stepped every batch. Step it once an epoch, or slow it down."
    else:
        advice = "Slow the decay down."
    cost = f"{percent(1 - step / run.steps)} of the run does {'next to ' * bool(run.at(step))}nothing"
    return Finding("ends-early", step, f"the rate is {state} from {run.place(step)}, so {cost}. {advice}")


def _stays_below(run: Survey, limit: float) -> int:
    """The step from which the rate is never above the limit again; the run's length if there is none."""
    busy = len(run.n) - leading(run.rates[::-1] <= limit)
    return run.first(lambda rate: rate <= limit, run.n[busy - 1], run.n[busy]) if busy < len(run.n) else run.steps


def _resize(run: Survey, end: float) -> tuple[str, str]:
    """How the schedule's length and the run's differ, and the change that would make them agree."""
    the_run = f"the run is {run.count(run.steps)}"
    if not run.length_setting:
        return f"The schedule ends at {run.place(end)}, {the_run}", "make it as long as the run"
    name, value = run.length_setting
    pace = run.curve.ticks / run.curve.updates if isinstance(run.curve, Clock) else 1
    wanted = round(value + (run.steps - (run.schedule.horizon or end)) * pace)
    clock = f", counted {pace:g} to an update" if pace > 1 else f", counted in epochs of {1 / pace:g}" * (pace < 1)
    fix = f"set {name} to {wanted}" if 0 < wanted != value else "make it as long as the run"
    return f"{name} is {value:.15g}{clock}, {the_run}", fix


def too_short(run: Survey, end: float) -> str:
    mismatch, fix = _resize(run, end)
    times = run.steps / max(end, 1)
    if times < 1.9 or run.unit == "epoch":
        return f"{mismatch}: {fix}."
    return (
        f"{mismatch}: {times:,.3g} times as long. If the schedule is stepped per process or micro-batch, or sized in "
        f"epochs, step it less often; otherwise {fix}."
    )


def unfinished(run: Survey) -> Finding | None:
    """The run ends on the first descent, well before the bottom."""
    last, step = run.at(run.steps - 1), run.steps - 1
    if (np.diff(run.rates[run.climb - 1 :]) > 1e-12 * run.peak).any() or run.warmup >= run.steps:
        return None
    n, rates = run.onwards
    end = leading(np.diff(rates) <= 1e-12 * run.peak) + 2
    finish = run.extreme(n[:end], np.maximum(rates[:end], 0), -1)
    low = max(run.at(finish), 0)
    if low < last and _is_planned(run, finish):
        left = (run.at(min(run.steps + run.stride, finish)) - low) / (run.peak - low)
        miscounted = run.warmup > 1 and abs(finish - run.warmup - run.steps) <= run.stride
        if left <= (0.75 if repeats(run.curve, step) else 0.01 if miscounted else LEFT_OVER):
            return None
        mismatch, fix = _resize(run, finish)
        if miscounted:
            mismatch += f", and the decay starts counting only after the warmup's {run.warmup:,.0f}"
        message = (
            f"the last rate is {last:.3g} ({run.share(last)}), and the decay would reach {low:.3g} only at "
            f"{run.place(finish)}, so the run ends before it has annealed. {mismatch}: {fix}."
        )
        return Finding("unfinished", step, message)
    decays_later = low < 0.5 * run.peak and finish > run.steps + run.stride
    if last > 0.99 * run.peak and run.steps > run.stride and (decays_later or _drops_ahead(run)):
        message = (
            f"the last rate is still {last:.3g} ({run.share(last)}): the decay has hardly begun when the run's "
            f"{run.count(run.steps)} are over. It was sized for a longer run, or is stepped too seldom. Shorten it."
        )
        return Finding("unfinished", step, message)
    return None


def _drops_ahead(run: Survey) -> bool:
    for part, step in active(run.curve, run.steps - 1):
        match part:
            case Piecewise((first, *_), (value, *later)) if step < first and min(later) < value:
                return True
            case Exponential(factor, period, stairs=True) if step < period and factor < 1:
                return True
    return False


def _is_planned(run: Survey, finish: int) -> bool:
    """Whether the decay aims for an end, as a cosine does. Exponentials, power laws and milestones just stop."""
    if any(isinstance(part, Decay) and step < part.length for part, step in active(run.curve, finish - 1)):
        return True
    begin = run.first(lambda rate: rate < run.peak, run.warmup, finish) - 1
    rates = values_at(run.curve, np.floor(np.linspace(begin, finish - 1, 17)))
    if len(set(rates)) < 8 or rates[-1] < 1e-30 * run.peak:
        return False
    return (run.schedule.horizon or 0) > run.steps or bool(rates[4] ** 2 > 1.001 * rates[0] * rates[8])
