"""Checks the arrays that a caller hands to an update."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from optlab.arrays import Array, SparseGrad
from optlab.engine.devices import check_types, module_of, shared, to_host
from optlab.engine.rounding import DTYPES
from optlab_schedules.errors import SpecError, brief, suggest

_INTERLEAVED = 8  # the columns of one matrix all span it, and each is held against so many others

type Tensors = Sequence[Any] | Mapping[str, Any]
type Keyed = dict[str | int, Any]
"""By name, or by position if the tensors came as a list."""


def keyed(tensors: Tensors, what: str) -> Keyed:
    if not isinstance(tensors, list | tuple | Mapping):
        raise SpecError(f"{what} must be a list of arrays or a dict of named ones, not {type(tensors).__name__}.")
    return dict(tensors.items() if isinstance(tensors, Mapping) else enumerate(tensors))


def tensor_names(tensors: Keyed) -> list[str]:
    return [key if isinstance(key, str) else "" for key in tensors]


@cache
def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.name in DTYPES  # which NumPy is slow to work out


def as_parameters(params: Tensors, *, writable: bool) -> Keyed:
    arrays = {key: shared(w, f"parameter {key}") for key, w in keyed(params, "the parameters").items()}
    for key, w in arrays.items():
        if not isinstance(w, module_of(w).ndarray) or not _is_float(w.dtype):
            kind = getattr(w, "dtype", type(w).__name__)
            raise SpecError(f"parameter {key} is {kind}, but must be an array of floats. Use np.array(values, float).")
        check_types(module_of(w), w.dtype)
        if writable and isinstance(w, np.ndarray) and not w.flags.writeable:
            raise SpecError(f"parameter {key} is read-only, and an update works in place. Pass a copy.")
    return arrays


def check_apart(params: Keyed) -> None:
    """Each parameter is updated from its old value, so of two that share memory one update would be lost."""

    def refuse(a: str | int, b: str | int) -> SpecError:
        return SpecError(
            f"parameters {a} and {b} share their memory. Give a tied weight once, with its gradients summed."
        )

    first: dict[int, str | int] = {}
    for key, w in params.items():
        if w.size and (other := first.setdefault(id(w), key)) != key:
            raise refuse(other, key)
    on_host = {key: w for key, w in params.items() if isinstance(w, np.ndarray) and w.flags.writeable and w.size}
    if all(w.flags.owndata for w in on_host.values()):
        return
    reaching: list[tuple[int, str | int]] = []
    for (low, high), key in sorted(((byte_bounds(w), key) for key, w in on_host.items()), key=lambda pair: pair[0]):
        reaching = [(end, other) for end, other in reaching[-_INTERLEAVED:] if end > low]
        for _, other in reaching:
            if np.shares_memory(on_host[other], on_host[key]):
                raise refuse(other, key)
        reaching.append((high, key))


def lined_up(tensors: Tensors, params: Keyed, what: str, *, partial: bool = False) -> Keyed:
    """One of `tensors` for each parameter: by name if they have names, or else in order."""
    given = keyed(tensors, what)
    if not isinstance(tensors, Mapping):
        if len(given) != len(params):
            raise SpecError(f"{what}: {len(given)} arrays for {len(params)} parameters. Give one for each.")
        return dict(zip(params, given.values(), strict=True))
    for name in given.keys() - params.keys():
        raise SpecError(f"{what}: there is no parameter {name}. {suggest(str(name), map(str, params))}")
    for name in () if partial else params.keys() - given.keys():
        raise SpecError(f"{what}: parameter {name} has none. Give one, or None to skip it.")
    return given


def as_numbers(value: Any, like: Array, what: str) -> Array:
    xp, value = module_of(like), shared(value, what)
    if module_of(value) is not np and xp is np:
        raise SpecError(f"{what} is on a GPU, and its parameter is not. Put them on one device.")
    try:
        array = value if module_of(value) is not np else np.asarray(value)
    except ValueError, TypeError:
        array = None
    if array is None or (array.dtype.kind not in "iuf" and not _is_float(array.dtype)):
        raise SpecError(f"{what} is {brief(repr(value))}, but must be an array of real numbers.")
    return xp.asarray(array)


def as_shaped(value: Any, like: Array, what: str) -> Array:
    is_plain = type(value) is type(like) is np.ndarray and _is_float(value.dtype)
    array = value if is_plain else as_numbers(value, like, what)
    if array.shape != like.shape:
        raise SpecError(f"{what} has shape {array.shape}, but must have shape {like.shape}.")
    return array


def by_rows(g: Any) -> Any:
    """A sparse tensor of torch's as a SparseGrad; or made dense, if it lists single elements. All else as it is."""
    if getattr(g, "is_sparse", False) is not True:
        return g
    return g.to_dense() if g.sparse_dim() > 1 else SparseGrad(g._indices()[0], g._values())


def as_gradient(g: Any, w: Array, key: str | int) -> Array | SparseGrad | None:
    g, what = by_rows(g), f"the gradient of parameter {key}"
    if not isinstance(g, SparseGrad):
        return None if g is None else as_shaped(g, w, what)
    indices = as_numbers(to_host(shared(g.indices, what)), np.empty(0), f"the indices of {what}")
    values = as_numbers(g.values, w, what)
    if not w.ndim:
        raise SpecError(f"parameter {key} is a single number, and has no rows. Give a dense gradient.")
    if indices.size and indices.dtype.kind not in "iu":
        raise SpecError(f"the indices of {what} are {indices.dtype}, but must be integers.")
    if (outside := indices[(indices < 0) | (indices >= len(w))]).size:
        raise SpecError(
            f"{what} has index {outside[0]}, which is out of range. Its indices run from 0 to {len(w) - 1}."
        )
    if values.shape != (expected := indices.shape + w.shape[1:]) and (indices.size or values.size):
        raise SpecError(
            f"{what} has values of shape {values.shape}, but its indices need shape {expected}: a row each."
        )
    return SparseGrad(indices.ravel().astype(np.int64), values.reshape(indices.size, *w.shape[1:]))
