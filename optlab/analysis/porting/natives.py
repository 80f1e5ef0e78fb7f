"""How each framework writes the usual forms of schedule. A writer offers whatever comes close: each offer is read
back and compared, so one that does not fit, or that the framework refuses, simply loses."""

from collections.abc import Iterator
from itertools import islice

from optlab.analysis.porting.drafts import OPTIMIZER, Draft, call
from optlab.analysis.porting.forms import Form

TORCH = "torch.optim.lr_scheduler."
KERAS = "keras.optimizers.schedules."
PADDLE = "paddle.optimizer.lr."


def _unless[T](value: T, default: T) -> T | None:
    return None if value == default else value


def _whole(number: float) -> int:
    return max(round(number), 1)


def optax(f: Form) -> Iterator[Draft]:
    rise = {"init_value": f.start, "peak_value": f.peak, "warmup_steps": f.warmup}
    if f.warmup and f.kind == "flat":
        yield call("optax.linear_schedule", f.start, f.peak, transition_steps=f.warmup)
    elif f.warmup and f.kind == "cosine" and not f.hold:
        yield call("optax.warmup_cosine_decay_schedule", **rise, decay_steps=f.total, end_value=f.end or None)
    elif f.warmup and f.kind == "exponential":
        more = {"staircase": f.stairs or None, "end_value": f.end or None}
        yield call(
            "optax.warmup_exponential_decay_schedule", **rise, transition_steps=f.span, decay_rate=f.factor, **more
        )
    elif f.kind == "restarts" and not f.warmup:
        yield call("optax.sgdr_schedule", list(islice(_cycles(f), 20)))
    elif f.begin:
        first = call("optax.linear_schedule", f.start, f.peak, transition_steps=f.warmup)
        first = first if f.warmup else call("optax.constant_schedule", f.peak)
        for then in _optax_decay(f):
            yield call("optax.join_schedules", [first, then], boundaries=[f.begin])
    else:
        yield from _optax_decay(f)


def _cycles(f: Form) -> Iterator[dict[str, float]]:
    done, length, peak = 0.0, float(f.span), f.peak
    while done < f.cycles * f.span:
        yield {
            "init_value": peak,
            "peak_value": peak,
            "warmup_steps": 0,
            "decay_steps": _whole(length),
            "end_value": f.end,
        }
        done, length, peak = done + length, length * f.growth, f.end + (peak - f.end) * f.factor


def _optax_decay(f: Form) -> Iterator[Draft]:
    match f.kind:
        case "flat":
            yield call("optax.constant_schedule", f.peak)
        case "cosine":
            yield call("optax.cosine_decay_schedule", f.peak, decay_steps=f.span, alpha=f.floor or None)
        case "polynomial" if f.power == 1:
            yield call("optax.linear_schedule", f.peak, f.end, transition_steps=f.span)
        case "polynomial":
            yield call("optax.polynomial_schedule", f.peak, f.end, power=f.power, transition_steps=f.span)
        case "exponential":
            more = {"staircase": f.stairs or None, "end_value": f.end or None}
            yield call("optax.exponential_decay", f.peak, transition_steps=f.span, decay_rate=f.factor, **more)
        case "steps":
            yield call("optax.piecewise_constant_schedule", f.peak, dict(zip(f.drops, f.ratios, strict=True)))


def keras(f: Form) -> Iterator[Draft]:
    """Only its cosine has a warmup."""
    rise = {"warmup_target": f.peak, "warmup_steps": f.warmup} if f.warmup else {}
    match f.kind:
        case "flat" if f.warmup:
            yield call(KERAS + "PolynomialDecay", f.start, decay_steps=f.warmup, end_learning_rate=f.peak)
        case "flat":
            yield call(KERAS + "ExponentialDecay", f.peak, decay_steps=1, decay_rate=1.0)
        case "cosine":
            yield call(KERAS + "CosineDecay", f.start, decay_steps=f.span, alpha=f.floor or None, **rise)
        case "polynomial":
            more = {"end_learning_rate": f.end, "power": _unless(f.power, 1)}
            yield call(KERAS + "PolynomialDecay", f.peak, decay_steps=f.span, **more)
        case "exponential":
            more = {"decay_rate": f.factor, "staircase": f.stairs or None}
            yield call(KERAS + "ExponentialDecay", f.peak, decay_steps=f.span, **more)
        case "steps":
            boundaries = [f.warmup + drop - 1 for drop in f.drops]
            yield call(KERAS + "PiecewiseConstantDecay", boundaries=boundaries, values=list(f.levels))
        case "restarts":
            more = {"t_mul": f.growth, "m_mul": _unless(f.factor, 1), "alpha": f.floor or None}
            yield call(KERAS + "CosineDecayRestarts", f.peak, first_decay_steps=f.span, **more)
        case "inverse_time":
            yield call(KERAS + "InverseTimeDecay", f.peak, decay_steps=1, decay_rate=f.factor)


