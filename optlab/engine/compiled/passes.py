"""Writes a training loop's graph as a kernel.

The kernel takes a tile of trials into one local buffer, runs all its steps there, and stores it back. Trials are the
innermost loop, so they fill the vector lanes; every offset is a constant, so the compiler can see that is safe.

A step is a sequence of levels. Each has a pass over the trials for small tensors, which are unrolled; a pass over
elements and trials for each size of large tensor; and then the sums, products and moves that need whole tensors.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from optlab.engine.compiled.expressions import ON_HOST_ONLY, concrete, expression
from optlab.engine.compiled.graph import Node, Unrecordable
from optlab.engine.compiled.syntax import Lines, Numba, Syntax, indented
from optlab.engine.compiled.tables import Placement

SMALL = 6
ARGUMENTS = {
    **dict.fromkeys(["zero", "steps", "width", "trials", "stride"], "int64"),
    **dict.fromkeys(["state", "fixed8", "step8", "varied", "history"], "float64*"),
    **dict.fromkeys(["fixed4", "step4"], "float32*"),
    "positions": "int64*",
}
_WHOLE = ("gather", "concat", "sum", "matmul")

type Index = int | str


@dataclass
class Pass:
    """`before` runs once for each element and step, outside the loop over trials."""

    level: int
    size: int | None
    before: Lines = field(default_factory=list)
    body: Lines = field(default_factory=list)
    after: Lines = field(default_factory=list)
    names: dict[tuple[Node, Index], str] = field(default_factory=dict)


class LoopWriter:
    """`updates` maps each input to its next value. `recorded` go into the history at every step."""

    def __init__(
        self, updates: Mapping[Node, Node], recorded: list[Node], placement: Placement, syntax: Syntax, width: int
    ) -> None:
        self.placement, self.syntax, self.width = placement, syntax, width
        self.rows: dict[Node, int] = {}
        """Where a node is in the local buffer of its type."""
        self.used: Counter[str] = Counter()
        """How much of each buffer and table is taken."""
        self.offsets: dict[Node, tuple[str, int]] = {}
        self.carried = list(updates)
        self.per_trial: list[Node] = []
        self.varied: list[Node] = []
        self.positions: list[int] = []
        self._levels: dict[Node, int] = {}
        self._passes: dict[tuple[int, int], Pass] = {}
        self._between: dict[int, Lines] = defaultdict(list)
        self._homes: dict[tuple[Node, Index], Pass] = {}
        self._stored: set[tuple[Node, Index]] = set()
        self._names = 0
        self._history_rows = sum(node.size for node in recorded)
        for node in updates:
            self._allocate(node)
        self._write(updates, recorded)

    # What is computed when.

    def _in_kernel(self, node: Node) -> bool:
        return not self.placement.is_table(node) and node.op != "input"

    def _is_whole(self, node: Node) -> bool:
        """Needs all of a large tensor at once, and so runs between the passes."""
        return self._in_kernel(node) and node.op in _WHOLE and max(n.size for n in (node, *node.args)) > SMALL

    def _level(self, node: Node) -> int:
        """The first level whose passes can read it."""
        if node not in self._levels:
            below = max(map(self._level, node.args), default=0) if self._in_kernel(node) else 0
            self._levels[node] = below + self._is_whole(node)
        return self._levels[node]

    def _write(self, updates: Mapping[Node, Node], recorded: list[Node]) -> None:
        roots, order = [*updates.values(), *recorded], self._in_order([*updates.values(), *recorded])
        wholes = sorted(filter(self._is_whole, order), key=self._level)
        # Memory is overwritten only once nothing is left that could read it.
        last = max(
            [self._level(n) - self._rides_along(n) for n in wholes] + [self._level(n) for n in roots if n.size > SMALL],
            default=0,
        )
        last = max([last] + [self._level(new) for old, new in updates.items() if old.size > SMALL])
        final = (
            max([last + 1, *map(self._level, roots)])
            if wholes or any(n.size > SMALL for n in (*updates, *recorded))
            else 0
        )
        for node in wholes:
            self._whole(node, self._level(node) - 1)
        stores, row = [], 0
        for node in recorded:
            for at, where in self._elements(node, last, final):
                stores.append(
                    (where, f"history[(t * {self._history_rows} + {row} + {at}) * trials + first + j]", node, at)
                )
            row += node.size
        for old, new in updates.items():
            stores += [
                (where, self._cell(old, at), new, at)
                for at, where in self._elements(old, last, final)
                if new is not old
            ]
        for where, target, node, at in sorted(stores, key=lambda store: store[0].level):
            where.after.append(self.syntax.store(target, self._read(node, at, where)))

    def _in_order(self, roots: list[Node]) -> list[Node]:
        found: dict[Node, None] = {}

        def visit(node: Node) -> None:
            if node not in found and self._in_kernel(node):
                if node.op in ON_HOST_ONLY:
                    raise Unrecordable(f"np.{node.op} of the parameters")
                for arg in node.args:
                    visit(arg)
                found[node] = None

        for root in roots:
            visit(root)
        return list(found)

    def _rides_along(self, node: Node) -> bool:
        """A total is added up in the pass that computes its terms. With one trial, that would stop it vectorising."""
        return node.op == "sum" and node.size == 1 and (self.width > 1 or not isinstance(self.syntax, Numba))

    def _pass(self, level: int, size: int) -> Pass:
        key = level, size if size > SMALL else 0
        return self._passes.setdefault(key, Pass(level, size if size > SMALL else None))

    def _elements(self, node: Node, level: int, small_level: int) -> list[tuple[Index, Pass]]:
        if node.size > SMALL:
            return [("i", self._pass(level, node.size))]
        return [(at, self._pass(small_level, 0)) for at in range(node.size)]

    # Where things are kept.

    def _buffer(self, node: Node) -> str:
        return "b4" if node.dtype == "float32" else "b8"

    def _take(self, space: str, size: int) -> int:
        self.used[space] += size
        return self.used[space] - size

    def _allocate(self, node: Node) -> None:
        if node not in self.rows:
            self.rows[node] = self._take(self._buffer(node), node.size)

    def _cell(self, node: Node, at: Index) -> str:
        row = self.rows[node] * self.width
        place = row + at * self.width if isinstance(at, int) else f"{row} + ({at}) * {self.width}"
        return f"{self._buffer(node)}[{place} + j]"

    def _start(self, node: Node) -> tuple[str, str]:
        return self._buffer(node), str(self.rows[node] * self.width)

    def _shared(self, node: Node) -> tuple[str, str]:
        """The array that holds a table which all trials share, and where this step's values begin in it."""
        if node not in self.offsets:
            table = ("step" if node.by_step else "fixed") + ("4" if node.dtype == "float32" else "8")
            self.offsets[node] = table, self._take(table, node.size)
        table, offset = self.offsets[node]
        return table, f"{table}_at + {offset}" if node.by_step else str(offset)

    def _kept(self, node: Node, at: Index, level: int) -> str:
        """How to read an element once the passes of this level are over."""
        if node.op == "literal":
            return self.syntax.cast(concrete(node.dtype), str(node.data))
        if self.placement.is_table(node) and not node.by_trial:
            table, start = self._shared(node)
            return f"{table}[{start} + {at}]"
        if self._in_kernel(node) and not self._is_whole(node):
            for element, where in self._elements(node, level, level):
                self._keep(node, element, where)
        elif node not in self.rows:
            self._allocate(node)
            (self.varied if node.by_step else self.per_trial).append(node)
        return self._cell(node, at)

    def _keep(self, node: Node, at: Index, where: Pass) -> None:
        if (node, at) not in self._homes:
            self._read(node, at, where)
        if (node, at) not in self._stored:
            self._stored.add((node, at))
            self._allocate(node)
            home = self._homes[node, at]
            home.body.append(self.syntax.store(self._cell(node, at), self._as_stored(node, home.names[node, at])))

    def _as_stored(self, node: Node, value: str) -> str:
        return self.syntax.cast("float64", value) if node.dtype == "bool" else value

    # Passes.

    def _let(self, lines: Lines, node: Node, value: str, *, loaded: bool = False) -> str:
        self._names += 1
        value = f"({value} != 0)" if loaded and node.dtype == "bool" else value
        lines.append(self.syntax.let(f"v{self._names}", concrete(node.dtype), value))
        return f"v{self._names}"

    def _read(self, node: Node, at: Index, where: Pass) -> str:
        """The name that an element has in this pass."""
        at = 0 if node.size == 1 else at
        if (node, at) not in where.names:
            level = where.level
            if not self._in_kernel(node) or self._is_whole(node):
                shared = self.placement.is_table(node) and not node.by_trial
                name = self._let(where.before if shared else where.body, node, self._kept(node, at, level), loaded=True)
            elif (node, at) in self._homes or (where.size and node.size <= SMALL):
                self._keep(node, at, self._pass(level, node.size))
                name = self._let(where.body, node, self._cell(node, at), loaded=True)
            else:
                name = self._compute(node, at, where)
                self._homes[node, at] = where
            where.names[node, at] = name
        return where.names[node, at]

    def _compute(self, node: Node, at: Index, where: Pass) -> str:
        if node.op not in _WHOLE:
            args = [self._read(arg, at, where) for arg in node.args]
            return self._let(where.body, node, expression(self.syntax, node.op, node.dtype, args))
        assert isinstance(at, int)
        if node.op == "gather":
            return self._read(node.args[0], int(node.data[at]), where)
        if node.op == "concat":
            part, element = [(arg, i) for arg in node.args for i in range(arg.size)][at]
            return self._read(part, element, where)
        if node.op == "sum":
            terms = [self._read(node.args[0], i, where) for i in range(at, node.args[0].size, node.size)]
        else:
            (_, inner, columns), (a, b) = node.data, node.args
            row, column = divmod(at, columns)
            terms = [
                f"{self._read(a, row * inner + k, where)} * {self._read(b, k * columns + column, where)}"
                for k in range(inner)
            ]
        return self._let(where.body, node, " + ".join(terms) or self._zero(node))

    def _zero(self, node: Node) -> str:
        return self.syntax.cast(concrete(node.dtype), "0")

    # Between the passes.

    def _each(self, size: int, statement: str, index: str = "i") -> Lines:
        """Given the width as a constant, the compiler would unroll so short a loop instead of vectorising it."""
        return self.syntax.loop(index, size, self.syntax.loop("j", "width" if self.width > 1 else 1, [statement]))

    def _whole(self, node: Node, level: int) -> None:
        syntax, lines, first = self.syntax, self._between[level], node.args[0]
        if node.op == "gather" and self._in_kernel(first) and (np.diff(node.data) == 1).all():
            self._kept(first, 0, level)
            self.rows[node] = self.rows[first] + int(node.data[0])  # a slice needs no copy
            return
        self._allocate(node)
        if self._rides_along(node):
            start, terms, total = self._pass(level, 0), self._pass(level, first.size), self._cell(node, 0)
            start.body.append(syntax.store(total, self._zero(node)))
            terms.body.append(syntax.store(total, f"{total} + {self._read(first, 'i', terms)}"))
        elif node.op == "gather":
            lines += self._each(
                node.size, syntax.store(self._cell(node, "i"), self._kept(first, self._position(node), level))
            )
        elif node.op == "concat":
            starts = np.cumsum([0, *(arg.size for arg in node.args)])
            for arg, start_at in zip(node.args, starts, strict=False):
                lines += self._each(
                    arg.size, syntax.store(self._cell(node, f"{start_at} + i"), self._kept(arg, "i", level))
                )
        elif node.op == "sum":
            self._accumulate(node, first.size // node.size, self._kept(first, f"k * {node.size} + i", level), level)
        else:
            self._matmul(node, level)

    def _position(self, node: Node) -> str:
        strides = np.unique(np.diff(node.data))
        if len(strides) <= 1:
            return f"{node.data[0]} + i * {strides[0] if len(strides) else 0}"
        self.positions += node.data.tolist()
        return f"positions[{len(self.positions) - node.size} + i]"

    def _accumulate(self, node: Node, terms: int, term: str, level: int) -> None:
        total = self._cell(node, "i")
        self._between[level] += self._each(node.size, self.syntax.store(total, self._zero(node)))
        self._between[level] += self.syntax.loop(
            "k", terms, self._each(node.size, self.syntax.store(total, f"{total} + {term}"))
        )

    def _matmul(self, node: Node, level: int) -> None:
        (rows, inner, columns), (a, b), syntax = node.data, node.args, self.syntax
        is_data = [self.placement.is_table(arg) and not arg.by_trial for arg in node.args]
        left, right = self._kept(a, f"r * {inner} + k", level), self._kept(b, f"k * {columns} + c", level)
        if not is_data[1] and a.op != "literal" and isinstance(syntax, Numba):
            kind = "with_data" if is_data[0] and self.width > 1 else f"in_{self.width}"
            places = [self._shared(n) if n is a and is_data[0] else self._start(n) for n in (a, b, node)]
            matrices = ", ".join(f"{array}[{start}:]" for array, start in places)
            self._between[level].append(f"product_{kind}({matrices}, {rows}, {inner}, {columns * self.width})")
            return
        total = self._cell(node, f"r * {columns} + c")
        products = syntax.loop("k", inner, self._each(columns, syntax.store(total, f"{total} + {left} * {right}"), "c"))
        self._between[level] += syntax.loop(
            "r", rows, [*self._each(columns, syntax.store(total, self._zero(node)), "c"), *products]
        )

    # The kernel.

    @property
    def loaded(self) -> list[Node]:
        """The rows of `state`, in order. One row for each of `varied` follows, with each trial's offset in it."""
        return [*self.carried, *self.per_trial]

    def buffers(self) -> Lines:
        sizes = {
            "b8": ("float64", self.used["b8"]),
            "b4": ("float32", self.used["b4"]),
            "kind": ("int64", len(self.varied)),
        }
        return [self.syntax.buffer(name, dtype, rows * self.width) for name, (dtype, rows) in sizes.items() if rows]

    def tile(self) -> Lines:
        """The work on the trials from `first`."""
        syntax, load, save, row = self.syntax, [], [], 0
        for node in self.loaded:
            outside, inside = f"state[({row} + i) * trials + first + j]", self._cell(node, "i")
            load += self._each(node.size, syntax.store(inside, outside))
            save += self._each(node.size, syntax.store(outside, inside)) if node.op == "input" else []
            row += node.size
        kinds = syntax.cast("int64", f"state[({row} + i) * trials + first + j]")
        load += self._each(len(self.varied), syntax.store(f"kind[i * {self.width} + j]", kinds)) if self.varied else []
        for at in range(0, len(self.varied) * self.width, self.width) if self.width > 1 else ():
            load.append(f"alike{at} = all_same(kind, {at}, {self.width})")
        return [*load, *syntax.loop("t", "steps", self._step()), *save]

    def _step(self) -> Lines:
        syntax = self.syntax
        lines = [
            syntax.let(f"{table}_at", "int64", f"t * {self.used[table]}")
            for table in ("step8", "step4")
            if self.used[table]
        ]
        for number, node in enumerate(self.varied):
            lines += self._fetch(node, number * self.width)
        for level in range(max([key[0] for key in self._passes] + list(self._between)) + 1):
            for where in (self._passes[key] for key in sorted(self._passes) if key[0] == level):
                body = [*where.before, *syntax.loop("j", self.width, where.body + where.after)]
                lines += syntax.loop("i", where.size, body) if where.size else body
            lines += self._between[level]
        return lines

    def _fetch(self, node: Node, kinds: int) -> Lines:
        """Each trial's own column of a table."""
        target = self._cell(node, "i")
        each = self._each(node.size, self.syntax.store(target, f"varied[t * stride + kind[{kinds} + j] + i]"))
        if self.width == 1:
            return each
        # Trials are sorted by kind, so a tile usually has just one.
        same = [
            f"value = varied[t * stride + kind[{kinds}] + i]",
            *self.syntax.loop("j", "width", [f"{target} = value"]),
        ]
        return [f"if alike{kinds}:", *indented(self.syntax.loop("i", node.size, same)), "else:", *indented(each)]
