"""From the options of `step` to a checked case, and from its result to a file that the next one reads."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optlab.arrays import Array, SparseGrad
from optlab.engine.inputs import as_gradient, as_shaped, keyed, lined_up
from optlab.engine.rounding import DTYPES, dtype_named, with_types
from optlab.engine.stepping import State, stored_slots
from optlab.optimizers import Optimizer
from optlab.specs.checks import checked
from optlab.specs.notes import note
from optlab.specs.parameters import Count
from optlab.verify.cases import PARAMETER, Case, Track, Values
from optlab.verify.tensors import LONE, Named, holds_tensors, read
from optlab_schedules.errors import SpecError, brief, suggest

FORMAT_VERSION = 1
LEAST_DIGITS = 6  # a shorter number, such as 0.9, is taken to have zeros after it

_SECTIONS = ("params/", "grads/", "indices/", "state/", "skipped/", "expected/params/", "expected/state/")


@dataclass(frozen=True)
class Inputs:
    params: Named
    updates: Sequence[tuple[Named, Named | None]]
    """Each update's gradients, and their indices."""
    state: Named | None
    expect: Named | None
    expect_state: Named | None
    count: int | None
    skipped: Mapping[str, int]
    expect_count: int | None = None


def gathered(
    params: Any, grads: Any, indices: Any, state: Any, expect: Any, expect_state: Any, count: int | None, from_: Any
) -> Inputs:
    """Reads every source. What is not given comes from the file `from_`."""
    whole = None if from_ is None else _checked_file(read(from_, "--from"), required=True)

    def part(source: Any, option: str, *prefixes: str) -> Named | None:
        if source is None:
            return whole.under(prefixes[0]) if whole and whole.under(prefixes[0]).arrays else None
        named = _checked_file(read(source, option))
        if _is_ours(named) and not (named := named.under(*prefixes)).arrays and "state/" not in prefixes:
            raise SpecError(f"it has no keys under {prefixes[-1]}. Give another file.", place=named.place)
        return named

    if (start := part(params, "--params", "params/")) is None:
        raise SpecError("there are no parameters. Give --params, as in --params 1,2, or --from FILE.")
    several = list(start.arrays) != [LONE]
    gradients = [g for source in _each_update(grads, several) if (g := part(source, "--grads", "grads/"))]
    if not gradients:
        raise SpecError("there are no gradients. Give --grads, as in --grads 0.1,0.2.")
    if indices is None:
        rows = [part(None, "--indices", "indices/") if grads is None else None] * len(gradients)
    elif len(rows := [part(each, "--indices", "indices/") for each in _each_update(indices, several)]) != len(
        gradients
    ):
        raise SpecError(
            f"there are {len(gradients)} --grads and {len(rows)} --indices. Give one for each; {{}} keeps one dense."
        )

    held = whole if state is None else _checked_file(read(state, "--state"))
    sectioned = held if held and (held is whole or _is_ours(held)) else Named({}, "")
    slots = sectioned.under("state/") if held is sectioned else held and _without_count(held)
    done = _whole_number(held, "count") if held and count is None and "count" in held.arrays else count
    skips = sectioned.under("skipped/")
    # A file's own answers hold only for its own inputs.
    if any(given is not None for given in (params, grads, indices, state, count, expect, expect_state)):
        whole = None
    answers = part(expect_state, "--expect-state", "expected/state/", "state/")
    return Inputs(
        start,
        list(zip(gradients, rows, strict=True)),
        _slots_first(slots, start) if slots and slots.arrays else None,
        part(expect, "--expect", "expected/params/", "params/"),
        answers and _slots_first(_without_count(answers), start),
        None if done is None else checked("count", done, Count),
        {name: _whole_number(skips, name) for name in skips.arrays},
    )


def _each_update(given: Any, several_tensors: bool) -> Sequence[Any]:
    """A list is a list of updates, unless it could be one update's numbers or tensors."""
    if not isinstance(given, list | tuple) or not given:
        return [given]
    if all(isinstance(item, str | os.PathLike | Mapping) or holds_tensors(item) for item in given):
        return given
    return given if holds_tensors(given) and not several_tensors else [given]


def _is_ours(named: Named) -> bool:
    keys = named.arrays
    return any(key.startswith(_SECTIONS) for key in keys) and ("count" in keys or "version" in keys)


def _checked_file(named: Named, required: bool = False) -> Named:
    if not required and not _is_ours(named):
        return named
    if "version" in named.arrays and (version := _whole_number(named, "version")) != FORMAT_VERSION:
        raise SpecError(
            f"its format is version {version}, and this optlab reads {FORMAT_VERSION}. Upgrade optlab.",
            place=named.place,
        )
    for key in named.arrays:
        if key not in ("count", "version") and not key.startswith(_SECTIONS):
            raise SpecError(
                f"the key {brief(key) or '(unnamed)'} has no meaning here. "
                "Keys are params/NAME, grads/NAME, indices/NAME, state/SLOT/NAME, count, "
                "expected/params/NAME and expected/state/SLOT/NAME.",
                place=named.place,
            )
    return named


