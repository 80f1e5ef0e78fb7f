"""One update of a large tensor, in place and with no temporaries of its size.

The elements fill the vector lanes. Where the rule takes a norm, a pass over memory adds it up there and then, and the
recording goes on with the number; later passes recompute what they need instead of storing it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, Shape
from optlab.engine.compiled.expressions import ON_HOST_ONLY, concrete, expression
from optlab.engine.compiled.graph import Node, Recording, Tape, Unrecordable, Value
from optlab.engine.compiled.syntax import Lines
from optlab.engine.compiled.tables import Tables
from optlab.engine.compiled.targets import Cores, Gpu
from optlab.engine.devices import to_host
from optlab.engine.update import Tensor, update_tensor

CHUNK = 2**14


@dataclass
class LargeTape(Tape):
    """With no target it computes nothing, and only finds out what the rule needs."""

    target: Cores | Gpu | None = None
    size: int = 0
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
            total = np.float64(1) if self.target is None else _ElementKernel(self, {}, x.node).total()
            self.totals[x.node] = Recording(self, x.node.dtype).enter(total)
        return self.totals[x.node]


@dataclass(frozen=True)
class LargeRecording(Recording):
    tape: LargeTape

    def enter(self, array: Any) -> Value:
        if isinstance(array, Value):
            return super().enter(array)
        if array.size == 1:
            return super().enter(np.asarray(to_host(array), float))
        if array.size != self.tape.size:
            raise Unrecordable("a slot of another shape")
        self.tape.arrays[id(array)] = array
        dtype = array.dtype.name if self.tape.target else self.dtype
        return super().enter(self.tape.input(id(array), array.shape[:-1], dtype))

    def leave(self, value: Any) -> Any:
        return Tables()[value.node].ravel() if isinstance(value, Value) and not value.node.live else value


def sums_needed(tensor: Tensor) -> int | None:
    """How many sums over the tensor its update takes, or None if it needs more than those and elementwise work."""
    tape = LargeTape(size=tensor.w.size)
    try:
        update_tensor(replace(tensor, working=LargeRecording(tape, "float32")))
    except Unrecordable:
        return None
    return (
        None
        if any(node.live and node.op in (*ON_HOST_ONLY, "matmul") for node in tape.nodes.values())
        else len(tape.totals)
    )


def recording(tensor: Tensor, dtype: str, target: Cores | Gpu) -> Tensor:
    return replace(tensor, working=LargeRecording(LargeTape(target=target, size=tensor.w.size), dtype))


def compiled_update(tensor: Tensor) -> Callable[[], None]:
    """Takes a tensor from `recording`. Nothing changes until the function that it returns is called."""
    assert isinstance(tensor.working, LargeRecording)
    tape, result = tensor.working.tape, update_tensor(tensor)
    pairs = [(tensor.w, result.w), *((tensor.state[slot], value) for slot, value in result.state.items())]
    stores = {id(old): tape.cast(new.node, old.dtype.name) for old, new in pairs if isinstance(new, Value)}
    kernel = _ElementKernel(tape, {key: node for key, node in stores.items() if node.data != key}, None)

    def store() -> None:
        kernel.run()
        for old, new in pairs:
            if not isinstance(new, Value):
                old[...] = kernel.target.xp.asarray(new)

    return store


class _ElementKernel:
    """Stores each node of `stores` in its array, or adds up `terms`."""

    def __init__(self, tape: LargeTape, stores: dict[int, Node], terms: Node | None) -> None:
        assert tape.target
        self.tape, self.target, self.syntax = tape, tape.target, tape.target.syntax
        self.on_cores, self.stores = isinstance(self.target, Cores), stores
        self.arguments: dict[str, tuple[str, Any]] = {}
        self.arrays: dict[int, str] = {}
        self.names: dict[Node, str] = {}
        self.body: Lines = []
        results = {key: self._name(node) for key, node in stores.items()}
        self.body += [self.syntax.store(self._element(key), name) for key, name in results.items()]
        self.items = -(-tape.size // CHUNK) if self.on_cores else tape.size
        setup, after = [], []
        if terms:
            self.body.append(self.syntax.store("terms[i]", self._name(terms)))
            self.arguments["sums"] = "float64*", np.zeros(self.items)
            setup, after = (
                [self.syntax.buffer("terms", concrete(terms.dtype), CHUNK)],
                ["sums[item] = added(terms, count)"],
            )
        types = {name: kind for name, (kind, _) in self.arguments.items()}
        self.launch = self.target.compile(types, setup, [*self._item(), *after])

    def _item(self) -> Lines:
        if not self.on_cores:
            return self.body
        chunks = [f"{name}_chunk = {name}[item * {CHUNK} : (item + 1) * {CHUNK}]" for name in self.arrays.values()]
        return [*chunks, "count = len(a0_chunk)", *self.syntax.loop("i", "count", self.body)]

    def _element(self, key: int) -> str:
        if key not in self.arrays:
            array, name = self.tape.arrays[key], self.arrays.setdefault(key, f"a{len(self.arrays)}")
            self.arguments[name] = f"{'const ' * (key not in self.stores)}{array.dtype.name}*", array.reshape(-1)
        return f"{self.arrays[key]}_chunk[i]" if self.on_cores else f"{self.arrays[key]}[item]"

    def _name(self, node: Node) -> str:
        if node not in self.names:
            dtype = concrete(node.dtype)
            if node.live:
                args = [self._name(arg) for arg in node.args]
                value = (
                    self._element(node.data) if node.op == "input" else expression(self.syntax, node.op, dtype, args)
                )
                self.body.append(self.syntax.let(f"v{len(self.names)}", dtype, value))
            else:
                self.arguments[f"v{len(self.names)}"] = dtype, Tables()[node].item()
            self.names[node] = f"v{len(self.names)}"
        return self.names[node]

    def run(self) -> None:
        self.launch(self.items, *(value for _, value in self.arguments.values()))

    def total(self) -> Any:
        """Chunks are added in a fixed order, whichever thread took them."""
        self.run()
        return self.arguments["sums"][1].sum()
