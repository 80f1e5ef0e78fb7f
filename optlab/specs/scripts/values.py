"""What a script's names hold beside plain data, and the record of what the script does."""

import ast
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from optlab.specs.calls import Call, Unknown
from optlab.specs.operations import is_symbolic
from optlab_schedules.formulas import Term, Variable

type Table = dict[Any, Any]
"""A scope's names, an object's attributes, or one of the script's own dicts."""
type Role = Literal["", "optimizer", "scheduler", "arguments"]


class Thing(Unknown):
    """An object, a module or a name from elsewhere. As a number it is unknown, and `--set` can give it by its text."""

    def __init__(self, text: str, *, path: str = "", call: Call | None = None, exists: bool = False) -> None:
        super().__init__(text, (text,))
        self.path, self.call, self.exists = path, call, exists
        self.attributes: Table = {}
        self.role: Role = ""
        self.context: Context = ()
        self.owner: Any = None
        self.named = call is None and not exists

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def short(self) -> str:
        return (self.path or self.text).rpartition(".")[2]

    def rename(self, text: str) -> None:
        """The result of a call goes by the first name that it is given."""
        if not self.named:
            vars(self).update(text=text, names=(text,), named=True)


class Function(Thing):
    def __init__(self, node: ast.FunctionDef | ast.Lambda, scope: ChainMap[str, Any], file: str) -> None:
        super().__init__(getattr(node, "name", "lambda"), exists=True)
        self.node, self.scope, self.file, self.named = node, scope, file, isinstance(node, ast.FunctionDef)
        self.defaults: dict[str, Any] = {}
        self.decorators: list[str] = []


class Partial(Thing):
    """A function with some of its arguments: `functools.partial`, or a method of an object."""

    def __init__(self, function: Any, given: Call) -> None:
        super().__init__(getattr(function, "text", "partial"), exists=True)
        self.function, self.given = function, given


class Class(Thing):
    def __init__(self, node: ast.ClassDef, bases: list[Any]) -> None:
        super().__init__(node.name, exists=True)
        self.node, self.bases, self.named = node, bases, True
        self.fields: list[str] = []

    @property
    def lineage(self) -> list[Any]:
        inherited = (k for base in self.bases for k in (base.lineage if isinstance(base, Class) else [base]))
        return [self, *dict.fromkeys(kind for kind in inherited if isinstance(kind, Thing))]

    @property
    def foreign_bases(self) -> list[Thing]:
        return [k for k in self.lineage if isinstance(k, Thing) and not isinstance(k, Class) and k.short != "object"]


class Record(Thing):
    """Settings by attribute: parsed arguments, or an instance of one of the script's classes."""

    def __init__(self, text: str, kind: Class | None = None) -> None:
        super().__init__(text, exists=True)
        self.kind = kind
        self.scheduler: Thing | None = None
        """What it is, if its class extends a scheduler."""


class Stream(Thing):
    """What a loop can go through: its items by position, and how many there are."""

    def __init__(self, text: str, item: Callable[[Any], Any], length: Any, source: Thing | None = None) -> None:
        super().__init__(text, exists=True)
        self.item, self.length, self.source = item, length, source


@dataclass(frozen=True, eq=False)
class Loop:
    index: Variable
    """How many rounds are done."""
    header: str = ""
    length: Any = None
    source: Thing | None = None
    """The data that it goes through."""


@dataclass(frozen=True, eq=False)
class Guard:
    """A condition that the script's defaults do not settle, and which way it went."""

    test: Term | Unknown
    holds: bool
    text: str

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Guard) or self.holds != other.holds:
            return False
        return self.text == other.text if isinstance(self.test, Unknown) else same(self.test, other.test)

    def __hash__(self) -> int:
        return hash(self.holds)


type Context = tuple[Loop | Guard, ...]


@dataclass(frozen=True)
class Carried:
    """A value that one round of a loop hands to the next."""

    label: str
    loop: Loop
    before: Any
    """Its value when the loop begins."""
    at_start: Variable
    at_end: Any
    """Its value after a round, in terms of `at_start`."""
    afterwards: Variable
    """Stands for its value when the loop is over."""


@dataclass(frozen=True, eq=False)
class Event:
    """Kinds:

    made      `target` is an optimizer, a scheduler, training arguments or a trainer
    update    the optimizer steps; `value` is each group's rate
    training  code that is out of sight seems to train; `value` likewise
    round     a loop's body ends, or the script; `value` likewise
    tick      the scheduler steps; `value` is that call
    declared  a trainer will step the scheduler; `value` is the unit
    handed    code that is out of sight gets `target`
    clip      the gradient is clipped; `value` is the limit
    exit      the loop `target` ends early; `value` is what it carries at that point
    doubt     something may change the rate, and is not understood
    override  something may replace the script's defaults
    group     a parameter group's setting other than the rate is changed
    note      something is assumed
    """

    kind: str
    target: Any
    context: Context
    place: str
    text: str = ""
    value: Any = None
    uses: frozenset[str] = field(default=frozenset())


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and not isinstance(a, list | dict) and bool(a == b))


def truth(value: Any) -> Any:
    """True, False, a term or an Unknown."""
    if isinstance(value, Thing) and value.exists and not isinstance(value, Stream):
        return True
    if isinstance(value, list) and value and all(item is CHANGED for item in value):
        return CHANGED
    return value if isinstance(value, Unknown) or is_symbolic(value) else bool(value)


CHANGED = Unknown("a list", reason="a list is changed in a way that optlab does not follow. Write it out.")
