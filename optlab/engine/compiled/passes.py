"""Orders one step of a training loop into passes, and writes them out.

A step is a sequence of levels. Each has a pass over the trials for small tensors, which are unrolled; a pass over
elements and trials for each size of large tensor; and then the operations that need whole tensors. A value is computed
in the first pass that needs it, and stored only if a later one needs it too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from optlab.engine.compiled.expressions import ON_HOST_ONLY, SELECTIONS, concrete, expression
from optlab.engine.compiled.graph import Node, Unrecordable
from optlab.engine.compiled.layout import Index, Layout
from optlab.engine.compiled.syntax import Lines, Numba
from optlab.engine.compiled.tables import Placement
from optlab.engine.compiled.whole import WHOLE

SMALL = 6


@dataclass
class Pass:
    """`before` runs outside the loop over trials. The pass for small tensors has size 0."""

    level: int
    size: int
    before: Lines = field(default_factory=list)
    body: Lines = field(default_factory=list)
    after: Lines = field(default_factory=list)
    names: dict[tuple[Node, Index], str] = field(default_factory=dict)


class StepWriter:
    def __init__(self, layout: Layout, placement: Placement) -> None:
        self.layout, self.syntax, self.placement = layout, layout.syntax, placement
        self._levels: dict[Node, int] = {}
        self._passes: dict[tuple[int, int], Pass] = {}
        self._between: dict[int, Lines] = defaultdict(list)
        self._homes: dict[tuple[Node, Index], Pass] = {}
        self._stored: set[tuple[Node, Index]] = set()
        self._numbers = count()
        self._is_one_chain = layout.width > 1 and all(node.size <= SMALL for node in layout.loaded)

    def write(self, updates: Mapping[Node, Node], recorded: Sequence[Node]) -> Lines:
        """`updates` maps each input to its next value. `recorded` go into the history."""
        ends = [*updates.items(), *((node, node) for node in recorded)]
        top = max(self._level(value) for _, value in ends)
        for node in sorted(filter(self._begins_level, self._levels), key=self._level):
            (self._whole if self._is_whole(node) else self._operands)(node, self._level(node) - 1)
        # Memory is overwritten only once nothing is left that could read it: large tensors first, and small ones last.
        busy = [self._level(node) - self._rides_along(node) for node in filter(self._is_whole, self._levels)]
        busy += [self._level(value) for place, value in ends if place.size > SMALL]
        last = max(busy, default=-1)
        stores = self._stores(updates, recorded, last, max(last + 1, top))
        for where, target, node, at in sorted(stores, key=lambda store: store[0].level):
            value = self._read(node, at, where)
            if node.op in SELECTIONS and self.layout.width > 1:
                # A choice between the old value and a new one would become a masked store, which AMD is slow at.
                value += f" - {self.syntax.cast(concrete(node.dtype), 'zero')}"
            where.after.append(self.syntax.store(target, value))
        return self._lines()

    def _stores(
        self, updates: Mapping[Node, Node], recorded: Sequence[Node], large: int, small: int
    ) -> Iterator[tuple[Pass, str, Node, Index]]:
        row, rows = 0, sum(node.size for node in recorded)
        for node in recorded:
            for at, where in self._elements(node, large if node.size > SMALL else small):
                yield where, f"history[(t * {rows} + {row} + {at}) * trials + first + j]", node, at
            row += node.size
        for old, new in updates.items():
            for at, where in self._elements(old, large if old.size > SMALL else small) if new is not old else ():
                yield where, self.layout.cell(old, at), new, at

    def _lines(self) -> Lines:
        lines = []
        for level in sorted({level for level, _ in self._passes} | set(self._between)):
            for where in (self._passes[key] for key in sorted(self._passes) if key[0] == level):
                body = [*where.before, *self.syntax.loop("j", self.layout.width, where.body + where.after)]
                lines += self.syntax.loop("i", where.size, body) if where.size else body
            lines += self._between[level]
        return lines

    # What is computed when.

    def _in_kernel(self, node: Node) -> bool:
        return not self.placement.is_table(node) and node.op != "input"

    def _is_shared(self, node: Node) -> bool:
        return self.placement.is_table(node) and not node.by_trial

    def _is_whole(self, node: Node) -> bool:
        """Needs all of a large tensor at once, and so runs between the passes."""
        return self._in_kernel(node) and node.op in WHOLE and max(n.size for n in (node, *node.args)) > SMALL

    def _begins_level(self, node: Node) -> bool:
        """With only small tensors a step is one long chain, and the processor cannot look past it to the next trials.
        So it is cut before each division."""
        is_cut = self._is_one_chain and node.op == "divide" and node.live and node.size <= SMALL
        return is_cut or self._is_whole(node)

    def _level(self, node: Node) -> int:
        """The first level whose passes can read it."""
        if node not in self._levels:
            if self._in_kernel(node) and node.op in ON_HOST_ONLY:
                raise Unrecordable(f"np.{node.op} of the parameters")
            below = max(map(self._level, node.args), default=0) if self._in_kernel(node) else 0
            self._levels[node] = below + self._begins_level(node)
        return self._levels[node]

    def _rides_along(self, node: Node) -> bool:
        """A total is added up in the pass that computes its terms. With one trial, that would stop it vectorising."""
        return node.op == "sum" and node.size == 1 and (self.layout.width > 1 or not isinstance(self.syntax, Numba))

    def _pass(self, level: int, size: int) -> Pass:
        key = level, size if size > SMALL else 0
        return self._passes.setdefault(key, Pass(*key))

    def _elements(self, node: Node, level: int) -> list[tuple[Index, Pass]]:
        where = self._pass(level, node.size)
        return [("i", where)] if where.size else [(at, where) for at in range(node.size)]

    def _operands(self, node: Node, level: int) -> None:
        for arg in node.args:
            self._kept(arg, 0, level)

    def _whole(self, node: Node, level: int) -> None:
        layout, first = self.layout, node.args[0]
        if node.op == "gather" and self._in_kernel(first) and (np.diff(node.data) == 1).all():
            self._kept(first, 0, level)
            layout.rows[node] = layout.rows[first] + int(node.data[0])  # a slice needs no copy
            return
        layout.allocate(node)
        if self._rides_along(node):
            start, terms, total = self._pass(level, 0), self._pass(level, first.size), layout.cell(node, 0)
            start.body.append(self.syntax.store(total, layout.number(node, 0)))
            terms.body.append(self.syntax.store(total, f"{total} + {self._read(first, 'i', terms)}"))
        else:
            self._between[level] += WHOLE[node.op](layout, node, lambda arg, at: self._kept(arg, at, level))

    # Values in a pass, and between passes.

    def _read(self, node: Node, at: Index, where: Pass) -> str:
        """The name that an element has in this pass."""
        at = 0 if node.size == 1 else at
        if (node, at) not in where.names:
            if not self._in_kernel(node) or self._is_whole(node):
                lines = where.before if self._is_shared(node) else where.body
                name = self._load(lines, node, self._kept(node, at, where.level))
            elif (node, at) in self._homes or (where.size and node.size <= SMALL):
                self._keep(node, at, self._pass(where.level, node.size))
                name = self._load(where.body, node, self.layout.cell(node, at))
            else:
                name, self._homes[node, at] = self._compute(node, at, where), where
            where.names[node, at] = name
        return where.names[node, at]

    def _compute(self, node: Node, at: Index, where: Pass) -> str:
        def read(arg: Node, element: Index = at) -> str:
            return self._read(arg, element, where)

        if node.op not in WHOLE:
            return self._let(where.body, node, expression(self.syntax, node.op, node.dtype, [*map(read, node.args)]))
        assert isinstance(at, int)
        if node.op == "gather":
            return read(node.args[0], int(node.data[at]))
        if node.op == "concat":
            return read(*[(part, i) for part in node.args for i in range(part.size)][at])
        if node.op == "sum":
            terms = [read(node.args[0], i) for i in range(at, node.args[0].size, node.size)]
        else:
            (_, inner, columns), (a, b) = node.data, node.args
            row, column = divmod(at, columns)
            terms = [f"{read(a, row * inner + k)} * {read(b, k * columns + column)}" for k in range(inner)]
        return self._let(where.body, node, " + ".join(terms) or self.layout.number(node, 0))

    def _let(self, lines: Lines, node: Node, value: str) -> str:
        name = f"v{next(self._numbers)}"
        lines.append(self.syntax.let(name, concrete(node.dtype), value))
        return name

    def _load(self, lines: Lines, node: Node, place: str) -> str:
        return self._let(lines, node, f"({place} != 0)" if node.dtype == "bool" else place)

    def _kept(self, node: Node, at: Index, level: int) -> str:
        """How to read an element once the passes of this level are over."""
        if node.op == "literal":
            return self.layout.number(node, node.data)
        if self._is_shared(node):
            return "{}[{} + {}]".format(*self.layout.start(node), at)
        if self.placement.is_table(node):
            self.layout.bring_in(node)
        elif self._in_kernel(node) and not self._is_whole(node):
            for element, where in self._elements(node, level):
                self._keep(node, element, where)
        return self.layout.cell(node, at)

    def _keep(self, node: Node, at: Index, where: Pass) -> None:
        """Store a value in the pass that computed it; if none has, compute it in this one."""
        if (node, at) not in self._homes:
            self._read(node, at, where)
        if (node, at) not in self._stored:
            self._stored.add((node, at))
            self.layout.allocate(node)
            home = self._homes[node, at]
            value = self.syntax.cast("float64", home.names[node, at]) if node.dtype == "bool" else home.names[node, at]
            home.body.append(self.syntax.store(self.layout.cell(node, at), value))
