"""A call of any name that works as it stands: its defaults, and a usual value for each required argument."""

import re
from dataclasses import dataclass
from typing import Any

from optlab.specs.binding import Binder
from optlab.specs.calls import Kind
from optlab.specs.notes import collecting_notes
from optlab.specs.parameters import Role
from optlab.specs.recipes import read_expression
from optlab.specs.registry import Entry
from optlab.specs.request import Request
from optlab.specs.signatures import REQUIRED
from optlab_schedules.errors import SpecError

RATE, STEPS = 0.1, 100

_TORCH_LIST = "[torch.LinearLR(optimizer, total_iters=10), torch.ExponentialLR(optimizer, 0.99)]"
_SGDR_CYCLE = "{'init_value': 0, 'peak_value': 0.1, 'warmup_steps': 5, 'decay_steps': 50}"
_USUAL = {  # patterns for NAME:ARGUMENT; the first match wins
    r".*SequentialLR:milestones|.*join_schedules:boundaries": "[10]",
    r"torch.*:schedulers": _TORCH_LIST,
    r"optax.*:schedules": "[optax.linear_schedule(0, 0.1, 10), optax.cosine_decay_schedule(0.1, 90)]",
    r"optax.warmup.*:init_value": "0",
    r"optax.scale:step_size": "-0.1",
    r"optax.*:step_size_fn": "optax.linear_schedule(1, 0, 100)",
    r"optax.*:\*args": "optax.clip_by_global_norm(1), optax.adam(0.1)",
    r"optax.*:opt": "optax.adam(0.1)",
    r"optax.*:cosine_kwargs": f"[{_SGDR_CYCLE}] * 2",
    r"keras.*:schedule": "lambda epoch: 0.1 * 0.9**epoch",
    r"garden.*:schedule": "garden.cosine(0.1, 100)",
    r"garden.step_cosine.*:boundaries": "[0, 50, 100]",
    r"axolotl.*:inner_schedule": "transformers.get_cosine_schedule_with_warmup(optimizer, 10, 100)",
    r".*:(milestones|boundaries)|timm.MultiStep.*:decay_t": "[30, 60]",
    r".*:values": "[0.1, 0.01, 0.001]",
    r".*:step_rules": "'1:30,0.1:60,0.01'",
    r".*:periods": "[100]",
    r".*Multiplicative.*:lr_lambda": "lambda n: 0.99",
    r".*:lr_lambda": "lambda n: 1 / (1 + n)",
    r".*:param_name": "'lr'",
    r".*:(name|interpolate_type|lr_decay_style)": "'cosine'",
    r".*:wd_incr_style": "'constant'",
    r".*:\w*warmup\w*": "10",
    r".*:(step_size|decay_t|num_decay_steps|jagged_restart_steps)": "30",
    r".*:(T_0|first_decay_steps|step_size_up)": "50",
    r".*:(\w*steps|T_max|t_initial|d_model)": str(STEPS),
    r".*:every_k_schedule": "4",
    r".*:(base_lr|base_learning_rate|cycle_min_lr|swa_lr|weight_decay|\w+_wd|l1|l2|l2_shrinkage)": "0.01",
    r".*:(init_lr|start_lr|min_lr|end_value)": "0",
    r".*Exp.*:gamma": "0.99",
    r".*:(decay_rate|constant_lr_ratio)": "0.5",
    r".*:(decay|beta1)": "0.9",
    r".*:beta2": "0.999",
    r".*:epsilon": "1e-7",
    r".*:lr_power": "-0.5",
    r".*:(power|max|max_delta|max_norm|clip_norm|threshold)": "1",
    r".*": str(RATE),
}
_ALSO = {  # where the signature lets an argument out, and the framework does not
    r"torch.OneCycleLR|mmengine.OneCycle.*": {"total_steps": "100"},
    r"mmengine.(CosineAnnealing|Linear|Poly|Constant).*": {"end": "100"},
    r"transformers.get_cosine_with_min_lr.*": {"min_lr_rate": "0.1"},
    r"transformers.get_wsd_schedule": {"num_training_steps": "100"},
    r"(transformers|diffusers).get_scheduler": {"num_warmup_steps": "10", "num_training_steps": "100"},
    r"mmengine.OneCycle(LR|ParamScheduler)": {"eta_max": "0.1"},
    r"mmengine.CosineRestart.*": {"eta_min": "0"},
    r"optax.piecewise.*": {"boundaries_and_scales": "{30: 0.1, 60: 0.1}"},
}


@dataclass(frozen=True)
class Example:
    call: str
    value: Any
    """What the call builds. A scheduler's optimizer has the rate RATE."""


def example(entry: Entry, **keywords: object) -> Example | None:
    """None if the name refuses that call."""
    call = _call(entry, {name: repr(value) for name, value in keywords.items()})
    request = Request("schedule", optimizer_rate=RATE, optimizer_rate_is="default", steps=STEPS)
    try:
        with collecting_notes():
            kind: Kind | None = "problem" if entry.kind == "problem" else None
            return Example(call, Binder(request).bind(read_expression(call, request)[0], kind))
    except Exception as error:
        if entry.plugin or isinstance(error, SpecError):  # a plug-in may answer guessed arguments in any way
            return None
        raise


def _call(entry: Entry, keywords: dict[str, str]) -> str:
    first: list[str] = []
    named: dict[str, str] = {}
    for name, parameter in entry.parameters.items():
        if parameter.has(Role.BASE_RATE) or parameter.has(Role.UNUSED_OPTIMIZER):
            first += [name] * (parameter.positional and not named)
        elif parameter.default is REQUIRED and parameter.has(Role.OPTIMIZER_RATE):
            named[name] = str(RATE)
        elif parameter.default is REQUIRED and not parameter.has(Role.REQUEST):
            value = _usual(entry, name)
            if name.startswith("*"):
                first.append(value)
            else:
                named[name] = value
    for pattern, more in _ALSO.items() if entry.kind == "schedule" else ():
        named |= more if re.fullmatch(pattern, entry.spec) else {}
    arguments = ", ".join([*first, *(f"{name}={value}" for name, value in (named | keywords).items())])
    return f"{entry.spec}({arguments})"


def _usual(entry: Entry, argument: str) -> str:
    return next(text for pattern, text in _USUAL.items() if re.fullmatch(pattern, f"{entry.spec}:{argument}"))
