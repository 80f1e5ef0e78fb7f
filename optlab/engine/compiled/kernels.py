"""Compiles a kernel's text with Numba, through a cache on disk that cannot go stale.

A kernel's file is named for its text, and for the text of the functions that it calls. Numba adds its own version and
the processor. No setting and no text of the user's is in it, so one kernel serves every value of the settings.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
import platformdirs

from optlab.engine.compiled import halves, intrinsics, products
from optlab.engine.compiled.syntax import VECTORISED, Lines, indented
from optlab.files import replacing
from optlab_schedules.errors import SpecError

_NAMES = {name: getattr(intrinsics, name) for name in (*VECTORISED, "select", "aligned", "all_same", "added")}
_NAMES |= {"np": np, **halves.FUNCTIONS, **products.PRODUCTS}
_CALLED = b"".join(Path(str(module.__file__)).read_bytes() for module in (intrinsics, halves, products))
_compiling = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("OPTLAB_CACHE") or platformdirs.user_cache_dir("optlab")) / "kernels"


def numba_kernel(arguments: Mapping[str, str], body: Lines) -> Callable[..., None]:
    """`arguments` gives each one's type: `float64*` is a flat array, and `const float64*` one that is only read."""
    source = "\n".join([f"def kernel({', '.join(arguments)}):", *indented(body), ""])
    with _compiling:
        return _compile(source, tuple(arguments.values()))


def _type(name: str) -> Any:
    element = numba.from_dtype(np.dtype(name.removeprefix("const ").removesuffix("*")))
    return numba.types.Array(element, 1, "C", readonly=name.startswith("const ")) if name.endswith("*") else element


@cache
def _compile(source: str, types: tuple[str, ...]) -> Callable[..., None]:
    digest = hashlib.sha256(f"{source}{types}".encode() + _CALLED).hexdigest()
    path = cache_folder() / f"kernel_{digest[:24]}.py"
    module = sys.modules[path.stem] = ModuleType(path.stem)  # Numba finds a cached kernel's globals by this name
    vars(module).update(_NAMES)
    exec(compile(source, path, "exec"), vars(module))  # the text just written, never the file
    signature, options = numba.void(*map(_type, types)), {"nogil": True, "error_model": "numpy"}
    with suppress(OSError, SpecError, RuntimeError, EOFError, pickle.UnpicklingError):  # a cache that cannot be used
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_text(source)
        return cast(Callable[..., None], numba.njit(signature, cache=True, **options)(module.kernel))
    with suppress(OSError):  # so that the next process writes it afresh
        for damaged in path.parent.glob(f"__pycache__/{path.stem}.*.nb?"):
            damaged.unlink()
    return cast(Callable[..., None], numba.njit(signature, **options)(module.kernel))
