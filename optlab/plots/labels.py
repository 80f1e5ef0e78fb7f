"""Short names for several specs, which show what differs between them."""

import os
import re
from collections.abc import Sequence

from optlab_schedules.errors import brief

_WIDTH = 60
_CALL = re.compile(r"(\w+ ?= ?)?([A-Za-z_][\w.]*)\((.*)\)")
_PLACEHOLDER = re.compile(r"[A-Za-z_][\w.]*\.parameters\(\)|params|parameters|optimizer|opt")


def short_labels(specs: Sequence[str]) -> list[str]:
    """One label for each spec, no two alike."""
    labels = _without_shared_folder(_contrasted(specs, _WIDTH))
    if len({brief(label, _WIDTH) for label in labels}) < len(set(labels)):  # they differ beyond the cut
        shared = max(len(os.path.commonprefix([label for label in labels if len(label) > _WIDTH])) - 15, 0)  # noqa: RUF071
        labels = ["..." + label[shared:] if shared and len(label) > _WIDTH else label for label in labels]
    labels = [brief(label, _WIDTH) for label in labels]
    return [
        f"{label} #{labels[: i + 1].count(label)}" if labels.count(label) > 1 else label
        for i, label in enumerate(labels)
    ]


def _contrasted(texts: Sequence[str], width: int) -> list[str]:
    calls = {i: call for i, text in enumerate(texts) if (call := _parsed(text))}
    labels = list(texts)
    for i, (keyword, name, arguments) in calls.items():
        alike = [other[2] for other in calls.values() if other[1] == name]
        rivals = alike if len(alike) > 1 else [other[2] for other in calls.values()]
        if len(rivals) > 1:
            arguments = [_nested(text, rivals) for text in arguments if not all(text in other for other in rivals)]
        short = keyword + _short_name(name, {other[1] for other in calls.values()})
        full = f"{short}({', '.join(arguments)})" if arguments else short
        labels[i] = short if len(alike) == 1 and len(texts) > 1 and len(full) > 2 * width // 3 else full
    return labels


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
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 - cut back to a whole folder
    return [label[shared:] if path else label for label, path in zip(labels, is_path, strict=True)]
