"""Rates that are no rates, and faults of shape: in the warmup, at a seam, and past the end of a decay."""

from functools import partial
from operator import lt

import numpy as np

from optlab_schedules.curves import Array, Constant, Undefined
from optlab_schedules.findings.lengths import too_short
from optlab_schedules.findings.structure import active, head_start, outline, repeats, seam
from optlab_schedules.findings.survey import Finding, Survey, leading
from optlab_schedules.schedule import values_at

ABSURD_RATE = 1e5
LONG_WARMUP = 0.8
"""Of the run. One-cycle schedules and some fine-tuning recipes climb for half of it."""
GAP = 0.15
"""Of the peak: a jump, or a shortfall at the top. BERT's recipe, a linear decay under a 10% warmup, is inside it."""
REBOUND = 0.01
"""Of the peak."""


def invalid_rate(run: Survey) -> Finding | None:
    def valid(rate: Array) -> Array:
        return (rate >= -1e-6 * run.peak) & (rate < ABSURD_RATE)  # sound arguments can end a hair below 0

    good = leading(valid(run.rates))
    if good == len(run.n):
        message = "the rate is 0 throughout, so the run does nothing. Look for a rate, a factor or a length of 0."
        return None if run.peak else Finding("invalid-rate", 0, message)
    step = run.first(lambda rate: not valid(rate), run.n[good - 1], run.n[good]) if good else 0
    rate = run.at(step)
    horizon = run.schedule.horizon
    ran_out = step > 1 and (run.at(step - 1) < 0.5 * run.peak or (horizon is not None and step >= horizon))
    advice = too_short(run, horizon or step - 1) if ran_out and not rate >= ABSURD_RATE else ""
    if any(isinstance(part, Undefined) for part, _ in active(run.curve, step + 1)):
        fault = f"the schedule is not defined from {run.place(step)}: the framework raises an error, or computes NaN."
        return Finding("invalid-rate", step, f"{fault} {advice or 'Make it as long as the run.'}")
    if rate < 0:
        cost = "so the model climbs the loss. A decay has run past 0: stop it there with max(0, ...)."
    elif np.isfinite(rate):
        cost = "which wrecks the parameters. Look for a placeholder, or a factor above 1."
    else:
        cost = "which destroys every parameter. Look for a division by 0, or a root of a negative number."
    return Finding("invalid-rate", step, f"the rate is {rate:.3g} at {run.place(step)}, {cost} {advice}".strip())


def too_long_a_warmup(run: Survey) -> Finding | None:
    length, last = run.warmup, run.steps - 1
    if length == np.inf:
        if not run.at(0) <= 1.01 * (run.at(run.stride) - run.at(0)):  # a range test starts from a rate of its own
            return None
        message = f"the warmup never ends: the rate climbs to {run.peak:.3g} and on. Cap it, as in min(n / warmup, 1)."
        return Finding("warmup-too-long", last, message)
    if length >= LONG_WARMUP * run.steps and length > run.stride:
        target = max(run.at(length), run.at(length - 1))
        cost = f"that leaves only {run.count(run.steps - length)} after it"
        if length >= run.steps:
            cost = f"it never ends, and the highest rate is {run.peak:.3g}"
            cost += f", not {target:.3g}" if target > 1.01 * run.peak else ""
        by_epoch = run.stride > 1 or run.unit == "epoch"
        fix = "The schedule advances only once an epoch. Step it every update, or shorten" if by_epoch else "Shorten"
        message = (
            f"the warmup is {run.count(length)} and the run is {run.count(run.steps)}: {cost}. {_curved(run, target)}"
            f"{fix} the warmup; a tenth of the run is {run.count(max(run.steps / 10, 1))}."
        )
        return Finding("warmup-too-long", int(min(length, last)), message)
    top = run.at(length)
    if length > 1 and run.peak < top / (1 - GAP) and GAP < (lost := head_start(run.curve, length + run.stride)) < 1:
        stated = run.at(length + run.stride) / (1 - lost)
        message = (
            f"the rate tops out at {run.peak:.3g}, short of the stated {stated:.3g}: the decay counts from "
            f"{run.unit} 0, under a warmup of {run.count(length)}. Shorten the warmup, or start the decay after it."
        )
        return Finding("warmup-too-long", int(length), message)
    return None


