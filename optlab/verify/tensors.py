"""Named arrays: read from text, files and other libraries' tensors, and written to files."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy import json
lazy import zipfile

import numpy as np
lazy import safetensors
lazy from safetensors.numpy import save_file

from optlab.arrays import Array, SparseGrad
from optlab.engine.inputs import by_rows
from optlab.engine.rounding import DTYPES, dtype_named
from optlab.files import replacing, user_path
from optlab_schedules.errors import SpecError, brief

MAX_JSON_BYTES = 2**28
MAX_NPZ_BYTES = 2**33  # unpacked; the other binary formats are mapped, and have no limit
MAX_NESTING = 32

LONE = ""
"""The key of an array that has no name."""
WRITABLE = (".safetensors", ".npz", ".json")

_NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
_SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "V2"} | {
    f"{sign}{bits}": f"<{sign.lower()}{bits // 8}" for sign in "IU" for bits in (8, 16, 32, 64)
}
_REPORT_KEYS = ("verdict", "cause", "untested", "errors", "rounding", "explanation", "notes")


@dataclass(frozen=True)
class Named:
    arrays: dict[str, Any]
    """Nested names are joined with slashes. A value is an array, a SparseGrad or None."""
    place: str
    decimal: bool = False
    """The numbers were written out in digits, so they have no type of their own."""

    def under(self, *prefixes: str) -> Named:
        """The part under the first of these prefixes that has any. It may be empty."""
        for prefix in prefixes:
            if part := {key.removeprefix(prefix): a for key, a in self.arrays.items() if key.startswith(prefix)}:
                return Named(part, self.place, self.decimal)
        return Named({}, self.place, self.decimal)


def read(source: Any, option: str) -> Named:
    """`source` is inline text, a file's name, an array of any library, or a list or mapping of arrays."""
    is_file = isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source))
    place = str(source) if is_file else option
    try:
        if is_file:
            return _read_file(user_path(source), place)
        return _named(_inline(source) if isinstance(source, str) else source, place)
    except SpecError as error:
        raise SpecError(error.message, place=error.place or place) from None


def _names_a_file(text: str) -> bool:
    return not text.lstrip().startswith(("[", "{")) and re.search(r"\.[A-Za-z]\w*[A-Za-z]\d?$|\.h5$", text) is not None


def _inline(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        return _json(text)
    try:
        return [int(item) if re.fullmatch(r"\s*[-+]?\d{1,18}\s*", item) else float(item) for item in text.split(",")]
    except ValueError:
        raise SpecError(
            f"cannot read {brief(text)!r}. Give numbers with commas between (1,2), JSON, "
            "or a .npy, .npz, .safetensors or .json file."
        ) from None


def _json(text: str | bytes) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, times in Counter(key for key, _ in pairs).items():
            if times > 1:
                raise SpecError(f"the key {brief(key)} is given twice. Keep one.")
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=once_each)
    except SpecError:
        raise
    except (ValueError, RecursionError) as error:
        raise SpecError(f'this is not JSON: {brief(str(error), 120)}. Write it as in {{"w": [1, 2]}}.') from None


def _named(value: Any, place: str) -> Named:
    arrays: dict[str, Any] = {}
    decimal = False
    for key, leaf in _leaves(value, ()):
        if key in arrays:
            raise SpecError(f"the key {brief(key)} is given twice. Keep one.")
        written = isinstance(leaf, list | tuple | int | float | str)
        arrays[key] = _numbers(leaf, key) if written else on_host(leaf, key)
        decimal |= written
    return Named(arrays, place, decimal)


def holds_tensors(value: Any) -> bool:
    """Whether it is a list of arrays, and not a list of numbers."""
    return isinstance(value, list | tuple) and any(
        isinstance(item, SparseGrad) or (hasattr(item, "shape") and not isinstance(item, np.generic)) for item in value
    )


def _plain(value: Any) -> Any:
    """A list or a mapping for what frameworks hand out: `parameters()`, `named_parameters()`, an optax state."""
    if isinstance(value, Iterator | ItemsView | ValuesView):
        items = list(value)
        named = all(isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) for item in items)
        return dict(items) if named else items
    return dict(_fields(value)) if _is_state(value) else value


def _is_state(value: Any) -> bool:
    return isinstance(value, tuple) and (hasattr(value, "_fields") or (bool(value) and all(map(_is_state, value))))


def _fields(state: Any) -> Iterator[tuple[str, Any]]:
    """Of a named tuple, or of a chain's. The second stage to use a name gets `trace_2`, as its slot does."""

    def each(state: Any) -> list[tuple[str, Any]]:
        return [*state._asdict().items()] if hasattr(state, "_fields") else [x for part in state for x in each(part)]

    uses = Counter[str]()
    for name, value in each(state):
        uses[name] += name != "count"
        yield f"{name}_{uses[name]}" if uses[name] > 1 else name, value


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if len(path) > MAX_NESTING:
        raise SpecError(f"names are nested more than {MAX_NESTING} deep. Give them flat.")
    value = _plain(value)
    if isinstance(value, Mapping) or holds_tensors(value):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(item, (*path, str(key)))
    else:
        yield "/".join(path), value


