"""`optlab.step`: applies updates to given arrays, and verifies someone else's."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.devices import array_module, to_host
from optlab.engine.rounding import with_types
from optlab.engine.stepping import State
from optlab.files import output_path
from optlab.optimizers import Optimizer
from optlab.specs import building
from optlab.specs.checks import checked
from optlab.specs.notes import collecting_notes, note
from optlab.specs.parameters import Steps
from optlab.specs.request import RunOptions
from optlab.specs.sources import Spec
from optlab.verify import loading
from optlab.verify.cases import PARAMETER, Case, Gradient, cast, listed_rows
from optlab.verify.tensors import WRITABLE, write
from optlab_schedules import Schedule, SpecError
lazy from optlab.verify.coverage import reads_count
lazy from optlab.verify.explaining import explain as worked_sum
lazy from optlab.verify.losses import Losses, losses
lazy from optlab.verify.pieces import divided, sample
lazy from optlab.verify.places import Errors
lazy from optlab.verify.search import Cause
lazy from optlab.verify.verdicts import Verdict, verify

MAX_UPDATES = 1_000_000
MAX_VERIFIED_UPDATES = 10_000
_EXPLAINED_TENSORS = 4

type Progress = Callable[[float, float], Any]


@dataclass(frozen=True)
class Stepped:
    """What `step` found. `params` and `state` are worked out when first read: a verdict does not need them whole."""

    case: Case = field(repr=False)
    optimizer: Optimizer = field(repr=False)
    device: str
    progress: Progress = field(repr=False)
    verdict: Verdict | None = None
    cause: Cause | None = None
    untested: tuple[str, ...] = ()
    errors: tuple[Errors, ...] = ()
    rounding: Losses | None = None
    """What half precision lost."""
    explanation: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return self.case.count + self.case.updates

    @property
    def params(self) -> dict[str, Array]:
        return self.outcome[0]

    @property
    def state(self) -> dict[str, dict[str, Array]]:
        """By slot, and then by tensor."""
        return self.outcome[1].slots

    @cached_property
    def listed(self) -> Stepped:
        """The same for only the listed rows of each table whose other rows stay as they are."""
        case = listed_rows(self.case)
        return self if case is self.case else replace(self, case=case)

    @cached_property
    def outcome(self) -> tuple[dict[str, Array], State]:
        with np.errstate(all="ignore"):
            return _applied(self.optimizer, self.case, self.device, self.progress)


def step(
    spec: Spec | Optimizer,
    params: Any = None,
    grads: Any = None,
    *,
    indices: Any = None,
    state: Any = None,
    count: int | None = None,
    repeat: int = 1,
    from_: Any = None,
    save: str | os.PathLike[str] | None = None,
    expect: Any = None,
    expect_state: Any = None,
    explain: bool = False,
    schedule: Spec | Schedule | None = None,
    device: str = "cpu",
    dtype: str | None = None,
    state_dtype: str | None = None,
    compute_dtype: str | None = None,
    lr: float | None = None,
    steps: int | None = None,
    overrides: building.Given = None,
    progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Stepped:
    """Apply updates, and judge `expect` and `expect_state` against what rounding allows. No input is changed.

    Arrays are given as text, a file's name, an array of any library, or a mapping or list of arrays. For several
    updates, `grads` and `indices` are lists of those. `from_` is a file that `save` or `vectors` wrote.
    """
    target = None if save is None else output_path(save, WRITABLE)
    array_module(device)
    optimizer = building.optimizer(spec, schedule, overrides, lr=lr, steps=steps, **options)
    with np.errstate(all="ignore"), collecting_notes() as notes:
        inputs = loading.gathered(params, grads, indices, state, expect, expect_state, count, from_)
        if expect is None and expect_state is None and (repeat != 1 or dtype in ("float16", "bfloat16")):
            inputs = replace(inputs, expect=None, expect_state=None)  # a file's answers are for other inputs
        inputs = loading.with_counts(inputs, optimizer.count_slot)
        types = loading.parameter_types(inputs, dtype)
        if dtype is None and state_dtype is None:
            optimizer = loading.with_own_state_type(optimizer, inputs, types)
        optimizer = with_types(optimizer, state_dtype, compute_dtype)
        case = loading.case_for(optimizer, inputs, types, checked("repeat", repeat, Steps))
        result = _examined(Stepped(case, optimizer, device, progress or (lambda done, total: None)), inputs, explain)
        if result.verdict is None or target:
            _note_failures(result if target else result.listed)
        if target:
            write(target, loading.saved(*result.outcome))
    vars(result).update(notes=(*optimizer.notes, *notes))  # `replace` would forget the outcome
    return result


def _examined(result: Stepped, inputs: loading.Inputs, explain: bool) -> Stepped:
    case = result.case
    verifying = any(track.expected for track in case.tracks)
    if case.updates > (limit := MAX_VERIFIED_UPDATES if verifying or explain else MAX_UPDATES):
        raise SpecError(f"that is {case.updates:,} updates, and the limit is {limit:,}. Lower --repeat, or use `run`.")
    uncounted = inputs.state is not None and inputs.count is None
    half = any(min(t.dtype.itemsize, t.types.state.itemsize, t.types.compute.itemsize) < 4 for t in case.tracks)
    if not (verifying or explain or uncounted or half):
        return result
    case = divided(case)
    some = sample(case)
    if uncounted and reads_count(some):
        raise SpecError(
            f"{result.optimizer.name} reads the number of updates already done, and --state does not give it. "
            "Add --count N."
        )
    if verifying:
        result = replace(result, **vars(verify(case, result.progress)))
        if inputs.expect_count not in (None, result.count) and result.verdict != "mismatch":
            words = f"The kernel's count is {inputs.expect_count:,} afterwards, not {result.count:,}."
            result = replace(result, verdict="mismatch", cause=Cause("count", words))
    if half:
        result = replace(result, rounding=(lost := losses(some)))
        for text in lost.notes:
            note(text + " in a sample" * (some.size < case.size))
    return replace(result, explanation=_explanation(case, result.errors)) if explain else result


def _explanation(case: Case, errors: Iterable[Errors]) -> str:
    """For the worst element of each wrong tensor, or else for the first of each that has a gradient."""
    shapes = {track.name: track.shape for track in case.tracks}
    worst = {
        each.tensor: np.array([np.ravel_multi_index(each.worst.index, shapes[each.tensor]) if each.worst.index else 0])
        for each in reversed(list(errors))
        if len(each.worst.index) == len(shapes[each.tensor])
    }
    some, elements = sample(case, worst), {}
    for at, track in enumerate(some.tracks):
        g = track.grads[-1]
        if track.name in worst:
            elements[at] = int(np.searchsorted(track.positions(np.arange(track.w.size)), worst[track.name][0]))
        elif track.w.size and not worst:
            elements[at] = int(g.indices[0]) * track.row_size if isinstance(g, SparseGrad) and g.indices.size else 0
    return worked_sum(some, dict(list(elements.items())[:_EXPLAINED_TENSORS]))


def _applied(optimizer: Optimizer, case: Case, device: str, progress: Progress) -> tuple[dict[str, Array], State]:
    xp = array_module(device)

    def on_device(g: Gradient) -> Gradient:
        return (
            replace(g, values=xp.asarray(g.values)) if isinstance(g, SparseGrad) else g if g is None else xp.asarray(g)
        )

    params = {track.name: xp.asarray(np.array(track.w, track.dtype, order="C")) for track in case.tracks}
    slots: dict[str, dict[str, Array]] = {}
    for track in case.tracks:
        for slot in track.start.keys() - {PARAMETER}:
            slots.setdefault(slot, {})[track.name] = track.start[slot]
    state = optimizer.init(params, slots, case.count)
    state.skipped = {track.name: track.skipped for track in case.tracks if track.skipped}
    updates = [
        {track.name: on_device(cast(track.grads[i], track.dtype)) for track in case.tracks}
        for i in range(len(case.tracks[0].grads))
    ]
    # The case holds the gradients as aggregated.
    stepper = replace(optimizer, aggregate=None, latest=None) if optimizer.aggregate else optimizer
    for update in range(case.updates):
        stepper.step(params, updates[update % len(updates)], state)
        progress(update + 1, case.updates)
    state.slots = {
        slot: {name: to_host(a) for name, a in arrays.items() if a is not None} for slot, arrays in state.slots.items()
    }
    return {name: to_host(w) for name, w in params.items()}, state


def _note_failures(result: Stepped) -> None:
    for track, w in zip(result.case.tracks, result.params.values(), strict=True):
        if failed := w.size - np.count_nonzero(np.isfinite(w)):
            size, name = math.prod(track.shape), track.name
            note(f"{failed:,} of the {size:,} elements of {name} are NaN or infinite, as the framework's would be")
