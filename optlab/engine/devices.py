"""Where arrays live: NumPy on the CPU, or CuPy on a GPU."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from optlab_schedules.errors import SpecError, brief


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
    return importlib.import_module("cupy") if hasattr(type(array), "__cuda_array_interface__") else np


def to_host(array: Any) -> Any:
    return array if module_of(array) is np else array.get()
