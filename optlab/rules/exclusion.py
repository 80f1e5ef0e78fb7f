import re
from collections.abc import Sequence
from dataclasses import dataclass

from optlab.arrays import Shape
from optlab.rules.rule import Rule
from optlab_schedules.errors import SpecError, brief, suggest

MAX_REPEATS = 4


@dataclass(frozen=True)
class ByName(Rule):
    """One rule for tensors in whose name a pattern is found, and another for the rest."""

    patterns: tuple[str, ...]
    matched: Rule
    rest: Rule

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        found = bool(name) and any(re.search(pattern, name) for pattern in self.patterns)
        return (self.matched if found else self.rest).for_tensor(name, shape)


@dataclass(frozen=True)
class ByRank(Rule):
    """One rule for matrices, and another for the rest."""

    matrices: Rule
    rest: Rule

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        return (self.matrices if len(shape) == 2 else self.rest).for_tensor(name, shape)


@dataclass(frozen=True)
class ByMask(Rule):
    """One rule for the tensors that a mask marks, and another for the rest. A name stands for all that is under it."""

    mask: frozendict[str, bool]
    marked: Rule
    rest: Rule

    def for_tensor(self, name: str, shape: Shape) -> Rule:
        path = name.replace("/", ".")
        while path and path not in self.mask:
            path = path.rpartition(".")[0]
        if not path:
            hint = suggest(name, self.mask) if name else "Give the parameters names."
            raise SpecError(f"the mask says nothing of tensor {name or '(unnamed)'}. {hint}")
        return (self.marked if self.mask[path] else self.rest).for_tensor(name, shape)


def by_name(patterns: Sequence[str] | None, matched: Rule, rest: Rule, argument: str) -> Rule:
    for pattern in patterns or ():
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise SpecError(
                f"{argument} has {brief(pattern)!r}, which is no regular expression: {error}.", argument=argument
            ) from None
        if re.search(r"\)[*+{]", pattern) or len(re.findall(r"[*+{]", pattern)) > MAX_REPEATS:
            raise SpecError(
                f"{argument} has {brief(pattern)!r}, which could take very long to match. "
                f"Use at most {MAX_REPEATS} repeats, and none on a group.",
                argument=argument,
            )
    return ByName(tuple(patterns), matched, rest) if patterns else rest
