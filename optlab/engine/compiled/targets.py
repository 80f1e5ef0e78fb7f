"""Where a kernel runs: on the processor's cores through Numba, or on a GPU through CuPy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from optlab.engine.compiled.syntax import Cuda, Lines, Numba, Syntax, indented
from optlab.engine.cores import in_shares
lazy from optlab.engine.compiled.kernels import numba_kernel

type Launch = Callable[..., None]
"""Takes the number of items, and then the kernel's arguments."""

BLOCK = 256
CUDA_OPTIONS = ("--fmad=false",)  # round each operation, as NumPy does


@dataclass(frozen=True)
class Cores:
    threads: int | None = None
    xp: ModuleType = np
    syntax: Syntax = Numba()

    def compile(self, arguments: Mapping[str, str], setup: Lines, item: Lines) -> Launch:
        """A kernel that does `item` for each value of the variable `item`, after `setup` once in each thread."""
        body = [*setup, "for item in range(begin, end):", *indented(item)]
        kernel = numba_kernel({"begin": "int64", "end": "int64", **arguments}, body)
        return lambda items, *values: in_shares(lambda begin, end: kernel(begin, end, *values), items, self.threads)


@dataclass(frozen=True)
class Gpu:
    xp: ModuleType
    syntax: Syntax = Cuda()

    def compile(self, arguments: Mapping[str, str], setup: Lines, item: Lines) -> Launch:
        """A thread for each item."""
        kernel = self.xp.RawKernel(cuda_source(arguments, setup, item), "kernel", options=CUDA_OPTIONS)

        def launch(items: int, *values: Any) -> None:
            numbers = (
                v if kind.endswith("*") else np.dtype(kind).type(v)
                for kind, v in zip(arguments.values(), values, strict=True)
            )
            kernel((-(-items // BLOCK),), (BLOCK,), (np.int64(items), *numbers))

        return launch


def cuda_source(arguments: Mapping[str, str], setup: Lines, item: Lines) -> str:
    def declared(name: str, kind: str) -> str:
        element = kind.removeprefix("const ").removesuffix("*")
        return f"{kind.replace(element, Cuda.TYPES[element])} {name}"

    head = ", ".join(declared(*argument) for argument in {"items": "int64", **arguments}.items())
    start = ["const long long item = (long long)blockIdx.x * blockDim.x + threadIdx.x;", "if (item >= items) return;"]
    return "\n".join([f'extern "C" __global__ void kernel({head}) {{', *indented([*start, *setup, *item]), "}", ""])


def target_for(xp: ModuleType, threads: int | None = None) -> Cores | Gpu:
    return Cores(threads) if xp is np else Gpu(xp)
