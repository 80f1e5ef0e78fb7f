"""Holds a value to an annotation, and says what was wanted if it does not fit."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from optlab.specs.parameters import Range
from optlab.specs.signatures import unwrap
from optlab.specs.swept import Swept, is_number
from optlab_schedules import Schedule
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.formulas import Formula
from optlab_schedules.schedule import MAX_STEP


class Misfit(Exception):
    """The value does not fit. The message is made later, if no other choice of a union fits either."""


def fit(value: Any, annotation: Any, marks: tuple[Any, ...] = ()) -> Any:
    """The value in the form that the annotation names: lists become tuples, and whole numbers ints."""
    kind, more = unwrap(annotation)
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is Union:
        for choice in inner:
            try:
                return fit(value, choice, (*marks, *more))
            except Misfit:
                continue
    elif kind in (int, float):
        return _fit_number(value, kind, (*marks, *more))
    elif kind is bool:
        if isinstance(value, bool | np.bool_) or (is_number(value) and value in (0, 1)):
            return bool(value)
    elif origin is Literal:
        if isinstance(value, str | int | None) and value in inner:
            return value
    elif origin in (tuple, list, Sequence):
        return _fit_items(value.tolist() if type(value) is np.ndarray else value, origin, inner)
    elif origin in (dict, Mapping):
        if isinstance(value, Mapping):
            return {fit(key, inner[0]): fit(item, inner[1]) for key, item in value.items()}
    elif isinstance(value, Formula) and kind in (Schedule, Formula):
        if (formula := of_one_variable(value)) is not None:
            return Schedule(formula, name=value.text) if kind is Schedule else formula
    elif isinstance(value, origin or kind):
        return value
    raise Misfit


def _fit_number(value: Any, kind: type, marks: tuple[Any, ...]) -> Any:
    def is_in_range(number: Any) -> bool:
        limit = MAX_STEP if kind is int else sys.float_info.max
        return bool(abs(number) <= limit) and all(mark.holds(number) for mark in marks if isinstance(mark, Range))

    if not is_number(value):
        raise Misfit
    is_swept = isinstance(value, Swept)
    # Where the ends are in range, all trials are, which spares a pass over them for each test.
    if not ((is_swept and all(map(is_in_range, value.ends))) or is_in_range(value)):
        raise Misfit
    fitted = value.astype(kind, copy=False) if is_swept else kind(value)
    if kind is int and fitted is not value and fitted != value:
        raise Misfit
    return fitted


def _fit_items(value: Any, origin: type, inner: tuple[Any, ...]) -> tuple[Any, ...]:
    fixed = origin is tuple and inner[-1] is not ...
    if not isinstance(value, list | tuple) or (fixed and len(value) != len(inner)):
        raise Misfit
    return tuple(fit(item, inner[i if fixed else 0]) for i, item in enumerate(value))


def of_one_variable(formula: Formula) -> Formula | None:
    """`lambda n, warmup=10: ...` as a function of its first parameter, if the others have defaults."""
    if len(formula.parameters) == 1:
        return formula
    if any(default is None for default in formula.defaults[1:]):
        return None
    return formula.given(dict(zip(formula.parameters[1:], formula.defaults[1:], strict=True)))


def wanted(annotation: Any, marks: tuple[Any, ...] = ()) -> str:
    """The annotation in words."""
    kind, more = unwrap(annotation)
    origin, inner, marks = get_origin(kind), get_args(kind), (*marks, *more)
    if origin is Union:
        return ", or ".join(dict.fromkeys(wanted(choice, marks) for choice in inner))
    if kind in (int, float):
        limits = "".join(f", {mark}" for mark in marks if isinstance(mark, Range))
        return ("a whole number" if kind is int else "a number") + limits.replace(",", " that is", 1)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, inner))
    if origin is tuple and inner[-1] is not ...:
        parts = [wanted(item) for item in inner]
        return f"{len(parts)} values, " + (f"each {parts[0]}" if len(set(parts)) == 1 else "; then ".join(parts))
    if origin in (tuple, list, Sequence):
        return f"a list, each item {wanted(inner[0])}"
    if origin in (dict, Mapping):
        return f"a mapping from {wanted(inner[0])} to {wanted(inner[1])}"
    words = {
        bool: "True or False",
        str: "text",
        type(None): "None",
        Formula: "a lambda of one variable",
        Any: "anything",
    }
    return words.get(kind) or f"a {getattr(kind, '__name__', kind)}".replace("a Schedule", "a schedule")


def misfit(label: str, value: Any, annotation: Any, marks: tuple[Any, ...] = ()) -> str:
    shown = getattr(value, "name", "") or brief(repr(list(value) if isinstance(value, tuple) else value))
    message = f"{label} is {shown}, but must be {wanted(annotation, marks)}."
    if isinstance(value, str) and "number" in message and re.fullmatch(r"[-+.\d_e]+", value.strip()):
        return message + " Write a number without quotes."
    if is_number(value) and MAX_STEP < abs(value) < np.inf and "whole" in message:
        return message + " The limit is 2**53."
    if is_number(value) and not abs(value) < np.inf:
        return message + " It must be finite."
    return message


def checked(name: str, value: Any, annotation: Any) -> Any:
    """For an option of a public function."""
    try:
        return fit(value, annotation)
    except Misfit:
        raise SpecError(misfit(name, value, annotation), argument=name) from None
