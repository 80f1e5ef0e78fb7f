"""Operations that need all of a tensor at once: moves, sums along an axis, and matrix products."""

from collections.abc import Callable

from optlab.engine.compiled.graph import Node
from optlab.engine.compiled.layout import Index, Layout
from optlab.engine.compiled.syntax import Lines, Numba

type Read = Callable[[Node, Index], str]
"""How to read an element of an argument."""


def _gather(layout: Layout, node: Node, read: Read) -> Lines:
    return layout.each(node.size, layout.cell(node, "i"), read(node.args[0], layout.position(node)))


def _concat(layout: Layout, node: Node, read: Read) -> Lines:
    lines, start = [], 0
    for part in node.args:
        lines += layout.each(part.size, layout.cell(node, f"{start} + i"), read(part, "i"))
        start += part.size
    return lines


def _sum(layout: Layout, node: Node, read: Read) -> Lines:
    (terms,), total = node.args, layout.cell(node, "i")
    add = layout.each(node.size, total, f"{total} + {read(terms, f'k * {node.size} + i')}")
    clear = layout.each(node.size, total, layout.number(node, 0))
    return [*clear, *layout.syntax.loop("k", terms.size // node.size, add)]


def _matmul(layout: Layout, node: Node, read: Read) -> Lines:
    (rows, inner, columns), (a, b), syntax = node.data, node.args, layout.syntax
    term = f"{read(a, f'r * {inner} + k')} * {read(b, f'k * {columns} + c')}"
    if isinstance(syntax, Numba) and b in layout.rows and a.op != "literal":
        kind = f"in_{layout.width}" if a in layout.rows or layout.width == 1 else "with_data"
        matrices = ", ".join("{}[{}:]".format(*layout.start(matrix)) for matrix in (a, b, node))
        return [f"product_{kind}({matrices}, {rows}, {inner}, {columns * layout.width})"]
    total = layout.cell(node, f"r * {columns} + c")
    clear, add = (layout.each(columns, total, value, "c") for value in (layout.number(node, 0), f"{total} + {term}"))
    return syntax.loop("r", rows, [*clear, *syntax.loop("k", inner, add)])


WHOLE: dict[str, Callable[[Layout, Node, Read], Lines]] = {
    "gather": _gather,
    "concat": _concat,
    "sum": _sum,
    "matmul": _matmul,
}
