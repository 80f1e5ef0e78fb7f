"""What `convert` needs to know of each framework, beyond the signatures of its dialect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

lazy import yaml

from optlab.analysis.porting import natives
from optlab.analysis.porting.drafts import OPTIMIZER, Code, Draft, call, tidy, written
from optlab.analysis.porting.forms import Form
from optlab.analysis.porting.lambdas import as_lambda
from optlab.specs import registry
from optlab_schedules.curves import Curve

type Formula = Callable[[list[Curve], list[float], int], Draft | Code | None]
"""From each group's curve and base rate, and the run's length."""


@dataclass(frozen=True)
class Target:
    name: str
    optimizers: str
    """The dialect that they come from."""
    native: Callable[[Form], Iterator[Draft]]
    formula: Formula | None = None
    wraps: bool = False
    """A scheduler takes the optimizer, and scales its rate. Otherwise the optimizer takes the schedule."""
    counts_updates: bool = False
    """The optimizer itself advances the schedule, so a loop cannot do that once an epoch."""
    chains: bool = False
    withheld: frozenset[str] = frozenset()
    """Arguments that optlab takes there, and the framework's own call does not."""
    text: Callable[[Any], str] = written


def _lambda_lr(curves: list[Curve], rates: list[float], length: int) -> Draft | None:
    each = [as_lambda(curve, length, share_of=rate) for curve, rate in zip(curves, rates, strict=True)]
    return None if None in each else call(natives.TORCH + "LambdaLR", OPTIMIZER, each if each[1:] else each[0])


def _lambda_decay(curves: list[Curve], rates: list[float], length: int) -> Draft | None:
    factor = as_lambda(curves[0], length, share_of=rates[0])
    return call(natives.PADDLE + "LambdaDecay", rates[0], factor) if factor else None


def _garden_sections(block: Draft) -> Iterator[tuple[str, dict[str, Any]]]:
    """A call's own section of the config, and those of the calls in it."""
    kind, keys = block.name.removeprefix("garden."), dict(block.keywords)
    if is_optimizer := registry.resolve(block.name).kind == "optimizer":
        rate = keys["learning_rate"]
        keys["learning_rate"] = rate if isinstance(rate, Draft) else call("garden.constant", learning_rate=rate)
    inner = [keys.pop(key) for key, value in list(keys.items()) if isinstance(value, Draft)]
    keys = {key: tidy(value) if isinstance(value, float) else value for key, value in keys.items()}
    if kind == "ema":
        yield kind, keys
    else:
        section = "optimizer" if is_optimizer else "warmup" if kind.endswith("_warmup") else "learning_rate"
        kind = kind.removesuffix("_warmup")
        yield section, {"type": kind} | ({kind: keys} if keys else {})
    for each in inner:
        yield from _garden_sections(each)


def _garden_config(draft: Draft) -> str:
    """What an `OptimizationConfig` takes."""
    found = dict(_garden_sections(draft))
    config = {name: found[name] for name in ("optimizer", "learning_rate", "warmup", "ema") if name in found}
    return yaml.safe_dump(config, sort_keys=False).rstrip()


def _jax_lambda(curves: list[Curve], rates: list[float], length: int) -> Code | None:
    return as_lambda(curves[0], length, "jnp")


def _plain_lambda(curves: list[Curve], rates: list[float], length: int) -> Code | None:
    return as_lambda(curves[0], length)


_LOOP_CLIPS = frozenset({"clip_grad_norm_", "clip_grad_value_"})

TARGETS = {
    target.name: target
    for target in (
        Target("torch", "torch", natives.torch, _lambda_lr, wraps=True, withheld=_LOOP_CLIPS),
        Target("optax", "optax", natives.optax, _jax_lambda, counts_updates=True, chains=True),
        Target("keras", "keras", natives.keras, counts_updates=True),
        Target("paddle", "paddle", natives.paddle, _lambda_decay, withheld=frozenset({"rescale_grad"})),
        Target("transformers", "torch", natives.transformers, _lambda_lr, wraps=True, withheld=_LOOP_CLIPS),
        Target(
            "garden",
            "garden",
            natives.garden,
            counts_updates=True,
            withheld=frozenset({"use_legacy_optimizer", "decay"}),
            text=_garden_config,
        ),
        Target("optlab", "optlab", natives.own, _plain_lambda, withheld=frozenset({"b1", "b2"})),
    )
}
