"""Where a loop kernel keeps things.

It takes a tile of trials from `state` into one local buffer for each type, runs all its steps there, and stores it
back. Trials are the innermost index, so they fill the vector lanes; every offset is a constant, so the compiler can
see that is safe. Tables that all trials share stay outside, in `fixed` and `step`, and the others in `varied`.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from optlab.engine.compiled.expressions import concrete
from optlab.engine.compiled.graph import Node
from optlab.engine.compiled.syntax import Lines, Syntax, indented

ARGUMENTS = {
    **dict.fromkeys(["zero", "steps", "width", "trials", "stride"], "int64"),
    **dict.fromkeys(["state", "fixed8", "step8", "varied", "history"], "float64*"),
    **dict.fromkeys(["fixed4", "step4"], "float32*"),
    "positions": "int64*",
}
"""`zero` is a 0 that the compiler cannot see through."""

type Index = int | str


class Layout:
    def __init__(self, carried: Iterable[Node], syntax: Syntax, width: int) -> None:
        self.syntax, self.width = syntax, width
        self.loaded = list(carried)
        """The rows of `state`, in order. One row for each of `varied` follows, with each trial's offset in it."""
        self.varied: list[Node] = []
        self.rows: dict[Node, int] = {}
        self.offsets: dict[Node, tuple[str, int]] = {}
        self.positions: list[int] = []
        self.used: Counter[str] = Counter()
        """How much of each buffer and table is taken."""
        for node in self.loaded:
            self.allocate(node)

    def _take(self, space: str, size: int) -> int:
        self.used[space] += size
        return self.used[space] - size

    def allocate(self, node: Node) -> None:
        if node not in self.rows:
            self.rows[node] = self._take(_named("b", node), node.size)

    def bring_in(self, table: Node) -> None:
        """Give room to a table that differs between trials."""
        if table not in self.rows:
            self.allocate(table)
            (self.varied if table.by_step else self.loaded).append(table)

    def cell(self, node: Node, at: Index) -> str:
        """An element in trial j."""
        row = self.rows[node] * self.width
        place = row + at * self.width if isinstance(at, int) else f"{row} + ({at}) * {self.width}"
        return f"{_named('b', node)}[{place} + j]"

    def start(self, node: Node) -> tuple[str, str]:
        """The array that holds a node, and where in it the node's values begin at this step."""
        if node in self.rows:
            return _named("b", node), str(self.rows[node] * self.width)
        if node not in self.offsets:
            table = _named("step" if node.by_step else "fixed", node)
            self.offsets[node] = table, self._take(table, node.size)
        table, offset = self.offsets[node]
        return table, f"{table}_at + {offset}" if node.by_step else str(offset)

    def position(self, gather: Node) -> str:
        """Where element i of a gather comes from."""
        strides = np.unique(np.diff(gather.data))
        if len(strides) <= 1:
            return f"{gather.data[0]} + i * {strides[0] if len(strides) else 0}"
        self.positions += gather.data.tolist()
        return f"positions[{len(self.positions) - gather.size} + i]"

    def number(self, node: Node, value: int) -> str:
        return self.syntax.cast(concrete(node.dtype), str(value))

    def each(self, size: int, target: str, value: str, index: str = "i") -> Lines:
        """Store a value for each element and trial."""
        return self.syntax.loop(index, size, self._each_trial(target, value))

    def _each_trial(self, target: str, value: str) -> Lines:
        """Given the width as a constant, the compiler would unroll so short a loop instead of vectorising it."""
        stop = f"min({self.width}, width)" if self.width > 1 else 1
        return self.syntax.loop("j", stop, [self.syntax.store(target, value)])

    def buffers(self) -> Lines:
        sizes = [("b8", "float64", self.used["b8"]), ("b4", "float32", self.used["b4"])]
        sizes.append(("kind", "int64", len(self.varied)))
        return [self.syntax.buffer(name, dtype, rows * self.width) for name, dtype, rows in sizes if rows]

    def tile(self, step: Lines) -> Lines:
        """All the work on the tile numbered `item`, given the lines of one step."""
        syntax, row = self.syntax, 0
        load, save = [syntax.let("first", "int64", f"item * {self.width}")], []
        for node in self.loaded:
            outside, inside = f"state[({row} + i) * trials + first + j]", self.cell(node, "i")
            load += self.each(node.size, inside, outside)
            save += self.each(node.size, outside, inside) if node.op == "input" else []
            row += node.size
        tables = [table for table in ("step8", "step4") if self.used[table]]
        fetch = [syntax.let(f"{table}_at", "int64", f"t * {self.used[table]}") for table in tables]
        for number, node in enumerate(self.varied):
            at, kind = number * self.width, syntax.cast("int64", f"state[{row + number} * trials + first + j]")
            load += self._each_trial(f"kind[{at} + j]", kind)
            load += [f"alike{at} = all_same(kind, {at}, {self.width})"] if self.width > 1 else []
            fetch += self._fetch(node, at)
        return [*load, *syntax.loop("t", "steps", [*fetch, *step]), *save]

    def _fetch(self, node: Node, at: int) -> Lines:
        """Each trial's own column of a table. Trials are sorted by kind, so a tile usually has just one."""
        target = self.cell(node, "i")
        each = self.each(node.size, target, f"varied[t * stride + kind[{at} + j] + i]")
        if self.width == 1:
            return each
        same = [f"value = varied[t * stride + kind[{at}] + i]", *self._each_trial(target, "value")]
        return [f"if alike{at}:", *indented(self.syntax.loop("i", node.size, same)), "else:", *indented(each)]


def _named(space: str, node: Node) -> str:
    return space + ("4" if node.dtype == "float32" else "8")