def _numbers(value: Any, key: str) -> Array:
    what = brief(key) or "the array"
    try:
        items = np.array(value, object)
    except ValueError:
        items = np.array([[], None], object)
    kinds = set(map(type, items.ravel()))
    if kinds & {list, tuple} or items.ndim > MAX_NESTING:
        raise SpecError(f"the rows of {what} differ in length, or nest too deep. Give several tensors by name.")
    for item in items.ravel() if kinds - {int, float} else ():
        spelt = isinstance(item, str) and item.lower() in _NOT_FINITE
        if isinstance(item, bool) or not (spelt or isinstance(item, int | float | np.integer | np.floating)):
            raise SpecError(f"{what} holds {brief(repr(item))}, which is no number. Write a number, unquoted, or nan.")
    try:
        return items.astype(np.int64 if kinds == {int} and np.max(np.abs(items.ravel())) < 2**63 else np.float64)
    except OverflowError:
        raise SpecError(f"{what} holds a number that is too large for float64. Write inf.") from None


def on_host(value: Any, key: str) -> Any:
    """A NumPy, torch, JAX or CuPy array as NumPy, in its own type. None of those packages is imported."""
    if value is None:
        return None
    if isinstance(value := by_rows(value), SparseGrad):
        return SparseGrad(*(read(part, key).arrays.get(LONE) for part in (value.indices, value.values)))
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # which torch does not hand to NumPy
            return value.float().numpy().astype(dtype_named("bfloat16"))
        value = value.numpy()
    array = np.asarray(value.get() if hasattr(value, "get") else value)  # CuPy copies only when asked
    if array.dtype == "V2":  # how NumPy's own files hold bfloat16
        return array.view(dtype_named("bfloat16"))
    if array.dtype.kind not in "iu" and array.dtype.name not in DTYPES:
        kind = type(value).__name__ if array.dtype == object else array.dtype
        raise SpecError(f"{brief(key) or 'the array'} is {kind}. Give integers, or {', '.join(DTYPES)}.")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def _read_file(path: Path, place: str) -> Named:
    readers: dict[str, Callable[[Path], Any]] = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors}
    suffix = path.suffix.lower()
    if suffix not in (*readers, ".json"):
        raise SpecError(
            "cannot read this kind of file, and pickles are never opened. Save it as .safetensors, .npz, .npy or .json."
        )
    if not os.path.isfile(path):  # noqa: PTH113 - false for any name, however long
        raise SpecError("there is no such file. Check its name.")
    try:
        return _json_file(path, place) if suffix == ".json" else _named(readers[suffix](path), place)
    except SpecError:
        raise
    except OSError as error:
        raise SpecError(f"cannot read it: {error.strerror or error}. Check the file.") from None
    except Exception as error:  # the libraries report a damaged file in a dozen ways
        raise SpecError(f"this is no sound {suffix} file ({brief(str(error), 120)}). Save it again.") from None


def _json_file(path: Path, place: str) -> Named:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise SpecError(f"a JSON file may have at most {MAX_JSON_BYTES:,} bytes. Save it as .safetensors.")
    document, types = _json(path.read_bytes()), {}
    if isinstance(document, dict) and "count" in document:  # written by optlab
        types = document.pop("dtypes", {})
        document = {key: value for key, value in document.items() if key not in _REPORT_KEYS}
    named = _named(document if isinstance(document, dict | list) else [document], place)
    with np.errstate(all="ignore"):
        typed = {key: named.arrays[key].astype(dtype_named(name)) for key, name in types.items()}
    return Named(named.arrays | typed, place, decimal=not typed)


def _npy(path: Path) -> Array:
    return np.lib.format.open_memmap(path, mode="r")


def _npz(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_NPZ_BYTES:
            raise SpecError(f"it unpacks to more than {MAX_NPZ_BYTES:,} bytes. Save it as .safetensors.")
        arrays = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays["arr_0"] if list(arrays) == ["arr_0"] else arrays


def _safetensors(path: Path) -> dict[str, Array]:
    """The library checks the header. It would also copy every tensor, so they are mapped here."""
    with safetensors.safe_open(path, "numpy") as file:
        layout = [(key, file.get_slice(key)) for key in file.offset_keys()]
    data = np.asarray(np.memmap(path, mode="r"))
    start, arrays = 8 + int(data[:8].view("<u8")[0]), {}
    for key, tensor in layout:
        if (code := tensor.get_dtype()) not in _SAFETENSORS_TYPES:
            raise SpecError(f"{brief(key)} is {code}. Give integers, or {', '.join(DTYPES)}.")
        dtype, shape = np.dtype(_SAFETENSORS_TYPES[code]), tensor.get_shape()
        end = start + math.prod(shape) * dtype.itemsize
        arrays[key], start = data[start:end].view(dtype).reshape(shape), end
    return arrays


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    """Every format keeps each array's type and exact values."""
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    with replacing(path) as draft:
        if draft.suffix == ".json":
            types = {key: array.dtype.name for key, array in arrays.items() if array.dtype.kind not in "iu"}
            document = {key: _listed(array) for key, array in arrays.items()} | {"dtypes": types}
            draft.write_text(json.dumps(document, allow_nan=False) + "\n")
        elif draft.suffix == ".npz":
            np.savez(draft, allow_pickle=False, **arrays)
        else:
            draft.touch()
            usual = draft.stat().st_mode  # the library's own file would be its owner's alone
            try:
                save_file(arrays, draft)
                draft.chmod(usual)
            except safetensors.SafetensorError as error:
                raise OSError(str(error)) from None


def _listed(array: Array) -> Any:
    if array.dtype.kind in "iu":
        return array.tolist()
    numbers = array.astype(float)
    return np.where(np.isfinite(numbers), numbers.astype(object), numbers.astype(str).astype(object)).tolist()
