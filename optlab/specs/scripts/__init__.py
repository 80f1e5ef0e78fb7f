"""Reads a training script without running it.

`statements` and `expressions` go through the script once, with its defaults. What they cannot know stays unknown,
and a loop's body is read with a variable for its counter. `watching` writes down what happens to optimizers and
schedulers on the way, `timeline` works out from that which update sees which rate, and `candidates` makes recipes.
"""

import ast
from contextlib import suppress
from dataclasses import replace

from optlab.specs.calls import Call, Recipe
from optlab.specs.notes import collecting_notes, note
from optlab.specs.overrides import Gaps, Overrides
from optlab.specs.request import Request
from optlab.specs.scripts import syntax, watching
from optlab.specs.scripts.candidates import Reading
from optlab.specs.scripts.rates import values_in
from optlab.specs.scripts.timeline import GIVE_THE_CALL
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError


def read_script(source: Source, request: Request) -> Recipe:
    """What a training script does to the rate, with its defaults and the request's overrides."""
    assert isinstance(source.content, bytes | str)
    file = source.file or "the script"
    try:
        tree = syntax.parse(source.content, file)
        recipe, taken = _read(source, request, tree)
        if taken and request.kind == "schedule" and not (request.optimizer_rate_is or request.is_swept):
            _note_idle_overrides(source, request, tree, recipe, taken)
        return recipe
    except SpecError as error:
        error.place = error.place or ("" if isinstance(error, Gaps) else file)
        raise
    except RecursionError, MemoryError:
        raise SpecError(f"this script is nested too deeply to read. {GIVE_THE_CALL}", place=file) from None


def _read(source: Source, request: Request, tree: ast.Module) -> tuple[Recipe, set[str]]:
    """The recipe, and the overrides that have replaced something in the script."""
    reading = Reading(source, request, tree, {})
    if lengths := reading.loader_lengths():  # which loader trains is only known at the end
        reading = Reading(source, request, tree, lengths)
    return reading.recipe(), reading.script.replaced


def _note_idle_overrides(source: Source, request: Request, tree: ast.Module, recipe: Recipe, taken: set[str]) -> None:
    """An override can reach a variable that has no bearing on the rate. Reading the script without it tells."""
    calls = [call for call in (recipe.schedule, recipe.optimizer) if isinstance(call, Call)]
    inner = [value for call in calls for value in values_in(call) if isinstance(value, Call)]
    used = {name for call in calls + inner for a in (*call.arguments, *call.keywords.values()) for name in a.uses}
    keywords = {name for call in calls if (entry := watching.entry_of(call.name)) for name in entry.parameters}
    idle = []
    for key in sorted(key for key in taken if key.removeprefix("schedule.") not in used | keywords):
        others = Overrides({name: value for name, value in request.overrides.values.items() if name != key})
        with collecting_notes(), suppress(ValueError):  # it is refused, or it holds arrays, which do not compare
            if _read(source, replace(request, overrides=others), tree)[0] == recipe:
                idle.append(key)
    for key in idle:
        note(f"setting {key} changes nothing in this script's schedule")
