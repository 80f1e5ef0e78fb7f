"""The state of a script as it is read: what each name holds, and the loops and conditions around the current line."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, cast

from optlab.specs.calls import Argument, Unknown
from optlab.specs.operations import choose, is_symbolic, is_term
from optlab.specs.reader import Reader, merged_unknown
from optlab.specs.request import Request
from optlab.specs.scripts.values import CHANGED, Carried, Context, Event, Guard, Loop, Record, Table, Thing, same
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Variable

MAX_WORK = 200_000
MISSING: Any = object()
SCOPE, RAISED = "#scope", "#raised"
_RATE_NAME = re.compile(r"(.*\.)?(lr|learning_rate)", re.IGNORECASE)

type Changes = dict[tuple[int, Any], tuple[Table, Any, Any]]
"""By cell: its table, its value before, and its value after."""


class Machine(Reader):
    max_work = MAX_WORK

    def __init__(self, request: Request, file: str) -> None:
        super().__init__(request, file)
        self.context: Context = ()
        self.here = file
        self.events: list[Event] = []
        self.carried: list[Carried] = []
        self.carrying: dict[Loop, dict[Any, tuple[Table, Any]]] = {}
        """The cells that each loop changes, with the variables that stand in them."""
        self.replaced: set[str] = set()
        """The overrides that have reached a name."""
        self.flags: Table = {RAISED: False}
        self._journal: list[tuple[Any, Any, Any]] = []
        self._births: dict[int, tuple[Any, Context]] = {}
        self._uses: dict[tuple[int, Any], frozenset[str]] = {}
        self._numbers = count()

    def record(self, kind: str, target: Any = None, text: str = "", value: Any = None, uses: Any = ()) -> None:
        self.events.append(Event(kind, target, self.context, self.here, text, value, frozenset(uses)))

    def assume(self, text: str) -> None:
        self.record("note", text=text)

    def may_override(self, how: str) -> None:
        self.record("override", text=how)

    def variable(self) -> Variable:
        return Variable(f"#{next(self._numbers)}")

    @property
    def loops(self) -> list[Loop]:
        return [frame for frame in self.context if isinstance(frame, Loop)]

    @contextmanager
    def inside(self, frame: Loop | Guard) -> Iterator[None]:
        before, self.context = self.context, (*self.context, frame)
        try:
            yield
        finally:
            self.context = before

    @property
    def frame(self) -> Table:
        return cast(Table, self.locals.maps[0])

    def leave(self, loops: list[Loop]) -> None:
        for loop in loops:
            cells = self.carrying.get(loop, {}).items()
            self.record("exit", loop, value={variable: table.get(key) for (_, key), (table, variable) in cells})
        self.store(self.flags, RAISED, True)

    # Cells. Every change is journalled, so that a branch or a round of a loop can be taken back.

    def born[T](self, container: T) -> T:
        self._journal.append((container, MISSING, MISSING))
        self._births[id(container)] = (container, self.context)
        return container

    def store(self, table: Table, key: Any, value: Any, uses: Any = None) -> None:
        self._journal.append((table, key, table.get(key, MISSING)))
        table[key] = value
        if uses is not None:
            self._uses[id(table), key] = self._uses.get((id(table), key), frozenset()) | frozenset(uses)

    def load(self, table: Table, key: Any) -> Any:
        self.uses += self.uses_of(table, key)
        return table[key]

    def uses_of(self, table: Table, key: Any) -> frozenset[str]:
        """The overrides and functions that have gone into a cell."""
        return self._uses.get((id(table), key), frozenset())

    def change_list(self, items: list[Any], change: Callable[[], Any] | None) -> None:
        """Lists are not journalled, so one that changes in a branch or a loop is no longer known."""
        if change and self._births.get(id(items), (items, ()))[1] == self.context:
            change()
        elif not items or items[-1] is not CHANGED:
            items.append(CHANGED)

    def trial[T](self, frame: Loop | Guard, action: Callable[[], T]) -> tuple[T, Changes]:
        """Do something and take it back. Returns its result, and what it did to tables that were there before."""
        mark = len(self._journal)
        changes: Changes = {}
        try:
            with self.inside(frame):
                return action(), changes
        finally:
            entries, self._journal[mark:] = self._journal[mark:], []
            new = {id(table): (table, key, old) for table, key, old in entries if key is MISSING}
            self._journal += new.values()
            for table, key, old in entries:
                if id(table) not in new:
                    changes.setdefault((id(table), key), (table, old, table[key]))
            for (_, key), (table, old, _) in changes.items():
                table.pop(key) if old is MISSING else table.update({key: old})

    # Branches.

    def fork(self, test: Any, text: str, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """Go both ways, and keep what either leaves behind as a choice between them."""
        start, raised = len(self.events), self.flags[RAISED]
        self.flags[RAISED] = False
        first, first_changes = self.trial(Guard(test, True, text), yes)
        middle = len(self.events)
        second, second_changes = self.trial(Guard(test, False, text), no)
        self.flags[RAISED] = raised
        self._lift_shared_events(start, middle)
        sides = [(first, first_changes), (second, second_changes)]
        if len(alive := [side for side in sides if (id(self.flags), RAISED) not in side[1]]) == 1:
            for (_, key), (table, _, value) in alive[0][1].items():
                self.store(table, key, value)
            return alive[0][0]
        for cell, (table, old, _) in (first_changes | second_changes).items():
            a, b = (changes[cell][2] if cell in changes else old for _, changes in sides)
            if table is not self.flags:
                self.store(table, cell[1], self._merged(test, text, a, b, SCOPE in table))
        return self._merged(test, text, first, second, False)

    def _merged(self, test: Any, text: str, a: Any, b: Any, optional: bool) -> Any:
        if same(a, b) or (optional and (a is MISSING or b is MISSING)):
            return b if a is MISSING else a
        if isinstance(a, dict) and isinstance(b, dict) and (a | b).keys() <= {"fused", "foreach"}:
            return {}  # they choose a kernel, and change no rule
        if a is True and b is False:
            return test
        reason = f"it depends on `{text}` ({self.here}) in a way that optlab does not follow."
        if is_symbolic(test) and is_term(a) and is_term(b):
            try:
                return choose(test, a, b)
            except SpecError as error:
                reason = error.message
        elif is_symbolic(test) and isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
            return [self._merged(test, text, *pair, False) for pair in zip(a, b, strict=True)]
        causes = [part for part in (test, a, b) if isinstance(part, Unknown) and not getattr(part, "exists", False)]
        return merged_unknown(causes, text) or Unknown(text, reason=reason)

    def _lift_shared_events(self, start: int, middle: int) -> None:
        """An update that both branches make happens whichever is taken."""
        depth = len(self.context) + 1
        for first in self.events[start:middle]:
            for second in self.events[middle:]:
                alike = first.kind == second.kind == "update" and first.target is second.target
                if alike and len(first.context) == len(second.context) == depth and same(first.value, second.value):
                    self.events.remove(second)
                    lifted = Event(
                        "update", first.target, self.context, first.place, first.text, first.value, first.uses
                    )
                    self.events[self.events.index(first)] = lifted
                    break

    # Overrides.

    def overridden(self, *names: str) -> Argument | None:
        """What `--set` or `--lr` gives to the first of these names that it gives anything."""
        overrides = self.request.overrides
        for name in names:
            if name != "lr" and overrides.values and (key := overrides.key(name, self.request.kind)):
                self.replaced.add(key)
                return Argument(self.request.lookup(name), uses=frozenset({name, name.rpartition(".")[2]}))
        if self.request.lr is not None and any(map(_RATE_NAME.fullmatch, names)):
            return Argument(self.request.lr, uses=frozenset({"lr"}))
        return None

    def define(self, table: Table, key: Any, given: Argument, *names: str) -> None:
        """Store a value. An override replaces it if it is a name's default, or if the script cannot give it."""
        value, uses = given.value, given.uses
        is_default = not self.loops and key not in table and not is_symbolic(value)
        is_gap = isinstance(value, Unknown) and not self.loops
        is_object = (isinstance(value, Thing) and (value.exists or value.role)) or isinstance(value, dict)
        if (is_default or is_gap) and not is_object and (override := self.overridden(*names)):
            if is_gap or not override.uses & uses:
                value, uses = override.value, override.uses
        elif is_gap and not is_object and key == "steps_per_epoch" and self.request.steps_per_epoch:
            value = self.request.steps_per_epoch
        self.store(table, key, value, uses)
        if names:
            self.name(value, names[0])

    def name(self, value: Any, name: str) -> None:
        """Now that settings have a name, `--set NAME.KEY` can reach them."""
        if isinstance(value, Thing):
            value.rename(name)
        table = value.attributes if isinstance(value, Record) else value
        if not isinstance(table, dict) or self.loops or self.depth > 50:
            return
        self.charge(table)
        for key in [key for key in table if isinstance(key, str) and f"{name}.{key}" not in self.uses_of(table, key)]:
            path, kind = f"{name}.{key}", self.request.kind
            if override := self.request.overrides.key(path, kind):
                self.replaced.add(override)
                self.store(table, key, self.request.lookup(path), {path, key})
            elif any(other.removeprefix(f"{kind}.").startswith(f"{path}.") for other in self.request.overrides.values):
                self.name(table[key], path)

    def read(self, node: ast.expr) -> Any:
        """An expression past a limit is only unknown, since the rate may not depend on it."""
        try:
            return super().read(node)
        except SpecError as error:
            self.check_work()
            return Unknown(self.text(node), reason=error.message)

    def check_work(self) -> None:
        if self.work > MAX_WORK:
            raise SpecError(
                f"reading a script may take {MAX_WORK:,} operations at most. Give the schedule's own call instead.",
                place=self.here,
            )
