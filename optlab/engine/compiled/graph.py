"""The recorder. Code that is handed `Value`s instead of arrays leaves a graph of what it computed.

Whatever is not modelled here raises Unrecordable, and the job then runs on arrays.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from optlab.arrays import Shape
from optlab.engine.compiled.expressions import HALVES, OPERATIONS, TESTS, concrete
from optlab.engine.rounding import Arithmetic, Rounded

SETTING = "setting"
"""The type of what is worked out from settings: float64, until it meets an array and takes that one's type."""

_ALIASES = {"fabs": "absolute", "bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}


class Unrecordable(Exception):
    pass


@dataclass(eq=False)
class Node:
    """A tensor, flat, for each step and trial.

    Besides the elementwise operations there are the leaves `input` (changes as the kernel runs), `table` (`data` gives
    it for some steps and trials) and `literal`; and `call` (a curve), `gather`, `concat`, `sum` and `matmul`.
    """

    op: str
    args: tuple[Node, ...]
    size: int
    dtype: str
    data: Any = None
    by_step: bool = False
    by_trial: bool = False
    live: bool = False
    """Only the kernel can compute it."""


@dataclass
class Tape:
    """Equal operations on equal nodes give one node, so code may recompute freely."""

    nodes: dict[Any, Node] = field(default_factory=dict)
    held: list[Any] = field(default_factory=list)
    halves: dict[Node, str] = field(default_factory=dict)
    """The float32 nodes that hold numbers of a half-precision type."""

    def node(
        self, op: str, args: Iterable[Node], size: int, dtype: str, data: Any = None, *, live: bool = False
    ) -> Node:
        args = tuple(args)
        key = (op, args, size, dtype, data.tobytes() if isinstance(data, np.ndarray) else data)
        if key not in self.nodes:
            by_step, by_trial = any(arg.by_step for arg in args), any(arg.by_trial for arg in args)
            self.nodes[key] = Node(op, args, size, dtype, data, by_step, by_trial, live or any(a.live for a in args))
        return self.nodes[key]

    def input(self, name: Any, shape: Shape, dtype: str) -> Value:
        node = self.node("input", (), math.prod(shape), "float32" if dtype in HALVES else dtype, name, live=True)
        self.halves |= {node: dtype} if dtype in HALVES else {}
        return Value(self, node, shape)

    def table(self, source: Any, shape: Shape, *, by_step: bool, by_trial: bool, dtype: str = SETTING) -> Value:
        return Value(self, Node("table", (), math.prod(shape), dtype, source, by_step, by_trial), shape)

    def lift(self, x: Any) -> Value:
        """A number or an array of settings. Only small whole numbers go into a kernel's text."""
        if isinstance(x, Value):
            return x
        if type(x) is int and abs(x) <= 1000:
            return Value(self, self.node("literal", (), 1, SETTING, x), ())
        array = np.asarray(x) if isinstance(x, int | float | np.generic | np.ndarray) else None
        if array is None or array.dtype.kind not in "bif":
            raise Unrecordable(f"a {type(x).__name__}")
        shape, trials = array.shape[:-1], array.shape[-1] if array.ndim else 1
        if id(x) not in self.nodes:
            self.held.append(x)  # so that its id stays its own
            fixed = Fixed(array.reshape(1, -1, trials).astype(bool if array.dtype == bool else float, copy=False))
            dtype = "bool" if array.dtype == bool else SETTING
            self.nodes[id(x)] = self.table(fixed, shape, by_step=False, by_trial=trials > 1, dtype=dtype).node
        return Value(self, self.nodes[id(x)], shape)

    def cast(self, node: Node, dtype: str) -> Node:
        if dtype in HALVES:
            return self._rounded(node, dtype)
        if node.op == "literal":
            return self.node("literal", (), 1, dtype, node.data)
        return node if node.dtype == dtype else self.node("cast", [node], node.size, dtype)

    def _rounded(self, node: Node, half: str) -> Node:
        if self.halves.get(node.args[0] if node.op == "gather" else node) != half:
            wide = self.cast(node, "float32" if node.dtype == "float32" else "float64")
            node = self.node(f"{wide.dtype}_to_{half}", [wide], node.size, "float32")
            self.halves[node] = half
        return node

    def positions(self, x: Value) -> np.ndarray[Any, Any]:
        return np.arange(x.node.size).reshape(x.dims)

    def gather(self, x: Value, positions: np.ndarray[Any, Any]) -> Value:
        """`positions` has the result's shape, and says where each element is in `x`."""
        flat, node = positions.ravel(), x.node
        if not flat.size or not node.size:
            return Value(self, Node("concat", (), 0, node.dtype, live=True), positions.shape)
        if node.op == "gather":
            flat, node = node.data[flat], node.args[0]
        if flat.size != node.size or (flat != np.arange(flat.size)).any():
            node = self.node("gather", [node], flat.size, node.dtype, flat)
        return Value(self, node, positions.shape)

    def reduce(self, x: Value, axes: tuple[int, ...], shape: Shape) -> Value:
        """The sum over some axes. They are brought to the front, and added up in order as NumPy does."""
        rest = [axis for axis in range(len(x.dims)) if axis not in axes]
        terms = self.gather(x, x.positions().transpose(*axes, *rest)).node if rest else x.node
        if terms.size == math.prod(shape):
            return Value(self, terms, shape)
        return Value(self, self.node("sum", [terms], math.prod(shape), terms.dtype, live=True), shape)

    def common(self, values: Iterable[Value]) -> str:
        """The type that these meet in."""
        types = {value.node.dtype for value in values}
        if "bool" in types or len(types := types - {SETTING}) > 1:
            raise Unrecordable("arithmetic on truth values, or on mixed types")
        return types.pop() if types else SETTING

    def elementwise(self, op: str, *operands: Any) -> Value:
        values = [self.lift(operand) for operand in operands]
        shape = values[0].dims if len({v.dims for v in values}) == 1 else np.broadcast_shapes(*(v.dims for v in values))
        tests = len(values) if op.startswith("logical") else int(op == "where")
        if any(value.node.dtype != "bool" for value in values[:tests]):
            raise Unrecordable("a number used as a truth value")
        dtype = self.common(values[tests:])
        nodes = [v.node if v.node.size in (1, math.prod(shape)) else v.broadcast(shape).node for v in values]
        nodes[tests:] = [self.cast(node, dtype) for node in nodes[tests:]]
        return Value(self, self.node(op, nodes, math.prod(shape), "bool" if op in TESTS else dtype), shape)


@dataclass(frozen=True)
class Fixed:
    """The source of a table that is the same at every step."""

    array: np.ndarray[Any, Any]

    def __call__(self, first: int, count: int, trials: Any) -> np.ndarray[Any, Any]:
        return self.array if self.array.shape[-1] == 1 else self.array[..., trials]

    @property
    def labels(self) -> np.ndarray[Any, Any]:
        """Equal for trials that have equal values."""
        return self.array[0, 0] if self.array.shape[1] == 1 else np.arange(self.array.shape[-1])


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array. It shows a trial axis of 1, and `dims` is its shape without that axis."""

    __slots__ = ("dims", "node", "tape")

    def __init__(self, tape: Tape, node: Node, dims: Shape) -> None:
        self.tape, self.node, self.dims = tape, node, dims

    @property
    def shape(self) -> Shape:
        return (*self.dims, 1)

    @property
    def ndim(self) -> int:
        return len(self.dims) + 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(concrete(self.node.dtype))

    def positions(self) -> np.ndarray[Any, Any]:
        return self.tape.positions(self)

    def astype(self, dtype: np.dtype[Any], *, copy: bool = True) -> Value:
        return Value(self.tape, self.tape.cast(self.node, dtype.name), self.dims)

    def entering(self, arithmetic: Arithmetic) -> Value | Rounded:
        value = self.astype(arithmetic.dtype)
        if arithmetic.dtype.name not in HALVES:
            return value
        return Rounded(value, _HalfArithmetic(arithmetic.dtype, rounds_settings=arithmetic.rounds_settings))

    def broadcast(self, dims: Shape) -> Value:
        return self.tape.gather(self, np.broadcast_to(self.positions(), dims))

    def rearranged(self, move: Callable[[Any], Any]) -> Value:
        """Try the move on two trials' positions, to see where elements go and that trials stay apart."""
        moved = move(np.stack([self.positions(), self.positions() + self.node.size], axis=-1))
        if moved.shape[-1:] != (2,) or (moved[..., 1] != moved[..., 0] + self.node.size).any():
            raise Unrecordable("a move along the trial axis")
        return self.tape.gather(self, moved[..., 0])

    def __getitem__(self, index: Any) -> Value:
        if not all(
            isinstance(part, int | slice | None) or part is ... for part in (index if type(index) is tuple else [index])
        ):
            raise Unrecordable("indexing with an array")
        return self.rearranged(lambda positions: positions[index])

    def _unknown(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrecordable("a branch on an array, or a conversion of one")

    __bool__ = __float__ = __index__ = __len__ = __iter__ = __array__ = __setitem__ = _unknown

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else Unrecordable(f"the attribute {name}")

    def __pow__(self, exponent: Any) -> Any:
        return np.power(self, exponent)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(isinstance(operand, Rounded) for operand in operands):
            return NotImplemented
        op = _ALIASES.get(ufunc.__name__, ufunc.__name__)
        if op == "power" and isinstance(operands[1], int | float) and operands[1] in _POWERS:
            return _POWERS[operands[1]](operands[0])
        if method != "__call__" or options or op not in OPERATIONS:
            raise Unrecordable(f"np.{op}")
        return self.tape.elementwise(op, *operands)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, keywords: Any) -> Any:
        if Rounded in types:
            return NotImplemented
        try:
            return _FUNCTIONS[function](self.tape, *args, **keywords)
        except KeyError, TypeError:
            raise Unrecordable(f"np.{function.__name__}") from None

    def matmul_by_trial(self, a: Any, b: Any) -> Value:
        tape = self.tape
        a, b = tape.lift(a), tape.lift(b)
        dtype, (rows, inner), columns = tape.common([a, b]), a.dims, math.prod(b.dims[1:])
        operands = tape.cast(a.node, dtype), tape.cast(b.node, dtype)
        product = tape.node("matmul", operands, rows * columns, dtype, (rows, inner, columns), live=True)
        return Value(tape, product, (rows, *b.dims[1:]))


class _HalfArithmetic(Arithmetic):
    """In a recording some settings, such as the rate, are `Value`s too."""

    def operand(self, value: Any) -> Any:
        if not isinstance(value, Value) or value.node.dtype == "bool":
            return super().operand(value)
        if value.node.dtype != SETTING:
            raise Unrecordable("arithmetic on mixed types")
        return value.astype(self.dtype if self.rounds_settings else self.wide)


_POWERS: dict[float, Callable[[Any], Any]] = {
    1: lambda x: x,
    2: np.square,
    0.5: np.sqrt,
    -1: np.reciprocal,  # NumPy's own shortcuts
    3: lambda x: x * x * x,  # pow would stop a loop from vectorising
    4: lambda x: np.square(x * x),
    0.75: lambda x: np.sqrt(x) * np.sqrt(np.sqrt(x)),
}


def _axes(x: Value, axis: Any, extra: int = 0) -> tuple[int, ...]:
    axes = None if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim + extra)))
    if axes is None or len(x.dims) + extra in axes:
        raise Unrecordable("an operation along the trial axis")
    return axes