def torch(f: Form) -> Iterator[Draft]:
    """Its LinearLR cannot start from 0."""
    if not f.warmup:
        yield from _torch_decay(f)
        return
    rise = call(TORCH + "LinearLR", OPTIMIZER, start_factor=f.start / f.peak, total_iters=f.warmup)
    if f.kind == "flat":
        yield rise
    else:
        for then in _torch_decay(f):
            yield call(TORCH + "SequentialLR", OPTIMIZER, [rise, then], milestones=[f.begin])


def _torch_decay(f: Form) -> Iterator[Draft]:
    def scheduler(name: str, **keywords: object) -> Draft:
        return call(TORCH + name, OPTIMIZER, **keywords)

    match f.kind:
        case "flat":
            yield scheduler("ConstantLR", factor=1.0)
        case "cosine":
            yield scheduler("CosineAnnealingLR", T_max=f.span, eta_min=f.end or None)
        case "polynomial" if f.power == 1:
            yield scheduler("LinearLR", start_factor=1.0, end_factor=f.floor, total_iters=f.span)
        case "polynomial":
            yield scheduler("PolynomialLR", total_iters=f.span, power=f.power)
        case "exponential" if f.stairs:
            yield scheduler("StepLR", step_size=f.span, gamma=f.factor)
        case "exponential":
            yield scheduler("ExponentialLR", gamma=f.factor ** (1 / f.span))
        case "steps":
            yield scheduler("MultiStepLR", milestones=list(f.drops), gamma=f.ratios[0])
        case "restarts":
            more = {"T_mult": _unless(_whole(f.growth), 1), "eta_min": f.end or None}
            yield scheduler("CosineAnnealingWarmRestarts", T_0=f.span, **more)


def transformers(f: Form) -> Iterator[Draft]:
    """Its optimizers are torch's, so torch's schedulers do where it has none of its own."""

    def scheduler(name: str, **keywords: object) -> Draft:
        return call(f"transformers.get_{name}", OPTIMIZER, num_warmup_steps=f.warmup, **keywords)

    match f.kind:
        case "flat" if not f.warmup:
            yield call("transformers.get_constant_schedule", OPTIMIZER)
        case "flat":
            yield scheduler("constant_schedule_with_warmup")
        case "inverse_sqrt":
            yield scheduler("inverse_sqrt_schedule", timescale=None if f.warmup else 1)
        case "cosine" | "polynomial" if f.hold:
            lengths = {"num_stable_steps": f.hold, "num_decay_steps": f.span}
            shape = "cosine" if f.kind == "cosine" else "linear"
            yield scheduler("wsd_schedule", **lengths, decay_type=shape, min_lr_ratio=f.floor or None)
        case "cosine" if f.end:
            yield scheduler("cosine_with_min_lr_schedule_with_warmup", num_training_steps=f.total, min_lr=f.end)
        case "cosine":
            yield scheduler("cosine_schedule_with_warmup", num_training_steps=f.total)
        case "polynomial" if f.end or f.power != 1:
            yield scheduler(
                "polynomial_decay_schedule_with_warmup", num_training_steps=f.total, lr_end=f.end, power=f.power
            )
        case "polynomial":
            yield scheduler("linear_schedule_with_warmup", num_training_steps=f.total)
        case "restarts" if f.cycles:
            lengths = {"num_training_steps": f.warmup + f.cycles * f.span, "num_cycles": f.cycles}
            yield scheduler("cosine_with_hard_restarts_schedule_with_warmup", **lengths)
        case "exponential" | "steps" | "restarts":
            yield from torch(f)


