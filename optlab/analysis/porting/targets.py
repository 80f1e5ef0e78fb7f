"""What `convert` needs to know of each framework, beyond the signatures of its dialect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

lazy import yaml

from optlab.analysis.porting import natives
from optlab.analysis.porting.drafts import OPTIMIZER, Code, Draft, call, tidy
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
    text: Callable[[Any], str] = lambda draft: draft.text if isinstance(draft, Code) else str(draft)


def _lambda_lr(curves: list[Curve], rates: list[float], length: int) -> Draft | None:
    each = [as_lambda(curve, length, share_of=rate) for curve, rate in zip(curves, rates, strict=True)]
    return None if None in each else call(natives.TORCH + "LambdaLR", OPTIMIZER, each if each[1:] else each[0])


def _lambda_decay(curves: list[Curve], rates: list[float], length: int) -> Draft | None:
    factor = as_lambda(curves[0], length, share_of=rates[0])
    return call(natives.PADDLE + "LambdaDecay", rates[0], factor) if factor else None


def _garden_config(draft: Draft) -> str:
    """The sections of an `OptimizationConfig`."""
    config: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        return (
            list(map(plain, value))
            if isinstance(value, list | tuple)
            else tidy(value)
            if isinstance(value, float)
            else value
        )

    def add(section: str, block: Draft) -> None:
        kind, keys = block.name.removeprefix("garden.").removesuffix("_warmup"), dict(block.keywords)
        inner, ema = keys.pop("learning_rate" if section == "optimizer" else "schedule", None), keys.pop("ema", None)
        keys = {key: plain(value) for key, value in keys.items()}
        config[section] = keys if section == "ema" else {"type": kind} | ({kind: keys} if keys else {})
        if inner is not None:
            add_any(inner if isinstance(inner, Draft) else call("garden.constant", learning_rate=inner))
        if ema:
            add("ema", ema.given(average_decay=ema.built().decay))

    def add_any(block: Draft) -> None:
        kind = registry.resolve(block.name).kind
        add(
            "optimizer" if kind == "optimizer" else "warmup" if block.name.endswith("_warmup") else "learning_rate",
            block,
        )

    add_any(draft)
    order = [section for section in ("optimizer", "learning_rate", "warmup", "ema") if section in config]
    return yaml.safe_dump({section: config[section] for section in order}, sort_keys=False).rstrip()


_LOOP_CLIPS = frozenset({"clip_grad_norm_", "clip_grad_value_"})

TARGETS = {
    target.name: target
    for target in (
        Target("torch", "torch", natives.torch, _lambda_lr, wraps=True, withheld=_LOOP_CLIPS),
        Target(
            "optax", "optax", natives.optax, lambda c, _, n: as_lambda(c[0], n, "jnp"), counts_updates=True, chains=True
        ),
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
        Target("optlab", "optlab", natives.own, lambda c, _, n: as_lambda(c[0], n), withheld=frozenset({"b1", "b2"})),
    )
}
