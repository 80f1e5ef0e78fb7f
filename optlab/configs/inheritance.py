"""MMEngine's config files as data, with their bases merged in. Assignments are read; nothing is executed."""

import ast
import os
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from optlab.configs.documents import Document, Places, load, within_limits
from optlab.specs.calls import Call, Unknown
from optlab.specs.notes import note
from optlab.specs.overrides import Gaps
from optlab.specs.reader import Reader, dotted
from optlab.specs.request import Request
from optlab.specs.sources import Source, read_file
from optlab_schedules.errors import SpecError, brief

MAX_BASES = 32
MARKS = ("param_scheduler", "optim_wrapper", "train_cfg", "lr_config", "_base_")


@lru_cache(maxsize=MAX_BASES)
def _statements(content: bytes, file: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content).body
    except SyntaxError as error:
        raise SpecError(f"this is not valid Python: {error.msg}. Fix that.", place=f"{file}:{error.lineno}") from None
    except ValueError, RecursionError, MemoryError:
        raise SpecError("this is not Python, or is nested too deep. Is it the right file?", place=file) from None


def is_config(content: bytes, file: str) -> bool:
    """Whether this Python writes out MMEngine's settings as data. A script would build objects of those names."""
    for statement in _statements(content, file):
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in MARKS:
                if not isinstance(value, ast.Call) or dotted(value.func) == "dict":
                    return True
            case ast.With([ast.withitem(ast.Call(ast.Name("read_base")))]):
                return True
    return False


def composed(source: Source, request: Request, python: bool) -> Document:
    if isinstance(source.content, Mapping):
        raise SpecError("a mapping has no folder to find its _base_ files in. Give the file's path instead.")
    files = _Files(request)
    content = source.content.encode() if isinstance(source.content, str) else source.content
    data = files.read(content, source.file or "config", source.path, python)
    if files.missing and (waived := request.overrides.key("_base_", request.kind)):
        request.overrides.take(waived)
        note("the base files that were not found are left out")
    elif files.missing:
        fix = "Put the config beside its bases, read the one that the run saved, or go on with --set _base_=None."
        raise Gaps(f"{place}: the _base_ file {brief(name, 200)} was not found. {fix}" for place, name in files.missing)
    return Document(data, files.places)


class Inherited(dict[Any, Any]):
    """A block from a base file. Its `update` goes into the blocks inside it."""


@dataclass
class _Files:
    request: Request
    places: Places = field(default_factory=dict)
    missing: list[tuple[str, str]] = field(default_factory=list)
    count: int = 0

    def read(self, content: bytes, file: str, path: Path | None, python: bool) -> dict[str, Any]:
        if python:
            reader = _Assignments(self, file, path)
            reader.run(_statements(content, file))
            base, own = reader.base, reader.variables
        else:
            document = load(content, file)
            self.places |= document.places
            own = document.data if isinstance(document.data, dict) else {}
            base = self.bases(own.get("_base_") or [], path, file)
        merged: dict[str, Any] = self.merged(within_limits(base, file), within_limits(own, file))
        return merged

    def bases(self, names: Any, path: Path | None, place: str) -> dict[str, Any]:
        together = Inherited()
        for name in names if isinstance(names, list | tuple) else [names]:
            base = self.base(name, path, place)
            for key in sorted(together.keys() & base.keys() & set(MARKS)):
                raise SpecError(f"two _base_ files set {key}, which MMEngine refuses. Keep one.", place=place)
            self.copy(base, together)
        return together

    def base(self, name: Any, beside: Path | None, place: str) -> dict[str, Any]:
        self.count += 1
        if not isinstance(name, str):
            raise SpecError("_base_ must be a path, or a list of paths, written out.", place=place)
        if self.count > MAX_BASES:
            raise SpecError(f"a config may have {MAX_BASES} _base_ files at most. Does one name itself?", place=place)
        path = (beside.parent if beside else Path()) / name
        if not os.path.isfile(path):  # noqa: PTH113 - false for any text, however odd
            self.missing.append((place, name))
            return {}
        return self.read(read_file(path), os.path.normpath(path), path, path.suffix == ".py")

    def copy(self, source: dict[Any, Any], target: dict[Any, Any]) -> None:
        target |= source
        self.places |= {(id(target), k): place for k in source if (place := self.places.get((id(source), k)))}

    def merged(self, base: Any, own: Any) -> Any:
        """Blocks merge key by key, unless the later one says `_delete_`. Anything else is replaced."""
        if isinstance(own, list):
            return [self.merged(None, item) for item in own]
        if not isinstance(own, dict):
            return own
        if isinstance(base, Unknown) and not own.get("_delete_"):
            return base
        result, base = Inherited(), base if isinstance(base, dict) and not own.get("_delete_") else {}
        self.copy(base, result)
        self.copy(own, result)
        result |= {key: self.merged(base.get(key), value) for key, value in own.items()}
        for key in ("_delete_", "_base_"):
            result.pop(key, None)
        return result