def paddle(f: Form) -> Iterator[Draft]:
    if not f.warmup:
        yield from _paddle_decay(f)
        return
    for then in [f.peak] if f.kind == "flat" else _paddle_decay(f):
        yield call(PADDLE + "LinearWarmup", then, warmup_steps=f.warmup, start_lr=f.start, end_lr=f.peak)


def _paddle_decay(f: Form) -> Iterator[Draft]:
    match f.kind:
        case "cosine":
            yield call(PADDLE + "CosineAnnealingDecay", f.peak, T_max=f.span, eta_min=f.end or None)
        case "polynomial":
            yield call(PADDLE + "PolynomialDecay", f.peak, decay_steps=f.span, end_lr=f.end, power=_unless(f.power, 1))
        case "exponential" if f.stairs:
            yield call(PADDLE + "StepDecay", f.peak, step_size=f.span, gamma=f.factor)
        case "exponential":
            yield call(PADDLE + "ExponentialDecay", f.peak, gamma=f.factor ** (1 / f.span))
        case "steps":
            yield call(PADDLE + "PiecewiseDecay", boundaries=list(f.drops), values=list(f.levels))
        case "restarts":
            more = {"T_mult": _unless(_whole(f.growth), 1), "eta_min": f.end or None}
            yield call(PADDLE + "CosineAnnealingWarmRestarts", f.peak, T_0=f.span, **more)
        case "inverse_time":
            yield call(PADDLE + "InverseTimeDecay", f.peak, gamma=f.factor)


def garden(f: Form) -> Iterator[Draft]:
    """Its decays count from step 0, warmup or not, unless they are given an offset."""
    for decay in _garden_decay(f):
        rise = {"warmup_steps": f.warmup, "warmup_learning_rate": f.start}
        yield call("garden.linear_warmup", schedule=decay, **rise) if f.warmup else decay


def _garden_decay(f: Form) -> Iterator[Draft]:
    common = {"initial_learning_rate": f.peak, "decay_steps": f.span, "offset": f.warmup or None}
    match f.kind:
        case "flat":
            yield call("garden.constant", learning_rate=f.peak)
        case "cosine":
            yield call("garden.cosine", **common, alpha=f.floor)
        case "polynomial":
            yield call("garden.polynomial", **common, end_learning_rate=f.end, power=f.power)
        case "exponential":
            yield call("garden.exponential", **common, decay_rate=f.factor, staircase=f.stairs)
        case "steps":
            yield call("garden.stepwise", boundaries=[f.warmup + drop - 1 for drop in f.drops], values=list(f.levels))
        case "inverse_sqrt":
            yield call("garden.power", initial_learning_rate=f.peak * max(f.warmup, 1) ** 0.5, power=-0.5)


def own(f: Form) -> Iterator[Draft]:
    def schedule(name: str, **keywords: object) -> Draft:
        return call(name, lr=f.peak, warmup=f.warmup or None, end=f.end or None, **keywords)

    match f.kind:
        case "flat":
            yield schedule("constant")
        case "cosine" | "polynomial" if f.hold:
            yield schedule("wsd", steps=f.total, decay=f.span, shape="cosine" if f.kind == "cosine" else None)
        case "cosine":
            yield schedule("cosine", steps=f.total)
        case "polynomial":
            yield schedule("linear" if f.power == 1 else "polynomial", steps=f.total, power=_unless(f.power, 1))
        case "exponential" if f.stairs:
            yield schedule("step", gamma=f.factor, every=f.span)
        case "exponential":
            yield schedule("exponential", gamma=f.factor ** (1 / f.span))
        case "steps":
            yield schedule("step", gamma=f.ratios[0], milestones=[f.warmup + drop for drop in f.drops])
        case "restarts":
            yield schedule("restarts", period=f.span, growth=_unless(f.growth, 1), gamma=_unless(f.factor, 1))
        case "inverse_sqrt":
            yield schedule("inverse_sqrt")
