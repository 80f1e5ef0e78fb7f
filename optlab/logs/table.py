"""What every reader returns, and what the names of its columns mean."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from optlab_schedules.curves import Array
from optlab_schedules.schedule import MAX_STEP

STEPS = (
    *("global_step", "current_steps", "num_updates", "update", "updates", "step", "steps", "iteration", "iter"),
    *("iter_num", "it", "_step", "batch", "epoch"),
)
"""In order of preference. W&B's own `Step` and `_step` count log calls, and so yield to the trainer's."""
LENGTHS = ("max_steps", "total_steps")
RUNS = ("run", "run_id", "run_name")
TAGS = ("tag", "key", "metric")
"""In a long table these say what each `value` is."""

_RATE = re.compile(r"(?<![a-z])(lrs?|learning[ _-]?rates?)(?![a-z])")
_NOT_A_RATE = re.compile(r"__m(in|ax)$|[-/](momentum|weight_decay)$")


class Labels(NamedTuple):
    codes: Array
    names: list[str]


@dataclass
class Table:
    names: list[str]
    """Of all the columns. Only those that may matter are read."""
    numbers: dict[str, Array] = field(default_factory=dict)
    """Masked where a row has no value, which is not the same as a logged NaN."""
    labels: dict[str, Labels] = field(default_factory=dict)
    length: int | None = None
    notes: list[str] = field(default_factory=list)


def leaf(name: str) -> str:
    """`brisk-river-7 - train/Global Step` is a `global_step`."""
    return re.split(r" - |/", name)[-1].strip().lower().replace(" ", "_")


def is_rate(name: str) -> bool:
    key = name.rpartition(" - ")[2].strip().lower()  # a W&B run may well be called lr-sweep
    return bool(_RATE.search(key)) and not _NOT_A_RATE.search(key)


def is_label(name: str) -> bool:
    return leaf(name) in (*RUNS, *TAGS)


def length_in(values: Array) -> int | None:
    """The last of a column of run lengths, in which -1 and 0 stand for none."""
    return next((int(length) for length in values.compressed()[-1:] if 1 <= length <= MAX_STEP), None)


class Choice(NamedTuple):
    """The columns that the user named."""

    column: str | None = None
    step_column: str | None = None

    def may_need(self, name: str) -> bool:
        named = any(answers_to(name, given.rpartition(" - ")[2].partition("#")[0]) for given in self if given)
        return named or is_rate(name) or leaf(name) in (*STEPS, *LENGTHS, "value")


def answers_to(name: str, given: str) -> bool:
    """By its whole name or its last parts, in any letter case."""
    name, given = name.strip().lower(), given.strip().lower()
    return name == given or name.endswith((f"/{given}", f" - {given}"))