def _without_count(named: Named) -> Named:
    return replace(named, arrays={key: array for key, array in named.arrays.items() if key != "count"})


def _slots_first(named: Named, params: Named) -> Named:
    """torch's `state_dict` has NAME/SLOT."""
    if any(key.partition("/")[2] in params.arrays for key in named.arrays):
        return named
    split = {key: key.rpartition("/") for key in named.arrays}
    if not all(name and name in params.arrays for name, _, _ in split.values()):
        return named
    return replace(named, arrays={f"{slot}/{name}": named.arrays[key] for key, (name, _, slot) in split.items()})


def _whole_number(named: Named, key: str) -> int:
    value = named.arrays[key]
    if not isinstance(value, np.ndarray) or value.size != 1 or not 0 <= value.item() <= 2**53 or value.item() % 1:
        raise SpecError(f"{brief(key)} must be one whole number, from 0. Correct it.", place=named.place)
    return int(value.item())


def with_counts(inputs: Inputs, slot: str) -> Inputs:
    """Takes the number of updates out of the states, where a framework keeps it among the slots."""

    def split(named: Named | None) -> tuple[Named | None, dict[str, int]]:
        keys = [key for key in named.arrays if slot and key.partition("/")[0] == slot] if named else []
        if not named or not keys:
            return named, {}
        rest = replace(named, arrays={key: array for key, array in named.arrays.items() if key not in keys})
        return rest, {key.partition("/")[2]: _whole_number(named, key) for key in keys}

    (state, counts), (expect_state, after) = split(inputs.state), split(inputs.expect_state)
    inputs = replace(inputs, state=state, expect_state=expect_state, expect_count=max(after.values(), default=None))
    if not counts or inputs.count is not None:
        return inputs
    count = max(counts.values())
    return replace(inputs, count=count, skipped={name: count - own for name, own in counts.items() if own < count})


def parameter_types(inputs: Inputs, dtype: str | None) -> dict[str, np.dtype[Any]]:
    """As asked; or else that of the first of the parameters, the results and the gradients that has one."""
    names = [key or "param" for key in inputs.params.arrays]
    if dtype is not None:
        return dict.fromkeys(names, dtype_named(str(dtype)))
    sources = [named for named in (inputs.params, inputs.expect, inputs.updates[0][0]) if named and not named.decimal]

    def own_type(name: str) -> np.dtype[Any]:
        arrays = (named.arrays.get(name, named.arrays.get(LONE)) for named in sources)
        typed = (a.dtype for a in arrays if isinstance(a, np.ndarray) and a.dtype.name in DTYPES)
        return next(typed, np.dtype(np.float64))

    return {name: own_type(name) for name in names}


def with_own_state_type(optimizer: Optimizer, inputs: Inputs, types: Mapping[str, np.dtype[Any]]) -> Optimizer:
    """Slots that came in a type of their own keep it, unless it is just a wider copy."""
    named = inputs.state or inputs.expect_state
    if named is None or named.decimal or optimizer.precision.master or len(set(types.values())) > 1:
        return optimizer
    usual = next(iter(types.values()))
    arrays = [a for a in named.arrays.values() if isinstance(a, np.ndarray) and a.ndim and a.dtype.name in DTYPES]
    own = min((a.dtype for a in arrays), key=lambda dtype: dtype.itemsize, default=usual)
    if own == usual or (own.itemsize > usual.itemsize and own != np.float32):
        return optimizer
    if own.itemsize > usual.itemsize and named is inputs.expect_state:
        heads = (array.flat[:1000] for array in arrays)
        if all(np.array_equal(head.astype(usual).astype(own), head, equal_nan=True) for head in heads):
            return optimizer
    note(f"the slots are {own}, as in {named.place}")
    return with_types(optimizer, own.name)


def case_for(optimizer: Optimizer, inputs: Inputs, types: Mapping[str, np.dtype[Any]], repeat: int) -> Case:
    params = {key or "param": array for key, array in inputs.params.arrays.items()}
    if not params or not all(isinstance(array, np.ndarray) for array in params.values()):
        raise SpecError("every parameter must be an array of numbers, such as [1, 2].", place=inputs.params.place)
    members = dict(zip(params, optimizer.for_tensors(list(params), [w.shape for w in params.values()]), strict=True))
    shapes = {name: _slot_shapes(members[name], w.shape, types[name]) for name, w in params.items()}
    updates = [_gradients(optimizer, *update, params) for update in inputs.updates]
    slots, expected = (_slots(named, shapes, optimizer.name) for named in (inputs.state, inputs.expect_state))
    for name, array in _by_tensor(inputs.expect, params, "the expected parameters", partial=True).items():
        expected[name] = {PARAMETER: _shaped(array, params[name].shape, name, inputs.expect), **expected[name]}
    if (named := inputs.expect or inputs.expect_state) and not any(expected.values()):
        raise SpecError("it holds no arrays, so there is nothing to verify. Give the results.", place=named.place)
    for name, w in params.items():  # a slot that is not given may start from the count
        for slot in members[name].slots_for(w.shape, inputs.count or 0):
            if slot.shape == ():
                slots[name].setdefault(members[name].stored_as(slot.name)[0], np.asarray(slot.start, float))
    if inputs.expect and (left_out := [name for name in params if PARAMETER not in expected[name]]):
        note(f"no result is given for {brief(', '.join(left_out))}, so it is not verified")

    def digits(values: Values) -> dict[str, int]:
        sources = {key: inputs.expect_state if key else inputs.expect for key in values}
        return {key: _digits(values[key]) for key, named in sources.items() if named and named.decimal}

    tracks = (
        Track(
            name,
            w.shape,
            types[name],
            members[name],
            {PARAMETER: w, **slots[name]},
            tuple(update[name] for update in updates),
            inputs.skipped.get(name, 0),
            expected[name],
            digits(expected[name]),
        )
        for name, w in params.items()
    )
    return Case(tuple(tracks), inputs.count or 0, repeat)