def _sum(tape: Tape, x: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    axes = _axes(x, axis)
    tape.common([x])
    return tape.reduce(x, axes, tuple(1 if i in axes else n for i, n in enumerate(x.dims) if keepdims or i not in axes))


def _mean(tape: Tape, x: Value, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(tape, x, axis, keepdims=keepdims) / float(math.prod(x.dims[i] for i in _axes(x, axis)))


def _join(join: Callable[..., Any], extra: int) -> Callable[..., Value]:
    def joined(tape: Tape, parts: Any, axis: int = 0) -> Value:
        values = [tape.lift(part) for part in parts]
        (along,), dtype = _axes(values[0], axis, extra), tape.common(values)
        starts = np.cumsum([0, *(value.node.size for value in values)])
        nodes = [tape.cast(value.node, dtype) for value in values if value.node.size]
        whole = Value(tape, tape.node("concat", nodes, int(starts[-1]), dtype), (int(starts[-1]),))
        return tape.gather(whole, join([v.positions() + at for v, at in zip(values, starts, strict=False)], axis=along))

    return joined


def _reshape(tape: Tape, x: Value, shape: Any) -> Value:
    if shape[-1] not in (1, -1) or (shape[-1] == -1 and math.prod(shape[:-1]) != x.node.size):
        raise Unrecordable("a reshape that moves the trial axis")
    return tape.gather(x, x.positions().reshape(shape[:-1]))


def _moving(function: Callable[..., Any]) -> Callable[..., Value]:
    return lambda tape, x, *args, **keywords: x.rearranged(lambda positions: function(positions, *args, **keywords))


def _full_like(tape: Tape, x: Value, value: Any) -> Value:
    number = tape.lift(value)
    return Value(tape, tape.cast(number.node, x.node.dtype), number.dims).broadcast(x.dims)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: lambda tape, test, yes, no: tape.elementwise("where", test, yes, no),
    np.clip: lambda tape, x, low, high: tape.elementwise("minimum", tape.elementwise("maximum", x, low), high),
    np.sum: _sum,
    np.mean: _mean,
    np.stack: _join(np.stack, 1),
    np.concatenate: _join(np.concatenate, 0),
    np.reshape: _reshape,
    np.broadcast_to: lambda tape, x, shape: x.broadcast(tuple(shape[:-1])),
    np.zeros_like: lambda tape, x: _full_like(tape, x, 0),
    np.ones_like: lambda tape, x: _full_like(tape, x, 1),
    np.full_like: _full_like,
    np.shape: lambda tape, x: x.shape,
    np.ndim: lambda tape, x: x.ndim,
    **{move: _moving(move) for move in (np.swapaxes, np.moveaxis, np.transpose, np.expand_dims, np.flip, np.roll)},
}


@dataclass(frozen=True)
class Recording:
    """An `Arithmetic` that puts whatever enters it on the tape."""

    tape: Tape
    arithmetic: Arithmetic

    def enter(self, array: Any) -> Any:
        return self.arithmetic.enter(self.tape.lift(self.arithmetic.leave(array)))

    def leave(self, value: Any) -> Any:
        return self.arithmetic.leave(value)
