"""A strict stand-in for CuPy, on the host.

Like CuPy it refuses to mix with host arrays or to turn into one silently. It offers only the names in FUNCTIONS and
METHODS, which a test holds against the real CuPy. It counts copies to and from the "device", and it runs the text of a
RawKernel through the host's C++ compiler.
"""

import ctypes
import re
import subprocess
import tempfile
from collections import Counter
from functools import cache, wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np

UFUNCS = """
    absolute add bitwise_and bitwise_or ceil cos divide equal exp expm1 floor floor_divide fmax fmin greater
    greater_equal hypot invert isfinite isnan less less_equal log log1p logical_and logical_not logical_or matmul
    maximum minimum multiply negative not_equal positive power reciprocal remainder right_shift sign sin sqrt square
    subtract tanh
""".split()  # noqa: SIM905
FUNCTIONS = """
    all apply_along_axis broadcast_to clip concatenate copy expand_dims linalg.norm linalg.svd max mean moveaxis
    ones_like repeat reshape stack sum swapaxes transpose where zeros_like
""".split()  # noqa: SIM905
MAKERS = ["empty", "full", "zeros"]
METHODS = ["astype", "copy", "ravel", "reshape", "view"]
ATTRIBUTES = ["dtype", "ndim", "shape", "size", "flags"]
OTHERS = ["asarray", "from_dlpack", "add.at", "RawKernel", "ndarray.get"]
OTHERS += ["cuda.Device.synchronize", "cuda.runtime.getDeviceCount"]

traffic = Counter()
machine = SimpleNamespace(devices=1, free_bytes=2**40)
kernels = []


class OutOfMemoryError(MemoryError):
    pass


def _on_device(value):
    if isinstance(value, tuple):
        return tuple(map(_on_device, value))
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"Unsupported dtype {array.dtype}")
    if array.nbytes > machine.free_bytes:
        raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
    return ndarray(array)


def _inside(value, host_arrays=False):
    if isinstance(value, list | tuple):
        return type(value)(_inside(item, host_arrays) for item in value)
    if isinstance(value, np.ndarray) and not host_arrays:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._host if isinstance(value, ndarray) else value


def _offered(function):
    @wraps(function)
    def call(*args, **keywords):
        if function is np.where and not hasattr(args[0], "astype"):
            raise AttributeError("the condition has no attribute 'astype'")
        return _on_device(function(*_inside(args), **keywords))

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, host):
        self._host = host

    def __getattr__(self, name):
        if name in ATTRIBUTES:
            return getattr(self._host, name)
        if name in METHODS:
            return _offered(getattr(self._host, name))
        raise AttributeError(name)

    @property
    def base(self):
        return None if self._host.base is None else self

    @property
    def device(self):
        return Device(0)

    def get(self):
        traffic["downloads"] += 1
        return self._host.copy()

    def tobytes(self):
        return self.get().tobytes()

    def __len__(self):
        return len(self._host)

    def __bool__(self):
        return bool(self.get())

    def __array__(self, *args, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __getitem__(self, index):
        return _on_device(self._host[_inside(index, host_arrays=True)])

    def __setitem__(self, index, value):
        self._host[_inside(index, host_arrays=True)] = _inside(value)

    def __array_ufunc__(self, ufunc, method, *operands):
        known = all(isinstance(x, ndarray | np.ndarray | np.generic | int | float) for x in operands)
        if not known or method != "__call__" or ufunc.__name__ not in UFUNCS:
            return NotImplemented
        return _offered(ufunc)(*operands)

    def __array_function__(self, function, types, args, keywords):
        name = function.__module__.removeprefix("numpy").lstrip(".") + "." + function.__name__
        if name.lstrip(".") not in FUNCTIONS or not set(types) <= {ndarray, np.ndarray}:
            return NotImplemented
        if function is np.apply_along_axis:
            return _on_device(function(lambda row: args[0](ndarray(row))._host, *_inside(args[1:])))
        return _offered(function)(*args, **keywords)


def __getattr__(name):
    if name not in MAKERS + FUNCTIONS:
        raise AttributeError(name)
    return _offered(getattr(np, name))


def asarray(value, dtype=None, order=None):
    if isinstance(value, ndarray):
        return _on_device(np.asarray(value._host, dtype, order))
    traffic["uploads"] += 1
    return _on_device(np.array(value, dtype, order=order))


def from_dlpack(tensor):
    return _on_device(np.from_dlpack(tensor))


def _add_at(array, indices, values):
    if array.dtype not in (np.float16, np.float32, np.float64):
        raise TypeError("cupy.add.at does not support this type")
    np.add.at(*_inside((array, indices, values)))


add = SimpleNamespace(at=_add_at)


class Device:
    def __init__(self, number=0):
        self.id = number

    def use(self):
        return self

    __enter__ = use

    def synchronize(self):
        traffic["waits"] += 1

    def __exit__(self, *details):
        return False


def _device_count():
    if not machine.devices:
        raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version")
    return machine.devices


cuda = SimpleNamespace(Device=Device, runtime=SimpleNamespace(getDeviceCount=_device_count))

_FOLDER = tempfile.TemporaryDirectory()
_THREADS = "#include <math.h>\n#define __global__\nstatic struct { int x; } blockIdx, blockDim, threadIdx;\n"
_LAUNCH = """
extern "C" void launch(int blocks, int threads, {head}) {{
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel({names});
}}
"""


@cache
def _compiled(source):
    head = re.search(r"kernel\((.*?)\)", source)[1]
    names = ", ".join(parameter.split()[-1] for parameter in head.split(","))
    library = Path(_FOLDER.name, f"{len(kernels)}.so")
    command = ["c++", "-x", "c++", "-", "-shared", "-fPIC", "-ffp-contract=off", "-o", library]
    subprocess.run(command, input=_THREADS + source + _LAUNCH.format(head=head, names=names), text=True, check=True)
    return ctypes.CDLL(library)


class RawKernel:
    def __init__(self, code, name, options=()):
        kernels.append(code)
        self.code = code

    def __call__(self, grid, block, args):
        passed = [
            ctypes.c_void_p(x._host.ctypes.data) if isinstance(x, ndarray) else np.ctypeslib.as_ctypes_type(x.dtype)(x)
            for x in args
        ]
        _compiled(self.code).launch(*grid, *block, *passed)
