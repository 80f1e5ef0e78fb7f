"""What narrow types cost: updates that round away, and numbers that underflow."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from optlab.verify.cases import PARAMETER, Case
from optlab.verify.intervals import rounded
from optlab.verify.probes import settings_in
from optlab.verify.replay import AS_TYPED, EXACTLY, FLOAT64, advance, replay

_UPDATES = 1000  # the first ones tell enough


@dataclass(frozen=True)
class Losses:
    lost: float
    """The share of the parameters' changes that rounded to none."""
    underflowed: tuple[str, ...]
    """The epsilons and slots that became 0."""
    stalled: dict[str, float]
    """Likewise the share of each slot's changes."""
    notes: tuple[str, ...]


def losses(case: Case) -> Losses:
    """Each update is done in its types and in float64, from the same values."""
    due, lost, nonzero, flushed = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    values = replay(case, updates=0)
    for update in range(min(case.updates, _UPDATES)):
        exact, typed = (advance(case, values, update, mode) for mode in (EXACTLY, AS_TYPED))
        for track, before, wanted, got in zip(case.tracks, values, exact, typed, strict=True):
            for key in before.keys() - {PARAMETER} if track.types.master else before:
                old, right, new = (each[key].astype(FLOAT64) for each in (before, wanted, got))
                name, moves = PARAMETER if key == track.types.master else key, np.isfinite(right) & (right != old)
                zeroed = moves & (right != 0) & (new == 0) & (np.abs(right) < 1e-7)
                due[name] += int(np.count_nonzero(moves))
                lost[name] += int(np.count_nonzero(moves & (new == old) & ~(zeroed & bool(name))))
                nonzero[name] += int(np.count_nonzero(right))
                flushed[name] += int(np.count_nonzero(zeroed))
        values = typed

    types = case.tracks[0].types
    epsilons = dict(_vanished_epsilons(case))
    stalled = {name: float(lost[name] / due[name]) for name in due if lost[name]}
    underflowed = [name for name in flushed if name and flushed[name]]
    notes = [
        *(f"{name} = {value:g} underflows to 0 in {types.compute}" for name, value in epsilons.items()),
        *(f"{name} underflows to 0 in {_share(flushed[name] / nonzero[name])} of its values" for name in underflowed),
        *(
            f"{_share(share)} of the updates {f'to {name} ' * bool(name)}are lost to rounding"
            for name, share in stalled.items()
        ),
    ]
    return Losses(stalled.pop(PARAMETER, 0.0), (*epsilons, *underflowed), stalled, tuple(notes))


def _vanished_epsilons(case: Case) -> Iterator[tuple[str, float]]:
    for track in case.tracks:
        for name, value in settings_in(track.optimizer):
            if name.startswith("eps") and value and not rounded(value, track.types.compute):
                yield name, value


def _share(share: float) -> str:
    return f"{100 * share:.3g}%"
