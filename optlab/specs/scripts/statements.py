"""A script's statements. Those with no `run_` method here cannot bear on the rate."""

import ast
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from optlab.specs.calls import Argument, Call, Unknown
from optlab.specs.operations import is_symbolic, is_term
from optlab.specs.reader import dotted
from optlab.specs.request import Request
from optlab.specs.scripts import library, syntax, watching
from optlab.specs.scripts.expressions import FUNCTION, LOOPS, RESULT, RETURNED, Expressions
from optlab.specs.scripts.machine import MISSING, RAISED, SCOPE, Changes
from optlab.specs.scripts.values import CHANGED, Carried, Class, Function, Guard, Loop, Table, Thing, same
from optlab.specs.sources import read_file

MAX_MODULES = 50
MAX_UNROLLED = 100
_BROKE, _SKIPPED, _ELSEWHERE = "#broke", "#skipped", "#elsewhere"


class Script(Expressions):
    def __init__(self, request: Request, file: str, folder: Path | None, lengths: dict[str, Any]) -> None:
        super().__init__(request, file, lengths)
        self.folder = folder
        self.modules: dict[str, Table | None] = {}
        self.functions: list[Function] = []
        self.classes: list[Class] = []
        self._innermost: list[Loop | None] = []

    def run_module(self, tree: ast.Module, file: str, name: str) -> Table:
        table: Table = {SCOPE: True, "__name__": name}
        self.modules[name] = table
        with self.within(ChainMap(table), file):
            self.run(tree.body)
        return table

    def imported(self, path: str) -> Any:
        module, _, name = path.rpartition(".")
        if self.folder is None or not module or module.partition(".")[0] in syntax.LIBRARIES:
            return MISSING
        if module not in self.modules:
            self.modules[module] = None
            stem = self.folder.joinpath(*module.split("."))
            files = [file for file in (stem.with_suffix(".py"), stem / "__init__.py") if syntax.is_file(file)]
            if files and sum(map(bool, self.modules.values())) <= MAX_MODULES:
                self._import(files[0], module)
        table = self.modules[module]
        if not table or name not in table or getattr(table[name], "path", "") == path:
            return MISSING
        return self._followed(self.load(table, name))

    def _import(self, file: Path, module: str) -> None:
        """A module is read when it is first used, but as if at the top: no branch or loop takes that back."""
        saved = self.context, self._journal, self._innermost, self.stack
        self.context, self._journal, self._innermost, self.stack = (), [], [], []
        try:
            self.run_module(syntax.parse(read_file(file), str(file)), str(file), module)
        finally:
            self.context, self._journal, self._innermost, self.stack = saved

    def run(self, body: list[ast.stmt]) -> None:
        for i, statement in enumerate(body):
            for flag in (RETURNED, _BROKE, _SKIPPED):
                if (jumped := self.frame.get(flag, False)) is not False:
                    return None if jumped is True else self._unless(flag, partial(self.run, body[i:]))
            self.here, self.work = self.place(statement), self.work + 1
            self.check_work()
            try:
                getattr(self, f"run_{type(statement).__name__}", lambda _: None)(statement)
            except (ArithmeticError, TypeError, ValueError, LookupError, AttributeError) as error:
                self.check_work()
                self.record("doubt", text=f"optlab cannot follow this line ({error})")
            if not self.depth:
                self.uses.clear()
        return None

    def _unless(self, flag: str, rest: Callable[[], None]) -> None:
        """Go on where the script has not jumped."""
        test = self.frame[flag]

        def jumped(has: bool) -> None:
            self.store(self.frame, flag, has)
            return None if has else rest()

        self.fork(
            test, getattr(test, "text", f"the jump before {self.here}"), lambda: jumped(True), lambda: jumped(False)
        )

    # Assignments and definitions.

    def run_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.read(node.value)

    def run_Assign(self, node: ast.Assign) -> None:
        value = self.argument(node.value)
        for target in node.targets:
            self.assign(target, value)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.argument(node.value))

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        before = len(self.uses)
        if isinstance(items := self.read(node.target), list):  # it changes in place
            more = library.listed(self.read(node.value))
            adds = isinstance(node.op, ast.Add) and isinstance(more, list | tuple)
            return library.extend(self, items, more if adds else CHANGED)
        del self.uses[before:]
        return self.assign(node.target, self.argument(syntax.as_operation(node)))

    def assign(self, target: ast.expr, given: Argument) -> None:
        match target:
            case ast.Name(name):
                self.define(self.frame.get(_ELSEWHERE, {}).get(name, self.frame), name, given, name)
            case ast.Attribute(owner, name):
                self.put(self.read(owner), name, given, self.text(target))
            case ast.Subscript(owner, key):
                self.put(self.read(owner), self.read(key), given, self.text(target))
            case ast.Starred(rest):
                self.assign(rest, Argument(Thing(self.text(rest))))
            case ast.Tuple(targets) | ast.List(targets):
                values = library.listed(given.value)
                starred = any(isinstance(target, ast.Starred) for target in targets)
                if starred or not isinstance(values, list | tuple) or len(values) != len(targets):
                    values = [Thing(self.text(target), call=Call("", (given,))) for target in targets]
                for target, value in zip(targets, values, strict=True):
                    self.assign(target, Argument(value, given.place, uses=given.uses))

    def run_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        outer = self.locals.maps[1:] or self.locals.maps
        for name in node.names:
            home = next((t for t in outer if name in t and isinstance(node, ast.Nonlocal)), outer[-1])
            self.frame[_ELSEWHERE] = self.frame.get(_ELSEWHERE, {}) | {name: home}

    run_Nonlocal = run_Global

    def run_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._bind_import(alias.asname or alias.name.partition(".")[0], alias.name if alias.asname else "")

    def run_ImportFrom(self, node: ast.ImportFrom) -> None:
        name = self.locals.maps[-1]["__name__"]
        package = name.split(".")[: None if self.file.endswith("__init__.py") else -1] if node.level else []
        module = ".".join([*package[: len(package) + 1 - node.level], *([node.module] if node.module else [])])
        for alias in node.names:
            if alias.name != "*":
                self._bind_import(alias.asname or alias.name, f"{module}.{alias.name}".lstrip("."))
                continue
            self.imported(f"{module}.*")
            for key in [key for key in self.modules.get(module) or () if not key.startswith(("_", "#"))]:
                self._bind_import(key, f"{module}.{key}")

    def _bind_import(self, name: str, path: str) -> None:
        thing = Thing(name, path=path or name, exists=True)
        thing.named = True
        given = self.overridden(name) if "." in path else None
        self.store(self.frame, name, given.value if given else thing, given.uses if given else ())

    def run_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.function(node)
        for decorator in node.decorator_list:
            library.decorate(self, function, decorator)
        self.functions.append(function)
        self.store(self.frame, node.name, function)

    def run_ClassDef(self, node: ast.ClassDef) -> None:
        kind = Class(node, [self.read(base) for base in node.bases])
        kind.attributes = self.born({SCOPE: True, "#class": True})
        with self.within(self.locals.new_child(kind.attributes), self.file):
            self.run(node.body)
        kind.fields = [name for s in node.body if isinstance(s, ast.AnnAssign) and (name := dotted(s.target))]
        for member in kind.attributes.values():
            if isinstance(member, Function):
                member.owner = kind
        self.classes.append(kind)
        self.store(self.frame, node.name, kind)

    # Branches.

    def run_If(self, node: ast.If) -> None:
        test = self.condition(node.test)
        resumes = [syntax.only_restores(branch) for branch in (node.body, node.orelse)]
        if isinstance(test, Unknown) and resumes[0] != resumes[1]:
            test = resumes[1]
        if not isinstance(test, bool):
            self.fork(test, self.text(node.test), partial(self.run, node.body), partial(self.run, node.orelse))
            return
        if resumes[test] and not self.loops:
            self.may_override("loading a checkpoint or settings")
        self.run(node.body if test else node.orelse)

    def run_Match(self, node: ast.Match) -> None:
        self.run(syntax.as_conditions(node))

    def run_Try(self, node: ast.Try | ast.TryStar) -> None:
        if node.handlers and syntax.only_restores(node.body):
            self.may_override("loading a checkpoint or settings")
            return self.run([*node.handlers[0].body, *node.finalbody])
        return self.run([*node.body, *node.orelse, *node.finalbody])

    run_TryStar = run_Try

    def run_With(self, node: ast.With) -> None:
        for item in node.items:
            value = self.argument(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, value)
        self.run(node.body)

    def run_Raise(self, node: ast.AST) -> None:
        """A branch that raises leaves nothing behind. Elsewhere reading goes on, as if a required option were given."""
        self.store(self.flags, RAISED, True)

    def run_Return(self, node: ast.Return) -> None:
        value = self.read(node.value) if node.value else None
        if FUNCTION not in self.frame:
            return
        if loops := self.loops[self.frame[LOOPS] :]:
            self.frame["#left"] = Unknown(self.here, reason=f"optlab does not follow the return at {self.here}.")
            self.leave(loops)
            return
        self.store(self.frame, RESULT, self.frame.get("#left", value))
        self.store(self.frame, RETURNED, True)

    def run_Break(self, node: ast.Break) -> None:
        if self._innermost and (loop := self._innermost[-1]):
            return self.leave([loop])
        return self.store(self.frame, _BROKE, True)

    def run_Continue(self, node: ast.Continue) -> None:
        self.store(self.frame, _SKIPPED, True)

    # Loops.

    def run_For(self, node: ast.For) -> None:
        items = self.read(node.iter)
        match node.iter:
            case ast.Call(ast.Name("range"), [ast.Call(ast.Name("len"), [of])]) if isinstance(self.read(of), list):
                items = library.listed(items)
        if isinstance(items, list | tuple | dict) and len(items) <= MAX_UNROLLED and CHANGED not in items:
            return self._unrolled(node, list(items))
        if same((stream := library.stream(self, items)).length, 0):
            return self.run(node.orelse)
        loop = Loop(
            self.variable(), f"{self.text(node.target)} in {self.text(node.iter)}", stream.length, stream.source
        )
        self._repeat(node, loop, lambda: self.assign(node.target, Argument(stream.item(loop.index))))
        return self.run(node.orelse)

    def run_While(self, node: ast.While) -> None:
        loop = Loop(self.variable(), self.text(node.test))

        def begin() -> None:
            if not isinstance(test := self.condition(node.test), bool):
                with self.inside(Guard(test, False, loop.header)):
                    self.leave([loop])

        self._repeat(node, loop, begin)
        self.run(node.orelse)

    def _unrolled(self, node: ast.For, items: list[Any]) -> None:
        outer = self.frame.get(_BROKE, False)
        for item in items:
            self._round(None, node.body, partial(self.assign, node.target, Argument(item)))
        self.run(node.orelse)
        self.store(self.frame, _BROKE, outer)

    def _round(self, loop: Loop | None, body: list[ast.stmt], begin: Callable[[], None]) -> None:
        self._innermost.append(loop)
        try:
            self.store(self.frame, _SKIPPED, False)
            self.store(self.frame, _BROKE, self.frame.get(_BROKE, False))
            begin()
            self.run(body)
            self.store(self.frame, _SKIPPED, False)
        finally:
            self._innermost.pop()

    def _repeat(self, node: ast.For | ast.While, loop: Loop, begin: Callable[[], None]) -> None:
        """Read the body until every cell that it changes is known, with a variable in each of them."""
        cells = self.carrying[loop] = {}
        events, carried = len(self.events), len(self.carried)

        def one_round() -> None:
            for (_, key), (table, variable) in cells.items():
                self.store(table, key, variable)
            self._round(loop, node.body, begin)
            watching.snapshot(self, "round")

        for attempt in count():
            self.work += len(cells)
            del self.events[events:], self.carried[carried:]
            changes = self.trial(loop, one_round)[1]
            found = {
                cell: (table, self._stand_in(cell[1], old, loop))
                for cell, (table, old, new) in changes.items()
                if cell not in cells and _is_carried(table, cell[1], old, new) and table is not self.flags
            }
            if all(attempt and changes[cell][1] is MISSING for cell in found):  # attributes of each round's own objects
                return self._after(loop, changes)
            cells |= found
        return None

    def _stand_in(self, key: Any, before: Any, loop: Loop) -> Any:
        if is_term(before):
            return self.variable()
        if isinstance(before, Unknown) and not getattr(before, "exists", False):
            return Unknown(str(key), before.names, before.reason)
        return Unknown(
            str(key), reason=f"{key} changes in the loop over `{loop.header}`, which optlab does not follow."
        )

    def _after(self, loop: Loop, changes: Changes) -> None:
        for cell, (table, before, at_end) in changes.items():
            variable = self.carrying[loop].get(cell, (table, None))[1]
            if is_symbolic(variable):
                self.carried.append(Carried(str(cell[1]), loop, before, variable, at_end, self.variable()))
                at_end = self.carried[-1].afterwards
            elif table is self.flags or (str(cell[1]).startswith("#") and SCOPE in table):
                continue
            elif variable is not None or is_symbolic(at_end):
                at_end = variable or self._stand_in(cell[1], None, loop)
            self.store(table, cell[1], at_end)


def _is_carried(table: Table, key: Any, old: Any, new: Any) -> bool:
    """A name that the loop itself brings into being is not read before it is written."""
    is_local = SCOPE in table and (old is MISSING or key.startswith("#"))
    return not is_local and not same(old, new)
