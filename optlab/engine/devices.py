"""Where arrays live: NumPy on the CPU, or CuPy on a GPU."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np
lazy import ml_dtypes

from optlab_schedules.errors import SpecError, brief

_DLPACK_CUDA = 2


def array_module(device: str) -> ModuleType:
    """NumPy, or CuPy with that GPU made current. It never falls back from one to the other."""
    if device == "cpu":
        return np
    if not isinstance(device, str) or not (cuda := re.fullmatch(r"cuda(?::(\d{1,4}))?", device)):
        raise SpecError(f"device is {brief(repr(device))}, but must be cpu, cuda or cuda:N.")
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        raise SpecError(
            "--device cuda needs CuPy, which is not installed. In optlab's folder, run `pip install '.[cuda12]'` "
            "or `pip install '.[cuda13]'` to match your driver; or use --device cpu."
        ) from None
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise SpecError(
            f"CuPy finds no GPU ({error}). Install an NVIDIA driver, and the extra cuda12 or cuda13 that matches it; "
            "or use --device cpu."
        ) from None
    if (number := int(cuda[1] or 0)) >= count:
        raise SpecError(f"there is no {device}: this machine has {count} GPU(s), numbered from 0. Choose one, or cpu.")
    cupy.cuda.Device(number).use()
    return cupy


@contextmanager
def memory_errors() -> Iterator[None]:
    """CuPy's OutOfMemoryError is a MemoryError too."""
    try:
        yield
    except MemoryError as error:
        raise SpecError(f"out of memory ({error}). Free some on that device, or make the problem smaller.") from None


def module_of(array: Any) -> ModuleType:
    return sys.modules["cupy"] if type(array).__module__ == "cupy" else np


def device_of(array: Any) -> AbstractContextManager[Any]:
    """Makes the array's GPU the current one."""
    return nullcontext() if module_of(array) is np else array.device


def check_types(xp: ModuleType, *dtypes: np.dtype[Any]) -> None:
    if xp is not np and any(dtype.name == "bfloat16" for dtype in dtypes):
        raise SpecError("optlab does not compute bfloat16 on a GPU. Use --device cpu, or another type.")


def shared(tensor: Any, what: str) -> Any:
    """Another framework's tensor as a NumPy or CuPy array over the same memory. Anything else is left as it is."""
    if isinstance(tensor, np.ndarray) or module_of(tensor) is not np or not hasattr(tensor, "__dlpack_device__"):
        return tensor
    kind, number = tensor.__dlpack_device__()
    xp = array_module(f"cuda:{number}" if kind == _DLPACK_CUDA else "cpu")
    tensor = tensor.detach() if hasattr(tensor, "detach") else tensor
    try:
        if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":  # NumPy takes no such type through DLPack
            check_types(xp, bfloat16 := np.dtype(ml_dtypes.bfloat16))
            return xp.from_dlpack(tensor.view(sys.modules["torch"].int16)).view(bfloat16)
        return xp.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise SpecError(f"{what} cannot be shared through DLPack ({error}). Pass a NumPy or CuPy array.") from None


def wait_for(xp: ModuleType) -> None:
    """Work is only queued on a GPU, so progress would run ahead of it."""
    if xp is not np:
        xp.cuda.Device().synchronize()


def to_host(array: Any) -> Any:
    return array if module_of(array) is np else array.get()
