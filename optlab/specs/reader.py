"""Reads a Python expression into plain data, calls and formulas. Nothing is executed: only the nodes that have a
`read_` method here mean anything."""

import ast
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from optlab.specs import operations
from optlab.specs.calls import Argument, Call, Unknown, leaves
from optlab.specs.operations import apply, choose, is_symbolic, is_term, operate
from optlab.specs.request import Request
from optlab_schedules.errors import SpecError, brief, suggest
from optlab_schedules.formulas import MAX_DEPTH, Formula, Variable

MAX_CHARACTERS = 100_000
MAX_WORK = 200_000
SAME_FUNCTION = r"(optax\.(\w+\.)?)?inject_(stateful_)?hyperparams"
"""Wrappers whose result computes what their first argument does."""


@lru_cache(maxsize=64)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise SpecError(f"a spec may be {MAX_CHARACTERS:,} characters long at most. Shorten this one.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        column = f" at column {error.offset}" if isinstance(error, SyntaxError) and error.offset else ""
        raise SpecError(
            f"cannot read {brief(text)!r}{column}: {getattr(error, 'msg', error)}. "
            "Write a name, a call such as adam(lr=0.1), a lambda, or the path of a file."
        ) from None
    except RecursionError, MemoryError:
        raise SpecError(f"a spec may be nested {MAX_DEPTH} deep at most. Simplify this one.") from None


def dotted(node: ast.expr) -> str | None:
    """`a.b.c` as text, if that is all the node is."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _unwrapped(function: ast.expr) -> ast.expr:
    match function:
        case ast.Call(wrapper, [inner, *_]) if re.fullmatch(SAME_FUNCTION, dotted(wrapper) or ""):
            return inner
    return function


def is_arithmetic(name: str) -> bool:
    module, _, last = name.rpartition(".")
    return module in operations.MODULES and last in operations.FUNCTIONS and name != "constant"  # that is a schedule


def merged_unknown(values: Any, text: str) -> Unknown | None:
    """What is computed from an unknown is unknown, for the same reasons."""
    operations.check_size(operations.size(values) // 10)
    unknowns = [value for value in leaves(values) if isinstance(value, Unknown)]
    if not unknowns:
        return None
    names = tuple(dict.fromkeys(name for unknown in unknowns for name in unknown.names))
    return Unknown(text, names, next((unknown.reason for unknown in unknowns if unknown.reason), ""))


class Reader:
    max_work = MAX_WORK

    def __init__(self, request: Request, file: str = "") -> None:
        self.request, self.file = request, file
        self.locals: ChainMap[str, Any] = ChainMap()
        self.uses: list[str] = []
        self.depth = self.work = 0
        self._texts: dict[ast.AST, str] = {}

    def place(self, node: ast.expr | ast.stmt) -> str:
        return f"{self.file}:{node.lineno}" if self.file else ""

    def text(self, node: ast.AST) -> str:
        if node not in self._texts:
            try:
                self._texts[node] = brief(ast.unparse(node), 200)
            except RecursionError, ValueError:
                return "this expression"
        return self._texts[node]

    def read(self, node: ast.expr) -> Any:
        self.depth, self.work = self.depth + 1, self.work + 1
        try:
            if self.depth > MAX_DEPTH or self.work > self.max_work:
                limits = f"nested {MAX_DEPTH} deep and take {self.max_work:,} operations"
                raise SpecError(f"a spec may be {limits}. Simplify it.")
            return getattr(self, f"read_{type(node).__name__}", self.unreadable)(node)
        except SpecError as error:
            error.place = error.place or self.place(node)
            raise
        except (ArithmeticError, TypeError, ValueError, LookupError) as error:
            cause = "it is too large (the limit is 1e308)" if isinstance(error, OverflowError) else error
            return Unknown(self.text(node), reason=f"{brief(self.text(node))} cannot be computed: {cause}.")
        finally:
            self.depth -= 1

    def unreadable(self, node: ast.expr) -> Unknown:
        text = self.text(node)
        return Unknown(text, reason=f"{brief(text)} is code that optlab does not run. Write its value instead.")

    def argument(self, node: ast.expr) -> Argument:
        before = len(self.uses)
        return Argument(self.read(node), self.place(node), uses=frozenset(self.uses[before:]))

    @contextmanager
    def scope(self, names: dict[str, Any]) -> Iterator[None]:
        self.locals = self.locals.new_child(names)
        try:
            yield
        finally:
            self.locals = self.locals.parents

    def compute(self, node: ast.expr, function: Callable[..., Any], *operands: Any) -> Any:
        if any(isinstance(operand, Unknown) for operand in operands):
            return merged_unknown(operands, self.text(node))
        return function(*operands)

    def charge(self, value: Any) -> int:
        """Count the work of going through a value. Returns its size."""
        self.work += (count := operations.size(value))
        return count

    # Names and literals.

    def lookup(self, name: str) -> Any:
        if name in self.locals:
            return self.locals[name]
        if self.request.binds(name):
            self.uses.append(name)
            return self.request.lookup(name)
        module, _, last = name.rpartition(".")
        if module in operations.MODULES and last in operations.CONSTANTS and (module or last not in ("e", "tau")):
            return operations.CONSTANTS[last]
        return Unknown(name, (name,))

    def read_Name(self, node: ast.Name) -> Any:
        return self.lookup(node.id)

    def read_Attribute(self, node: ast.Attribute) -> Any:
        return self.lookup(name) if (name := dotted(node)) else self.unreadable(node)

    def read_Constant(self, node: ast.Constant) -> Any:
        if isinstance(node.value, int) and node.value > operations.MAX_INTEGER:
            raise OverflowError
        return node.value if isinstance(node.value, int | float | str | None) else self.unreadable(node)

    def read_List(self, node: ast.List | ast.Tuple | ast.Set) -> Any:
        items: list[Any] = []
        for item in node.elts:
            if not isinstance(item, ast.Starred):
                items.append(self.read(item))
            elif isinstance(more := self.iterable(item.value), Unknown):
                return merged_unknown(more, self.text(node))
            else:
                items = self._sized([*items, *more])
        return self._sized(items)

    def read_Tuple(self, node: ast.Tuple) -> Any:
        return items if isinstance(items := self.read_List(node), Unknown) else tuple(items)

    def read_Set(self, node: ast.Set) -> Any:
        return items if isinstance(items := self.read_List(node), Unknown) else list(dict.fromkeys(items))

    def iterable(self, node: ast.expr) -> Any:
        return self.read(node)

    def read_Dict(self, node: ast.Dict) -> Any:
        items: dict[Any, Any] = {}
        for key, value in zip(node.keys, map(self.read, node.values), strict=True):
            if key is None and isinstance(value, Unknown):
                return value
            self.charge(value)
            items |= value if key is None else {self.read(key): value}
        return self._sized(items)

    def read_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        loop, *further = node.generators
        items = self.iterable(loop.iter)
        if isinstance(items, Unknown):
            return merged_unknown(items, self.text(node))
        unpacks = isinstance(loop.target, ast.Tuple)
        names = [dotted(name) or "" for name in getattr(loop.target, "elts", [loop.target])]
        if further or not all(name.isidentifier() for name in names):
            return self.unreadable(node)
        scope: dict[str, Any] = {}
        values = []
        with self.scope(scope):  # one for all rounds, as a function made here sees the last
            for item in items:
                scope.update(zip(names, item if unpacks else [item], strict=True))
                tests = [self.read(test) for test in loop.ifs]
                if any(is_symbolic(test) or isinstance(test, Unknown) for test in tests):
                    return self.unreadable(node)
                if all(tests):
                    values.append(self.read(node.elt))
        return self._sized(values)

    read_GeneratorExp = read_ListComp

    def read_Slice(self, node: ast.Slice) -> Any:
        bounds = [part and self.read(part) for part in (node.lower, node.upper, node.step)]
        return self.compute(node, slice, *bounds)

    def _sized[T](self, items: T) -> T:
        operations.check_size(self.charge(items))
        return items

    # Arithmetic.

    def read_BinOp(self, node: ast.BinOp) -> Any:
        if type(node.op) not in operations.OPERATORS:
            hint = " Write ** for a power." if isinstance(node.op, ast.BitXor) else ""
            return Unknown(self.text(node), reason=self.unreadable(node).reason + hint)
        return self._sized(self.compute(node, operate, type(node.op), self.read(node.left), self.read(node.right)))

    def read_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Invert):
            return self.unreadable(node)
        if isinstance(node.op, ast.Not):
            return self.compute(node, choose, self.read(node.operand), False, True)
        return self.compute(node, operate, type(node.op), self.read(node.operand))

    def read_Compare(self, node: ast.Compare) -> Any:
        return self.compare(node, [self.read(side) for side in (node.left, *node.comparators)])

    def compare(self, node: ast.Compare, sides: list[Any]) -> Any:
        self.charge(sides)
        looks_inside = not all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops)
        compared = [list(side) if isinstance(side, dict) else side for side in sides]
        if unknown := merged_unknown([s for s in compared if looks_inside or isinstance(s, Unknown)], self.text(node)):
            return unknown
        tests = map(_compare, node.ops, sides[:-1], sides[1:], strict=True)
        return reduce(lambda first, second: choose(first, second, False), tests)

    def read_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *rest = node.values
        later = rest[0] if len(rest) == 1 else ast.copy_location(ast.BoolOp(node.op, rest), node)
        value = self.read(first)
        outcomes = (partial(self.read, later), lambda: value)
        return self.branch(node, value, *(outcomes if isinstance(node.op, ast.And) else reversed(outcomes)))

    def read_IfExp(self, node: ast.IfExp) -> Any:
        return self.branch(node, self.read(node.test), partial(self.read, node.body), partial(self.read, node.orelse))

    def branch(self, node: ast.expr, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        if is_symbolic(test) or isinstance(test, Unknown):
            return self.compute(node, choose, test, yes(), no())
        return yes() if test else no()

    def read_Subscript(self, node: ast.Subscript) -> Any:
        return self.item(node, self.read(node.value), self.read(node.slice))

    def item(self, node: ast.Subscript, items: Any, index: Any) -> Any:
        if not isinstance(index, int | str):
            self.charge(items)
        if isinstance(items, Unknown) and items.names == (items.text,) and isinstance(index, str | int):
            return self.lookup(f"{items.text}.{index}")  # config["lr"] is config.lr
        return self.compute(node, _item, items, index)

    # Functions.

    def read_Lambda(self, node: ast.Lambda) -> Any:
        names = tuple(parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args))
        defaults = [None] * (len(names) - len(node.args.defaults)) + [self.read(d) for d in node.args.defaults]
        with self.scope({name: Variable(name) for name in names}):
            body = self.read(node.body)
        if unknown := merged_unknown([body, defaults], self.text(node)):
            return unknown
        if not names:
            return body  # a framework calls it for its value
        if not is_term(body) or not all(default is None or is_term(default) for default in defaults):
            return Unknown(
                self.text(node), reason=f"{brief(self.text(node))} must be arithmetic on numbers. {_FUNCTIONS}"
            )
        return Formula(names, body, tuple(defaults), self.text(node))

    def read_Call(self, node: ast.Call) -> Any:
        name = dotted(_unwrapped(node.func))
        if name is None:
            return self.unreadable(node)
        arguments, keywords = self.call_arguments(node)
        call = Call(name, tuple(arguments), keywords, self.place(node))
        if is_arithmetic(name):
            return self.arithmetic(node, call)
        if any(is_symbolic(argument.value) for argument in (*arguments, *keywords.values())):
            hint = suggest(name.rpartition(".")[2], operations.FUNCTIONS)
            return Unknown(self.text(node), reason=f"{name} is not a function that a formula may use. {hint}")
        return call

    def arithmetic(self, node: ast.Call, call: Call) -> Any:
        last = call.name.rpartition(".")[2]
        values, named = [a.value for a in call.arguments], {key: a.value for key, a in call.keywords.items()}
        self.charge(values)
        unknown = None if last == "dict" else merged_unknown(values, self.text(node))
        if unknown and last == "len" and unknown.names:
            return self.lookup(self.text(node))  # `--set 'len(loader)=500'`
        return unknown or self._sized(operations.FUNCTIONS[last](*values, **named))

    def call_arguments(self, node: ast.Call) -> tuple[list[Argument], dict[str, Argument]]:
        arguments, keywords = [], {}
        for item in node.args:
            argument = self.argument(item.value if isinstance(item, ast.Starred) else item)
            values = self._spread(item, argument.value, list | tuple) if isinstance(item, ast.Starred) else None
            arguments += [argument] if values is None else [Argument(v, argument.place) for v in values]
        for keyword in node.keywords:
            argument = self.argument(keyword.value)
            given = {keyword.arg: argument.value} if keyword.arg else self._spread(keyword, argument.value, dict)
            for key, value in given.items():
                if key in keywords:
                    raise SpecError(f"{key} is given twice. Keep one.")
                keywords[str(key)] = Argument(value, argument.place, uses=argument.uses)
        return arguments, keywords

    def _spread(self, node: ast.AST, value: Any, expected: Any) -> Any:
        self.charge(value)
        if not isinstance(value, expected):
            raise SpecError(f"cannot tell which arguments {self.text(node)} holds. Write them out, or --set it.")
        return value


_FUNCTIONS = "It may use operators, conditionals and the functions of `math`."


def _compare(operator: ast.cmpop, left: Any, right: Any) -> Any:
    match operator:
        case ast.Is() | ast.IsNot():
            return (left is right) == isinstance(operator, ast.Is)
        case ast.In() | ast.NotIn():
            wanted = isinstance(operator, ast.In)
            if not is_symbolic(left):
                return (left in right) == wanted
            return reduce(lambda rest, item: choose(apply(np.equal, left, item), wanted, rest), right, not wanted)
    return operate(type(operator), left, right)


def _item(items: Any, index: Any) -> Any:
    if not is_symbolic(index):
        return type(items)(items[index]) if isinstance(index, slice) else items[index]
    if not isinstance(items, list | tuple | dict):
        raise TypeError("only a list or a dict has items")
    positions = (
        [*enumerate(items), *enumerate(items, -len(items))] if isinstance(items, list | tuple) else items.items()
    )
    return reduce(lambda rest, at: choose(apply(np.equal, index, at[0]), at[1], rest), positions, np.nan)


def read_value(text: str) -> Any:
    """The VALUE of `--set NAME=VALUE`: Python's literals and arithmetic, YAML's words, or else the text itself."""
    words = {"true": True, "false": False, "null": None, "none": None}
    if text.strip().lower() in words:
        return words[text.strip().lower()]
    try:
        node = parse(text)
    except SpecError:
        return text
    value = Reader(Request("schedule")).read(node)
    if isinstance(value, Unknown) and not value.names and isinstance(node, ast.BinOp):
        raise SpecError(value.reason)
    return text if isinstance(value, Unknown) else value
