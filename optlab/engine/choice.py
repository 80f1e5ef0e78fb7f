"""Arrays or a compiled kernel: which is sooner done.

The choice changes no result beyond the last bit of a library function. `OPTLAB_ENGINE=arrays|compiled` makes it for
every job, and on a GPU only `compiled` turns the fused kernels on.
"""

import os

from optlab_schedules.errors import SpecError, brief

# Rough costs in seconds. Only their ratios matter, and a factor of two either way costs little.
_LOADING_A_KERNEL = 0.6
_ARRAY_CALLS_PER_TENSOR = 8e-5
_ARRAY_WORK_PER_ELEMENT = 2.5e-8
_PER_TRIAL = 3e-7  # allows for a sweep that splits into many small jobs

COMPILED_ELEMENTS = 2**22


def _compiles(pays: bool, on_gpu: bool) -> bool:
    asked = os.environ.get("OPTLAB_ENGINE") or "auto"
    if asked not in ("auto", "arrays", "compiled"):
        raise SpecError(f"OPTLAB_ENGINE is {brief(asked)!r}, but must be auto, arrays or compiled.")
    return asked == "compiled" or (asked == "auto" and pays and not on_gpu)


def compiles_loop(steps: int, trial_steps: float, tensors: int, elements: int, on_gpu: bool) -> bool:
    on_arrays = steps * tensors * _ARRAY_CALLS_PER_TENSOR + trial_steps * (
        elements * _ARRAY_WORK_PER_ELEMENT + _PER_TRIAL
    )
    return _compiles(on_arrays > _LOADING_A_KERNEL, on_gpu)


def compiles_update(elements: int, on_gpu: bool) -> bool:
    return _compiles(elements >= COMPILED_ELEMENTS, on_gpu)
