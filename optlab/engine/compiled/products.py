"""Matrix products on a tile of trials.

BLAS rounds a column by where it stands, so a trial would depend on its place in the tile. Here each element is
added up in order, whatever the shape, in blocks that stay in the vector registers.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

_ROWS = 4
_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8  # two registers of float64


def _block(rows: int, lanes: int, tile: int) -> Any:
    """Computes so many rows and lanes. `tile` is how many values each element of the left matrix has."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        left, right, out = (context.make_array(signature.args[i])(context, builder, args[i]).data for i in range(3))
        inner, width = args[3:]
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)

        def times(*factors: Any) -> Any:
            first, second = (width.type(factor) if isinstance(factor, int) else factor for factor in factors)
            return builder.mul(first, second)

        def lanes_at(matrix: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(matrix, [offset]), vector.as_pointer())

        def factors_at(offset: Any) -> Any:
            if tile > 1:
                return builder.load(lanes_at(left, times(offset, tile)), align=4)
            one = builder.insert_element(vector(None), builder.load(builder.gep(left, [offset])), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), lanes)(None))

        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(rows)]
        with cgutils.for_range(builder, inner) as k:
            trials = builder.load(lanes_at(right, times(k.index, width)), align=4)
            for row, total in enumerate(totals):
                term = builder.fmul(factors_at(builder.add(times(row, inner), k.index)), trials, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in enumerate(totals):
            builder.store(builder.load(total), lanes_at(out, times(row, width)), align=4)

    def typed(context: Any, left: Any, right: Any, out: Any, inner: Any, width: Any) -> Any:
        return numba.void(left, right, out, numba.int64, numba.int64), generate

    return intrinsic(typed)


def _product(lanes: int, tile: int) -> Any:
    several, one = _block(_ROWS, lanes, tile), _block(1, lanes, tile)

    def product(left: Any, right: Any, out: Any, rows: int, inner: int, width: int) -> None:
        """(rows, inner) times (inner, width). Each matrix is the start of a flat array."""
        blocked = rows - rows % _ROWS
        for column in range(0, width, lanes):
            factors, columns = left[column % tile :], right[column:]
            for row in range(0, blocked, _ROWS):
                several(factors[row * inner * tile :], columns, out[row * width + column :], inner, width)
            for row in range(blocked, rows):
                one(factors[row * inner * tile :], columns, out[row * width + column :], inner, width)

    return numba.njit(product, _nrt=False)


PRODUCTS = {
    "product_in_1": _product(1, 1),
    "product_with_data": _product(_LANES, 1),
    **{f"product_in_{tile}": _product(_LANES, tile) for tile in (32, 64)},
}
"""By the tile's width, where each trial has its own left matrix."""
