"""Moves a job's data and swept settings to the GPU once, so that no step has to."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.fields import mapped
from optlab.engine.loop import Job
from optlab.engine.rounding import Arithmetic, Rounded


class Setting(Rounded):
    """Float64 on the GPU, until it meets an array and takes that one's type. As a subclass, NumPy asks it first.

    `host` gives the same values on the host, so that a rule can branch on them without waiting for the GPU.
    """

    __slots__ = ("host",)

    def __init__(self, array: Array, arithmetic: Arithmetic, host: Callable[[], Any] | None = None) -> None:
        super().__init__(array, arithmetic)
        self.host = host

    def __bool__(self) -> bool:
        return bool(self.host()) if self.host else super().__bool__()

    def apply(self, function: Callable[..., Any], operands: Any, keywords: Any) -> Any:
        flat = [item for operand in operands for item in (operand if isinstance(operand, list | tuple) else [operand])]
        if leader := next((item.arithmetic for item in flat if type(item) is Rounded), None):
            cast = [_cast(operand, leader) for operand in operands]
            return leader.result(function(*map(leader.operand, cast), **keywords))
        result = Setting(function(*map(self.arithmetic.operand, operands), **keywords), self.arithmetic)
        if all(item.host if isinstance(item, Setting) else type(item) in (int, float) for item in operands):
            result.host = lambda: function(
                *(x.host() if isinstance(x, Setting) and x.host else x for x in operands), **keywords
            )
        return result


def _cast(operand: Any, leader: Arithmetic) -> Any:
    if isinstance(operand, list | tuple):
        return type(operand)(_cast(item, leader) for item in operand)
    if not isinstance(operand, Setting) or operand.array.dtype.kind != "f":
        return operand
    return Rounded(leader.round(operand.array) if leader.rounds_settings else operand.array.astype(leader.wide), leader)


def as_setting(array: Array, xp: ModuleType) -> Setting:
    return Setting(xp.asarray(np.asarray(array, float)), Arithmetic(np.dtype(float), xp), lambda: array)


def on_gpu(job: Job, xp: ModuleType) -> Job:
    """The job for `advance` to run. Its problem can no longer draw: that stays on the host."""

    def moved(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return as_setting(value, xp)
        return mapped(value, moved) if is_dataclass(value) and not isinstance(value, type) else value

    members = [
        replace(m, rule=moved(m.rule), before=tuple(map(moved, m.before)), after=moved(m.after)) for m in job.members
    ]
    twin = replace(job, problem=moved(job.problem))
    vars(twin).update(members=members, schedules=job.schedules)
    return twin
