"""One update of a large tensor, in place and with no temporaries of its size.

The elements fill the vector lanes. Where the rule takes a norm, a pass over memory adds it up there and then, and the
recording goes on with the number; later passes recompute what they need instead of storing it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from optlab.arrays import Array, Shape
from optlab.engine.compiled.expressions import HALVES, ON_HOST_ONLY, concrete, expression
from optlab.engine.compiled.graph import Node, Recording, Tape, Unrecordable, Value
from optlab.engine.compiled.syntax import Lines, indented
from optlab.engine.compiled.tables import Tables
from optlab.engine.compiled.targets import Cores, target_for
from optlab.engine.devices import module_of, to_host
from optlab.engine.rounding import Arithmetic
from optlab.engine.update import Tensor, Updated, update_tensor

CHUNK = 2**14
_ADDING_THREADS = 2**20


@dataclass
class LargeTape(Tape):
    size: int = 0
    adds_up: bool = False
    """Otherwise it computes nothing, and only finds out what the rule needs."""
    arrays: dict[int, Array] = field(default_factory=dict)
    totals: dict[Node, Value] = field(default_factory=dict)

    def positions(self, x: Value) -> np.ndarray[Any, Any]:
        raise Unrecordable("a move of elements")

    def reduce(self, x: Value, axes: tuple[int, ...], shape: Shape) -> Value:
        if not x.node.live:
            return x
        if len(axes) < len(x.dims):
            raise Unrecordable("a sum along one axis")
        if x.node not in self.totals:
            total = _ElementKernel(self, {}, x.node).total() if self.adds_up else np.float64(1)
            self.totals[x.node] = self.lift(total).astype(x.dtype)
        return self.totals[x.node]


@dataclass(frozen=True)
class LargeRecording(Recording):
    tape: LargeTape

    def enter(self, array: Any) -> Any:
        if isinstance(array := self.arithmetic.leave(array), Value):
            return super().enter(array)
        if array.size == 1:
            return super().enter(np.asarray(to_host(array), float))
        if array.size != self.tape.size:
            raise Unrecordable("a slot of another shape")
        self.tape.arrays[id(array)] = array
        return super().enter(self.tape.input(id(array), array.shape[:-1], array.dtype.name))

    def leave(self, value: Any) -> Any:
        value = super().leave(value)
        return Tables()[value.node].ravel() if isinstance(value, Value) and not value.node.live else value


class Sketch:
    """An update, recorded with nothing computed. If it takes no sums, it serves every tensor that is like this one."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.tape = tensor, LargeTape(size=tensor.w.size)
        self.result = update_tensor(_recording(tensor, self.tape))
        if any(node.live and node.op in (*ON_HOST_ONLY, "matmul") for node in self.tape.nodes.values()):
            raise Unrecordable("more than sums and elementwise work")
        if self.tape.halves and module_of(tensor.w) is not np:
            raise Unrecordable("half precision on a GPU")
        self.sums = len(self.tape.totals)

    @cached_property
    def compiled(self) -> Callable[[Tensor], None]:
        return _storing(self.tape, self.tensor, self.result)


def _recording(tensor: Tensor, tape: LargeTape) -> Tensor:
    assert isinstance(tensor.working, Arithmetic)
    return replace(tensor, working=LargeRecording(tape, tensor.working))


def summing(tensor: Tensor) -> Tensor:
    return _recording(tensor, LargeTape(size=tensor.w.size, adds_up=True))


def update_with_sums(tensor: Tensor) -> Callable[[], None]:
    """Takes a tensor from `summing`. Nothing changes until the function that it returns is called."""
    assert isinstance(tensor.working, LargeRecording)
    return partial(_storing(tensor.working.tape, tensor, update_tensor(tensor)), tensor)


def _storing(tape: LargeTape, recorded: Tensor, result: Updated) -> Callable[[Tensor], None]:
    def arrays(tensor: Tensor) -> list[Array]:
        return [tensor.w, *(tensor.state[slot] for slot in result.state), tensor.g]

    results = [result.w, *result.state.values()]
    pairs = list(zip(arrays(recorded), results, strict=False))
    stores = {id(old): tape.cast(new.node, old.dtype.name) for old, new in pairs if isinstance(new, Value)}
    kernel = _ElementKernel(tape, {key: node for key, node in stores.items() if node.data != key}, None)

    def store(tensor: Tensor) -> None:
        kernel.run(dict(zip(map(id, arrays(recorded)), arrays(tensor), strict=True)))
        for old, new in zip(arrays(tensor), results, strict=False):
            if not isinstance(new, Value):
                old[...] = kernel.target.xp.asarray(new)

    return store