def _curved(run: Survey, target: float) -> str:
    if not run.at(0) < 0.5 * target < run.at(run.warmup // 5):
        return ""
    half = run.first(lambda rate: rate >= target / 2, 0, run.warmup // 5)
    return f"It is not linear, either: the rate is half way up by {run.place(half)}. "


def jump(run: Survey) -> Finding | None:
    """Pieces that do not meet. Drops between flat stretches and restarts are meant."""
    for index in np.flatnonzero(np.abs(np.diff(run.rates)) > GAP * run.peak)[:50]:
        step = _steepest(run, int(run.n[index]), int(run.n[index + 1]))
        earlier, before, after, later = values_at(run.curve, np.maximum(step + run.stride * np.arange(-2, 2), 0))
        slope, onward = before - earlier, later - after
        # Where the piece before might have led by itself, and what the next piece may have moved already.
        reach = before + 3 * slope, before, before * before / earlier if earlier > 0 else before
        gap = max(min(reach) - after, after - max(reach)) - 3 * abs(onward)
        if step < 2 * run.stride or not gap > GAP * run.peak:
            continue
        pieces = seam(run.curve, step - 1, step)
        ramping = (
            slope > 0 and index < run.climb and (step <= 3 * run.stride or earlier > run.at(step - 3 * run.stride))
        )
        if ramping and (pieces or not (onward > 0 or repeats(run.curve, step))):
            cause = "The warmup does not end where the next piece begins. Give both the same rate."
        elif pieces and not all(isinstance(piece, Constant) for piece in pieces) and (slope or onward):
            restart = after > before and (slope == 0 or (outline(pieces[0]) == outline(pieces[1]) and onward < 0))
            if restart or (onward > 0 and after < before) or repeats(run.curve, step):
                continue
            cause = "A piece does not begin where the one before it ends. Start it from that rate, on its own clock."
        else:
            continue
        change = f"{'falls' if after < before else 'leaps'} from {before:.3g} to {after:.3g}"
        return Finding(
            "jump", step, f"the rate {change} at {run.place(step)}, by {run.share(abs(after - before))}. {cause}"
        )
    return None


def _steepest(run: Survey, low: int, high: int) -> int:
    start, end = run.at(low), run.at(high)
    return run.first(lambda rate: abs(rate - end) < abs(rate - start), low, high)


def rebound(run: Survey) -> Finding | None:
    """A decay that turns round and climbs, with nothing in it that says it should."""
    change = np.diff(run.rates)
    moves = np.flatnonzero(np.abs(change) > 1e-13 * run.peak)
    rising = change[moves] > 0
    for turn in np.flatnonzero(~rising[:-1] & rising[1:])[:50]:
        fall, rise = moves[turn], moves[turn + 1]
        step = run.extreme(run.n[fall : rise + 2], run.rates[fall : rise + 2], -1)
        low = run.at(step)
        leaves = run.first(partial(lt, low), step, run.n[rise + 1])
        summit = moves[turn + leading(rising[turn + 1 :])] + 1
        if run.rates[summit] - low <= REBOUND * run.peak or repeats(run.curve, leaves):
            continue
        # An overrun retraces the decay. A new phase or a declared rise does not.
        if seam(run.curve, step - 1, leaves - _is_round(run, step)) or not _retraces(run, step, leaves):
            continue
        message = (
            f"the rate reaches {low if low > 1e-12 * run.peak else 0:.3g} at {run.place(step)} and then climbs back, "
            f"to {run.rates[summit]:.3g} ({run.share(run.rates[summit])}) by {run.place(run.n[summit])}, undoing the "
            f"decay. {too_short(run, step)}"
        )
        return Finding("rebound", step, message)
    return None


def _is_round(run: Survey, step: int) -> bool:
    """Like the bottom of a cosine. A list of schedulers begins a new piece just after one, though it is one wave."""
    far, near, low, rise, further = values_at(run.curve, np.maximum(step + np.arange(-2, 3), 0))
    return bool(far - low > 3 * (near - low) and further - low > 3 * (rise - low))


def _retraces(run: Survey, step: int, leaves: int) -> bool:
    """Whether the rate came down to the bottom by degrees, and leaves it by degrees, as their mirror image."""
    low, width = run.at(step), leaves - step
    near, far = (run.at(step - times * width) - low for times in (1, 2))
    rise = run.at(leaves) - low
    return (far > near or step < 2 * width) and (run.at(leaves + width) - low > rise or rise <= 1.01 * near)