def _slot_shapes(member: Optimizer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, tuple[int, ...]]:
    stored = stored_slots(member, np.broadcast_to(np.zeros((), dtype), shape))
    return {name: shape if slot.shape is None else slot.shape for name, (slot, _) in stored.items()}


def _by_tensor(named: Named | None, params: Mapping[str, Array], what: str, partial: bool = False) -> dict[Any, Any]:
    if named is None:
        return {}
    try:
        if LONE in named.arrays and len(params) > 1:
            raise SpecError(f'{what} have no names, and there are several tensors. Write {{"NAME": [...], ...}}.')
        arrays = {key or next(iter(params)): array for key, array in named.arrays.items()}
        return lined_up(arrays, keyed(params, what), what, partial=partial)
    except SpecError as error:
        raise SpecError(error.message, place=named.place) from None


def _gradients(optimizer: Optimizer, grads: Named, indices: Named | None, params: Mapping[str, Array]) -> Values:
    given = _by_tensor(grads, params, "the gradients")
    for name, rows in _by_tensor(indices, params, "the indices", partial=True).items():
        given[name] = given[name] if rows is None else SparseGrad(rows, given[name])
    if optimizer.aggregate:
        given = lined_up(optimizer.aggregate(given), keyed(params, "the parameters"), "the gradients")
    try:
        return {name: as_gradient(given[name], w, name) for name, w in params.items()}
    except SpecError as error:
        raise SpecError(error.message, place=grads.place) from None


def _slots(named: Named | None, shapes: Mapping[str, Mapping[str, tuple[int, ...]]], owner: str) -> dict[str, Values]:
    """By tensor, and then by slot."""
    found: dict[str, Values] = {name: {} for name in shapes}
    known = list(dict.fromkeys(slot for slots in shapes.values() for slot in slots))
    for key, array in named.arrays.items() if named else ():
        assert named
        slot, _, name = key.partition("/")
        slot, name = known[0] if not slot and len(known) == 1 else slot, name or next(iter(shapes))
        if slot not in known:
            fault = f"{owner} has no slot {brief(slot)}." if slot else 'slots need names, as in {"SLOT": [...]}.'
            raise SpecError(f"{fault} {suggest(slot, known)}", place=named.place)
        if "/" not in key and len(shapes) > 1:
            raise SpecError(f"{slot} names no tensor, and there are several. Write {slot}/NAME.", place=named.place)
        if name not in shapes:
            raise SpecError(f"there is no parameter {brief(name)}. {suggest(name, shapes)}", place=named.place)
        if array is not None and slot not in shapes[name]:
            raise SpecError(f"tensor {name} has no slot {slot}. Leave it out.", place=named.place)
        if array is not None:
            found[name][slot] = _shaped(array, shapes[name][slot], f"{slot}/{name}", named)
    return found


def _shaped(array: Any, shape: tuple[int, ...], what: str, source: Named | None) -> Array:
    if isinstance(array, np.ndarray) and {array.shape, shape} == {(), (1,)}:
        return array.reshape(shape)
    try:
        return as_shaped(array, np.broadcast_to(0.0, shape), what)
    except SpecError as error:
        raise SpecError(error.message, place=source.place if source else "") from None


def _digits(array: Array) -> int:
    """The most significant digits that any of the numbers was written with."""
    written = (f"{x!r}".partition("e")[0] for x in array.flat[:: array.size // 1000 + 1].astype(float).tolist())
    return max([LEAST_DIGITS, *(len(text.replace(".", "").strip("-0")) for text in written)])


def saved(params: Mapping[str, Array], state: State) -> dict[str, Array]:
    """The keys of a file that `step --from` resumes from."""
    return {
        "version": np.int64(FORMAT_VERSION),
        "count": np.int64(state.count),
        **{f"params/{name}": w for name, w in params.items()},
        **{f"state/{slot}/{name}": a for slot, arrays in state.slots.items() for name, a in arrays.items()},
        **{f"skipped/{name}": np.int64(times) for name, times in state.skipped.items()},
    }
