"""What a set of inputs leaves untested."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from optlab.verify.cases import Case
from optlab.verify.judging import Judgement
from optlab.verify.neighbours import conventions, exact_results, is_scheduled, knobs, miscounted, nudges
from optlab.verify.replay import FLOAT64, replay

STARTS = ("start", "v_start")
"""Settings that play no part once the slots are given."""


def blind_spots(judgement: Judgement) -> list[str]:
    """The setting of each neighbour that would have passed too. It is empty for a slip that is no setting."""
    case = judgement.case

    def passes(other: Case) -> bool:
        return (results := exact_results(other)) is not None and judgement.passes(results)

    nearby = [*conventions(case), *(list(miscounted(case, 1))[-1:] if reads_count(case) else ())]
    turnable = (knob for knob in knobs(case) if knob.value and (knob.field not in STARTS or _starts_afresh(case)))
    return [
        *(knob.setting for knob in turnable if any(passes(knob.turned(case, value)) for value in nudges(knob))),
        *(each.setting for each in nearby if passes(each.change(case))),
    ]


def _starts_afresh(case: Case) -> bool:
    return not any(key and array.shape == track.w.shape for track in case.tracks for key, array in track.start.items())


def setting_names(case: Case, blind: Iterable[str]) -> list[str]:
    """Each once; and `betas` for both `betas[0]` and `betas[1]`."""
    names = list(filter(None, blind))
    settings = case.tracks[0].optimizer.settings

    def whole(name: str) -> str:
        stem = name.partition("[")[0]
        items = range(len(settings.get(stem, ()))) if stem != name else ()
        return stem if items and all(f"{stem}[{i}]" in names for i in items) else name

    return list(dict.fromkeys(map(whole, names)))


def reads_count(case: Case) -> bool:
    """Whether the first update would be another at some other count."""
    if is_scheduled(case):
        return True
    first, *others = (replay(replace(case, count=count), updates=1) for count in (0, 1, 1000))
    pairs = ((a[key], b[key]) for other in others for a, b in zip(first, other, strict=True) for key in a)
    return not all(np.array_equal(x.astype(FLOAT64), y.astype(FLOAT64), equal_nan=True) for x, y in pairs)