def _flat(array: Array) -> Array:
    """As a kernel takes it."""
    return array.reshape(-1).view(np.int16) if array.dtype.itemsize == 2 else array.reshape(-1)


class _ElementKernel:
    """Stores each node of `stores` in its array, or adds up `terms`."""

    def __init__(self, tape: LargeTape, stores: dict[int, Node], terms: Node | None) -> None:
        self.target = target_for(module_of(next(iter(tape.arrays.values()))))
        self.tape, self.syntax, self.stores = tape, self.target.syntax, stores
        self.on_cores = isinstance(self.target, Cores)
        self.arguments: dict[str, tuple[str, Any]] = {}
        self.arrays: dict[int, str] = {}
        self.names: dict[Node, str] = {}
        self.body: Lines = []
        results = {key: self._name(node) for key, node in stores.items()}
        self.body += [
            self.syntax.store(self._element(key), self._converted("packed", key, name)) for key, name in results.items()
        ]
        self.items, setup, item = (self._in_chunks if self.on_cores else self._in_strides)(terms)
        if terms:
            self.arguments["sums"] = "float64*", self.target.xp.empty(self.items)
        self.launch = self.target.compile({name: kind for name, (kind, _) in self.arguments.items()}, setup, item)

    def _in_chunks(self, terms: Node | None) -> tuple[int, Lines, Lines]:
        """The number of items, and the lines before them and for each. A core takes neighbouring elements."""
        setup, after = [], []
        if terms:
            self.body.append(self.syntax.store("terms[i]", self._name(terms)))
            setup = [self.syntax.buffer("terms", concrete(terms.dtype), CHUNK)]
            after = ["sums[item] = added(terms, count)"]
        chunks = [f"{name}_chunk = {name}[item * {CHUNK} : (item + 1) * {CHUNK}]" for name in self.arrays.values()]
        item = [*chunks, "count = len(a0_chunk)", *self.syntax.loop("i", "count", self.body), *after]
        return -(-self.tape.size // CHUNK), setup, item

    def _in_strides(self, terms: Node | None) -> tuple[int, Lines, Lines]:
        """The same for a GPU, where it is neighbouring threads that take neighbouring elements."""
        if not terms:
            return self.tape.size, [], ["const long long i = item;", *self.body]
        self.body.append(f"total += {self._name(terms)};")
        self.arguments["size"] = "int64", self.tape.size
        loop = ["for (long long i = item; i < size; i += items) {", *indented(self.body), "}"]
        return min(self.tape.size, _ADDING_THREADS), ["double total = 0;"], [*loop, "sums[item] = total;"]

    def _element(self, key: int) -> str:
        if key not in self.arrays:
            array, name = _flat(self.tape.arrays[key]), self.arrays.setdefault(key, f"a{len(self.arrays)}")
            self.arguments[name] = f"{'const ' * (key not in self.stores)}{array.dtype.name}*", None
        return f"{self.arrays[key]}{'_chunk' * self.on_cores}[i]"

    def _converted(self, how: str, key: int, value: str) -> str:
        dtype = self.tape.arrays[key].dtype.name
        return f"{how}_{dtype}({value})" if dtype in HALVES else value

    def _name(self, node: Node) -> str:
        if node not in self.names:
            dtype = concrete(node.dtype)
            if node.live:
                if node.op == "input":
                    value = self._converted("unpacked", node.data, self._element(node.data))
                else:
                    value = expression(self.syntax, node.op, dtype, [*map(self._name, node.args)])
                self.body.append(self.syntax.let(f"v{len(self.names)}", dtype, value))
            else:
                self.arguments[f"v{len(self.names)}"] = dtype, Tables()[node].item()
            self.names[node] = f"v{len(self.names)}"
        return self.names[node]

    def run(self, arrays: Mapping[int, Array]) -> None:
        """`arrays` go by the id of the one that was recorded."""
        flat = {name: _flat(arrays[key]) for key, name in self.arrays.items()}
        self.launch(self.items, *(flat.get(name, value) for name, (_, value) in self.arguments.items()))

    def total(self) -> Any:
        """The parts are added in a fixed order, whichever thread took them."""
        self.run(self.tape.arrays)
        return np.float64(to_host(np.sum(self.arguments["sums"][1])))
