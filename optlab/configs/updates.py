"""What a stack does with its optimizer: hand its rate to a scheduler, clip the gradient, spare tensors the decay."""

from dataclasses import replace
from typing import Any, Literal

from optlab.configs.config import Config
from optlab.specs.binding import Binder
from optlab.specs.calls import Argument, Call
from optlab.specs.notes import note
from optlab.specs.request import Request
lazy from optlab.optimizers import Optimizer
lazy from optlab.rules.exclusion import ByName


def holding(rate: Argument) -> Argument:
    """A scheduler's `optimizer` argument. It carries only the rate, so that the real one need not be one optlab has."""
    return Argument(Call("torch.optim.SGD", place=rate.place).given(lr=rate), uses=frozenset({"optimizer"}))


def constant(rate: Argument) -> Call:
    return Call("optlab.constant", place=rate.place).given(lr=rate)


def per_tensor_rates(keys: list[Config]) -> None:
    """These keys treat some tensors differently, in a way that takes the model to know."""
    for key in (key for key in keys if key.on):
        if key.request.kind != "schedule":
            key.refuse("treats some tensors differently, which optlab does not compute")
        note(f"this is the base rate; {key.path} may give some tensors a multiple of it")


def clipped(optimizer: Call | None, limit: Any, by: Literal["norm", "value"] = "norm") -> Call | None:
    if not (optimizer and limit):
        return optimizer
    note(f"gradients are clipped to a {'global norm' if by == 'norm' else 'value'} of {limit}")
    return optimizer.given(**{f"clip_grad_{by}_": limit})


def sparing(pattern: str, built: Optimizer) -> Optimizer:
    """The same, but with no weight decay for the tensors whose names match."""
    if not built.settings["weight_decay"]:
        return built
    note("biases and norms get no weight decay; they are told by their names")
    spared = Call(built.name).given(**{**built.settings, "weight_decay": 0.0})
    return replace(built, rule=ByName((pattern,), Binder(Request("optimizer")).bind(spared).rule, built.rule))
