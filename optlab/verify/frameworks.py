"""Which frameworks have a convention, found by building their optimizers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from optlab.optimizers import Optimizer
from optlab.rules.decay import CoupledDecay, DecoupledDecay
from optlab.rules.rule import Rule
from optlab.specs import building, registry
from optlab_schedules.errors import SpecError

_MOST_NAMED = 4
_FEATURES: tuple[dict[str, float], ...] = ({}, {"momentum": 0.9}, {"weight_decay": 0.1})


@cache
def _built(core: type) -> list[tuple[registry.Entry, Optimizer]]:
    """The frameworks' optimizers that have this rule in them: as they come, and with each feature turned on."""

    def variants(entry: registry.Entry) -> Iterator[Optimizer]:
        for feature in _FEATURES:
            with suppress(SpecError):
                if feature.keys() <= entry.parameters.keys():
                    optimizer = building.optimizer(entry.name, overrides=feature, lr=0.1)
                    if core not in _algorithm(optimizer):
                        return
                    yield optimizer

    foreign = (e for e in registry.entries(kind="optimizer") if e.framework != registry.OWN and not e.plugin)
    return [(entry, optimizer) for entry in foreign if entry.kind == "optimizer" for optimizer in variants(entry)]


def _algorithm(optimizer: Optimizer) -> list[type]:
    rules = (part for part in optimizer.parts() if isinstance(part, Rule))
    return [type(rule) for rule in rules if not isinstance(rule, CoupledDecay | DecoupledDecay)]


def who_has(like: Optimizer, tests: Sequence[Callable[[Optimizer], bool]]) -> list[str]:
    """One name from each framework that has the same algorithm with those conventions."""
    algorithm = _algorithm(like)
    names: dict[str, list[str]] = {}
    for entry, optimizer in _built(algorithm[0]):
        if _algorithm(optimizer) == algorithm and all(test(optimizer) for test in tests):
            names.setdefault(entry.framework, []).append(entry.name)
    stem = algorithm[-1].__name__.lower()
    best = [min(each, key=lambda name: (not name.lower().endswith(f".{stem}"), len(name))) for each in names.values()]
    return sorted(best, key=lambda name: (not name.lower().endswith(f".{stem}"), name.count(".") > 2))[:_MOST_NAMED]