class _Assignments(Reader):
    """One Python file. What a statement that cannot be followed might change becomes unknown."""

    def __init__(self, files: _Files, file: str, path: Path | None) -> None:
        super().__init__(Request(files.request.kind), file)
        self.files, self.path = files, path
        self.base: dict[str, Any] = Inherited()
        self.variables: dict[str, Any] = {}
        self.imported: dict[str, str] = {}

    # Expressions.

    def lookup(self, name: str) -> Any:
        (head, *rest), request = name.split("."), self.files.request
        if head in self.locals:
            value = self.locals[head]
        elif name != "lr" and (key := request.overrides.key(name, request.kind)):
            return request.overrides.take(key)
        elif head == "_base_" or head in self.variables:
            value = self.base if head == "_base_" else self.variables[head]
        else:
            return self.imported[name] if name in self.imported else super().lookup(name)
        for key in rest:
            if not isinstance(value, Unknown):
                value = value[key] if isinstance(value, dict) and key in value else Unknown(name, (name,))
        return value

    def read_Attribute(self, node: ast.Attribute) -> Any:
        if name := dotted(node):
            return self.lookup(name)
        holder = self.read(node.value)
        return holder if isinstance(holder, Unknown) else holder[node.attr]

    def read_Set(self, node: Any) -> Any:
        match node:
            case ast.Set([ast.Set([inner])]):  # {{_base_.name}}
                return self.read(inner)
        return self.unreadable(node)

    def read_Dict(self, node: ast.Dict) -> Any:
        block = super().read_Dict(node)
        self.files.places |= {(id(block), k.value): self.place(k) for k in node.keys if isinstance(k, ast.Constant)}
        return block

    def read_Call(self, node: ast.Call) -> Any:
        value = super().read_Call(node)
        if isinstance(value, dict):
            self.files.places |= {(id(value), keyword.arg): self.place(keyword.value) for keyword in node.keywords}
        if not isinstance(value, Call):
            return value
        if value.name in ("deepcopy", "copy.deepcopy") and len(value.arguments) == 1:
            return deepcopy(self._sized(value.arguments[0].value))
        self.forget(node)
        return self.unreadable(node)

    # Statements.

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                followed = self.follow(statement)
            except SpecError:
                if isinstance(statement, ast.With) or "_base_" in map(dotted, getattr(statement, "targets", ())):
                    raise
                followed = False
            except LookupError, TypeError, ValueError, AttributeError, RecursionError:
                followed = False
            if not followed:
                self.forget(statement)

    def follow(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Assign([ast.Name("_base_")], value):
                self.base = self.files.bases(self.read(value), self.path, self.place(statement))
            case ast.Assign(targets, value):
                result = self.read(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.read(value))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.read(ast.copy_location(ast.BinOp(target, operator, value), statement)))
            case ast.Delete(targets):
                for holder, key in map(self.slot, targets):
                    del holder[key]
            case ast.If(test, body, otherwise) if not isinstance(known := self.read(test), Unknown):
                self.run(body if known else otherwise)
            case ast.With([ast.withitem(ast.Call(ast.Name("read_base")))], body):
                for line in body:
                    self.inherit(line)
            case ast.ImportFrom(module, names):
                registered = (module or "").startswith(("torch.optim", "mmengine"))
                self.imported |= {n.asname or n.name: n.name if registered else f"{module}.{n.name}" for n in names}
            case ast.Expr(ast.Call(ast.Attribute(holder, "update" | "merge" | "append" | "pop" as method)) as call):
                self.change(self.read(holder), method, call)
            case _:
                return isinstance(statement, ast.Import)
        return True

    def slot(self, target: ast.expr) -> tuple[Any, Any]:
        match target:
            case ast.Name(name):
                return self.variables, name
            case ast.Attribute(holder, name):
                return self.read(holder), name
            case ast.Subscript(holder, index):
                return self.read(holder), self.read(index)
        raise TypeError

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
            return
        holder, key = self.slot(target)
        if isinstance(key, Unknown):
            raise TypeError
        holder[key] = value
        self.files.places[id(holder), key] = self.place(target)

    def change(self, holder: Any, method: str, call: ast.Call) -> None:
        arguments, keywords = [self.read(a) for a in call.args], self.call_arguments(call)[1]
        if method in ("append", "pop"):
            getattr(holder, method)(*arguments)
            return
        given = dict(*arguments, **{key: argument.value for key, argument in keywords.items()})
        self.files.places |= {(id(given), key): self.place(call) for key in given}
        if isinstance(holder, Inherited):
            given = self.files.merged(holder, self._sized(given))
            holder.clear()
        self.files.copy(given, holder)

    def inherit(self, line: ast.stmt) -> None:
        if not isinstance(line, ast.ImportFrom):
            raise SpecError("only imports may stand under read_base().", place=self.place(line))
        name = "../" * (line.level - 1) + (line.module or "").replace(".", "/") + ".py"
        base = self.files.base(name, self.path, self.place(line))
        for alias in line.names:
            if alias.name == "*":
                self.files.copy(base, self.variables)
            elif alias.name in base:
                self.variables[alias.asname or alias.name] = base[alias.name]

    def forget(self, statement: ast.stmt | ast.expr) -> None:
        """Each name that it sets, and each block or list that it mentions, which it might change in place."""
        reason = (
            f"it depends on {self.place(statement)}, code that optlab does not run. Read the config that the run saved."
        )
        unknown = Unknown("", reason=reason)
        for node in ast.walk(statement):
            match node:
                case ast.Attribute(ast.Name("_base_"), name) | ast.Subscript(
                    ast.Name("_base_"), ast.Constant(str(name))
                ):
                    holder = self.base
                case ast.Name(name) if name != "_base_":
                    holder = self.variables
                case _:
                    continue
            if isinstance(node.ctx, ast.Store) or isinstance(holder.get(name), dict | list):
                _blank(holder.get(name), unknown)
                holder[name] = unknown


def _blank(block: Any, unknown: Unknown) -> None:
    """Other names may hold the same block."""
    if isinstance(block, dict):
        block |= dict.fromkeys(block, unknown)
    elif isinstance(block, list):
        block[:] = [unknown]
