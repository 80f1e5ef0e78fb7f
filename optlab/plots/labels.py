"""Short names: for several specs, showing what differs between them; and for a problem's parameters."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from optlab_schedules.errors import brief
lazy from optlab.problems.problem import Problem

_WIDTH = 60
_CALL = re.compile(r"(\w+ ?= ?)?([A-Za-z_][\w.]*)\((.*)\)")
_PLACEHOLDER = re.compile(r"[A-Za-z_][\w.]*\.parameters\(\)|params|parameters|optimizer|opt")


def short_labels(specs: Sequence[str]) -> list[str]:
    """One label for each spec, no two alike."""
    labels = _without_shared_folder(_contrasted(specs, _WIDTH))
    if len({brief(label, _WIDTH) for label in labels}) < len(set(labels)):  # they differ beyond the cut
        shared = max(len(_common_start([label for label in labels if len(label) > _WIDTH])) - 15, 0)
        labels = ["..." + label[shared:] if shared and len(label) > _WIDTH else label for label in labels]
    labels = [brief(label, _WIDTH) for label in labels]
    return [
        f"{label} #{labels[: i + 1].count(label)}" if labels.count(label) > 1 else label
        for i, label in enumerate(labels)
    ]


def title_of(problem: Problem) -> str:
    """Its name; or its text, if it is a formula."""
    return getattr(problem.settings.get("function"), "text", "") or problem.name.removeprefix("problems.")


def parameter_names(problem: Problem, most: int) -> list[str]:
    """Those of the first few flat parameters."""
    if problem.axes or problem.shapes in ([(1,)], [(2,)]):
        return list(problem.axes or "xy")[: min(most, problem.size)]
    names = (
        f"{name}{list(index) if index else ''}"
        for name, shape in zip(problem.start, problem.shapes, strict=True)
        for index in np.ndindex(shape)
    )
    return list(islice(names, most))


def _contrasted(texts: Sequence[str], width: int) -> list[str]:
    calls = {i: call for i, text in enumerate(texts) if (call := _parsed(text))}
    labels = list(texts)
    for i, (keyword, name, arguments) in calls.items():
        alike = [other[2] for other in calls.values() if other[1] == name]
        rivals = alike if len(alike) > 1 else [other[2] for other in calls.values()]
        if len(rivals) > 1:
            arguments = _differing(arguments, rivals)
        short = keyword + _short_name(name, {other[1] for other in calls.values()})
        full = f"{short}({', '.join(arguments)})" if arguments else short
        labels[i] = short if len(alike) == 1 and len(texts) > 1 and len(full) > 2 * width // 3 else full
    return labels


def _differing(arguments: Sequence[str], rivals: Sequence[Sequence[str]]) -> list[str]:
    """A dot keeps the place of a shared argument, where a later one goes by position."""
    kept, skipped = [], 0
    for i, text in enumerate(arguments):
        by_name = re.match(r"\w+ ?=", text)
        if all(text in (other if by_name else other[i : i + 1]) for other in rivals):
            skipped += 1
        else:
            kept += ["."] * (0 if by_name else skipped) + [_nested(text, rivals)]
            skipped = 0
    return kept


def _nested(argument: str, rivals: Sequence[Sequence[str]]) -> str:
    """An argument that is a call, set against the same call in the other specs."""
    head = argument.partition("(")[0] + "("
    others = [text for arguments in rivals for text in arguments if text.startswith(head) and text != argument]
    return _contrasted([argument, *others], _WIDTH)[0] if others and _parsed(argument) else argument


def _parsed(text: str) -> tuple[str, str, list[str]] | None:
    if not (call := _CALL.fullmatch(text)):
        return None
    arguments, depth = [""], 0
    for part in re.split(r"([][(){},])", call[3]):
        depth += (part in ("(", "[", "{")) - (part in (")", "]", "}"))
        if depth < 0:
            return None
        if part == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += part
    return (
        call[1] or "",
        call[2],
        [text for text in map(str.strip, arguments) if text and not _PLACEHOLDER.fullmatch(text)],
    )


def _short_name(name: str, names: set[str]) -> str:
    """The last name; with the framework where the specs come from several."""
    first, *_, last = name.split(".") * 2
    if len({other.split(".")[0] if "." in other else "" for other in names}) == 1 or "." not in name:
        short = last
    else:
        short = f"{first}.{last}"
    return name if sum(other.startswith(f"{first}.") and other.endswith(f".{last}") for other in names) > 1 else short


def _without_shared_folder(labels: list[str]) -> list[str]:
    is_path = [bool(re.fullmatch(r"[^()]*/[^()]*\.\w+(:[\w.]+)?", label)) and ": " not in label for label in labels]
    paths = [label for label, path in zip(labels, is_path, strict=True) if path]
    shared = _common_start(paths).rfind("/") + 1
    return [label[shared:] if path else label for label, path in zip(labels, is_path, strict=True)]


def _common_start(texts: Sequence[str]) -> str:
    first, last = min(texts, default=""), max(texts, default="")
    return first[: next((i for i, letter in enumerate(first) if letter != last[i]), None)]
