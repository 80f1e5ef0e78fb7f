"""Half precision for Numba, which has no such types. A kernel works in float32, and stores a half as its 16 bits."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from optlab.engine.compiled.expressions import HALVES, ROUNDINGS
from optlab.engine.compiled.intrinsics import inlined, select

_finfo: Any = ml_dtypes.finfo


def _rounding(wide_name: str, half_name: str) -> Any:
    """To the nearest half, and to the even one in a tie."""
    wide, half = _finfo(wide_name), _finfo(half_name)
    real, whole = wide.dtype.type, np.dtype(f"int{wide.bits}").type
    dropped, narrower_range = wide.nmant - half.nmant, half.maxexp < wide.maxexp
    below_half = 2 ** (dropped - 1) - 1
    least, most, infinity = real(half.smallest_normal), real(half.max), real(math.inf)
    rounder = real(float(half.smallest_subnormal) * 2**wide.nmant)  # its last place is that of the subnormals

    def rounded(x: Any) -> Any:
        bits = real(x).view(whole)
        bits += below_half + ((bits >> dropped) & 1)
        near = whole((bits >> dropped) << dropped).view(real)
        if narrower_range:
            near = select(abs(x) < least, np.copysign(abs(x) + rounder - rounder, x), near)
            near = select(abs(near) > most, np.copysign(infinity, x), near)
        return np.float32(select(x != x, x, near))

    return inlined(rounded)


def _storage(name: str) -> dict[str, Any]:
    """From the bits to a float32, and back from one that is rounded already."""
    half = _finfo(name)
    shift, narrower_range = 23 - half.nmant, half.nexp < 8
    first_normal, first_special = 1 << half.nmant, (2**half.nexp - 1) << half.nmant
    offset = (128 - half.maxexp) << 23  # between the two exponents
    spacing, least = np.float32(half.smallest_subnormal), np.float32(half.smallest_normal)
    rounder = spacing * np.float32(2**23)

    def unpacked(bits: Any) -> Any:
        if not narrower_range:
            return np.int32(bits << 16).view(np.float32)
        size = np.int32(bits & 0x7FFF)
        x = np.int32((size << shift) + select(size < first_special, offset, 2 * offset)).view(np.float32)
        x = select(size < first_normal, np.float32(size) * spacing, x)
        return select(bits < 0, -x, x)

    def packed(x: Any) -> Any:
        top = np.float32(x).view(np.int32) >> 16
        if not narrower_range:
            return np.int16(top)
        size = np.float32(abs(x)).view(np.int32) - select(x - x == 0, offset, 2 * offset)
        size = select(abs(x) < least, np.float32(abs(x) + rounder).view(np.int32) << shift, size)
        return np.int16((top & 0x8000) | ((size >> shift) & 0x7FFF))

    return {f"unpacked_{name}": inlined(unpacked), f"packed_{name}": inlined(packed)}


FUNCTIONS = {name: _rounding(*types) for name, types in ROUNDINGS.items()} | {**_storage(name) for name in HALVES}
