"""The schedules and optimizers that a script holds, and the recipe of the one that is meant."""

import ast
import re
from collections import Counter
from functools import cached_property, partial
from typing import Any

from optlab.files import user_path
from optlab.specs.calls import Call, Recipe, Unknown, leaves
from optlab.specs.notes import note
from optlab.specs.request import Request
from optlab.specs.scripts import entries, syntax, watching
from optlab.specs.scripts.library import argument
from optlab.specs.scripts.rates import Candidate, Run, parts_of, spelt_out, values_in
from optlab.specs.scripts.statements import Script
from optlab.specs.scripts.timeline import GIVE_THE_CALL, Timeline, known, optional
from optlab.specs.scripts.values import Event, Function, Guard, Thing
from optlab.specs.sources import Source
from optlab_schedules.errors import SpecError, suggest
from optlab_schedules.formulas import Formula
lazy from optlab.configs.stacks import read_call


class Reading:
    def __init__(self, source: Source, request: Request, tree: ast.Module, lengths: dict[str, Any]) -> None:
        self.source, self.request, self.tree = source, request, tree
        file = source.file or "the script"
        self.script = script = Script(request, file, source.path and user_path(source.path).parent, lengths)
        self.module = script.run_module(tree, file, "__main__")
        entries.enter_the_rest(script, self.module, tree)
        watching.snapshot(script, "round")

    def events(self, kind: str, target: Any = ...) -> list[Event]:
        return [e for e in self.script.events if e.kind == kind and (target is ... or e.target is target)]

    def roots(self, role: str) -> list[Thing]:
        """The objects of this kind that are not a part of another of it."""
        made = [event.target for event in self.events("made") if event.target.role == role]
        parts = {part for thing in made for part in watching.held(thing.call)}
        return [thing for thing in made if thing not in parts]

    @cached_property
    def runs(self) -> list[Run]:
        """One for each optimizer, and for each scheduler that is made without one."""
        made = self.roots("optimizer")
        alive = {e.target for e in self.script.events if e.kind in ("update", "round") and isinstance(e.target, Thing)}
        foreign = [o for o in self.script.optimizers if o in alive and "#call" not in o.attributes]
        schedulers, runs = self.roots("scheduler"), []
        for optimizer in dict.fromkeys([*made, *foreign]):
            own = [s for s in schedulers if s.attributes.get("optimizer") is optimizer or s in parts_of(optimizer)]
            runs.append(Run(self, optimizer, own))
            schedulers = [scheduler for scheduler in schedulers if scheduler not in own]
        loose = [s for s in schedulers if "callbacks" not in (s.call.name if s.call else "")]
        runs = [run for run in runs if run.optimizer in made or run.schedulers or run.is_set_by_hand]
        runs += [Run(self, None, [scheduler]) for scheduler in loose]
        return runs or [run for run in [Run(self, None, [])] if run.callbacks]  # Keras can name its optimizer in text

    def loader_lengths(self) -> dict[str, Any]:
        """`len(loader)` of the loader that trains, from the options that describe the run."""
        lengths: dict[str, Any] = {}
        for timeline in filter(None, (run.timeline for run in self.runs)):
            loader = timeline.loops[-1].source if timeline.loops and not timeline.hidden else None
            guessed = [
                name for name in self.script.measured if re.search(r"train.*(loader|dl)|^(data_?)?loader$", name)
            ]
            is_guessable = len(guessed) == 1 and (timeline.hidden or not timeline.loops)
            for name in [loader.text] if loader else guessed * is_guessable:
                batches: Any = self._batches(loader, timeline)
                if batches is None and not timeline.guards:
                    fix = f"Give it with --steps-per-epoch N, or --set 'len({name})=N'."
                    batches = Unknown(f"len({name})", reason=f"it needs len({name}), the batches in an epoch. {fix}")
                lengths |= {} if batches is None else {name: batches}
                if loader and name.startswith("prepared ") and isinstance(batches, int):
                    lengths[loader.owner.text] = batches * (self.request.processes or 1)
        is_needed = any(self._mentions(f"len({name})") for name in lengths)
        return lengths if is_needed or any(isinstance(n, int) for n in lengths.values()) else {}

    def _mentions(self, name: str) -> bool:
        calls = [e.value for e in self.events("made") if isinstance(e.value, Call)]
        found = [a.value for call in calls for a in (*call.arguments, *call.keywords.values())]
        rates = [e.value for kind in ("update", "training") for e in self.events(kind)]
        return any(isinstance(value, Unknown) and name in value.names for value in leaves([found, rates]))

    def _batches(self, loader: Thing | None, timeline: Timeline) -> int | None:
        request, made = self.request, loader and loader.call
        if request.steps_per_epoch and not timeline.guards:
            return request.steps_per_epoch
        if request.dataset_size and made and made.name.endswith("DataLoader") and (request.processes or 1) == 1:
            size, drop = argument(made, 1, "batch_size", 1), argument(made, None, "drop_last", False)
            sampled = any(argument(made, None, key) is not None for key in ("sampler", "batch_sampler", "**"))
            if isinstance(size, int) and size > 0 and isinstance(drop, bool) and not sampled:
                return request.dataset_size // size if drop else -(-request.dataset_size // size)
        epochs = timeline.outer and not timeline.guards and optional(lambda: timeline.epochs_needed)
        if (
            request.steps
            and epochs
            and request.steps % epochs == 0
            and loader
            and self._mentions(f"len({loader.text})")
        ):
            note(f"len({loader.text}) is taken as {request.steps // epochs}: {request.steps} steps in {epochs} epochs")
            return request.steps // epochs
        return None

    def candidates(self) -> list[Candidate]:
        found = [candidate for run in self.runs for candidate in run.candidates()]
        if not any(self.events("handed", run.optimizer) for run in self.runs if run.schedulers):
            made = self.roots("arguments")
            found += [Candidate((t.text,), t.attributes["#call"].place, partial(self._arguments, t)) for t in made]
        is_plain = not any(
            run.schedulers or run.is_set_by_hand or run.callbacks or self._trains(run) for run in self.runs
        )
        functions = entries.schedule_functions(self.script, self.module)
        if is_plain and self.request.kind == "schedule" and not self.roots("arguments"):
            holds_one = any(isinstance(v, Formula) for run in self.runs for v in values_in(run.call))
            found = found if holds_one else [self._function(function) for function in functions] or found
        return found

    def _trains(self, run: Run) -> bool:
        return any(self.events(kind, run.optimizer) for kind in ("update", "declared"))

    def recipe(self) -> Recipe:
        found, pick = self.candidates(), self.source.pick
        if pick:
            offered, found = found, [candidate for candidate in found if pick in candidate.names]
            named = [
                f for f in (self.module.get(pick), *self.script.functions) if isinstance(f, Function) and f.text == pick
            ]
            if not found and not named:
                names = [name for candidate in offered for name in candidate.names]
                raise SpecError(f"found no schedule or optimizer called {pick}. {suggest(pick, names)}")
            found = found or [self._function(named[0])]
        if len(found) > 1:
            self.refuse_doubts(None)
            self._refuse_choice(found)
        if not found:
            self.refuse_doubts(None)
            raise SpecError(
                "found no optimizer or schedule that this script makes. If a config or another file does, give that; "
                f"a function of the step can be named, as in {self.source.name}:get_lr."
            )
        recipe = found[0].recipe()
        for event in self.events("note", None):
            note(event.text)
        firsts = {event.text: event.place for event in reversed(self.events("override"))}
        if ways := " or ".join(f"{how} ({place})" for how, place in firsts.items()):
            note(f"this is the curve of the script's defaults, which {ways} may override")
        return recipe

    def _refuse_choice(self, found: list[Candidate]) -> None:
        made = [event for event in self.events("made") if event.target.role]
        shared = [frame for frame in made[0].context if all(frame in event.context for event in made)] if made else []
        for event in made:
            for guard in (frame for frame in event.context if isinstance(frame, Guard) and frame not in shared):
                known(guard.test, f"the choice of {event.target.role}", event.place)
        file = self.source.file or "train.py"
        counts = Counter(name for candidate in found for name in set(candidate.names))
        listing = "".join(f"\n  {file}:{min(c.names, key=lambda name: counts[name])}  ({c.place})" for c in found)
        raise SpecError(f"there are {len(found)} candidates. Pick one by its name:{listing}")

    def refuse_doubts(self, *targets: Any) -> None:
        for event in self.events("doubt"):
            if event.target is None or event.target in targets:
                if isinstance(event.value, Unknown) and not isinstance(event.value, Thing) and event.value.names:
                    known(event.value, "the scheduler", event.place)
                raise SpecError(f"{event.text}, so the curve is not known. {GIVE_THE_CALL}", place=event.place)
        self.refuse_unread(entries.handed_out(self.script))

    def refuse_unread(self, functions: list[Function]) -> None:
        for function in (f for f in functions if f.node not in self.script.entered and syntax.sets_rate(f.node)):
            place = f"{function.file}:{function.node.lineno}"
            raise SpecError(f"{function.text} sets the rate, and optlab cannot see when. {GIVE_THE_CALL}", place=place)

    def _arguments(self, thing: Thing) -> Recipe:
        self.refuse_doubts(thing)
        for event in self.events("made"):
            if event.text == "trainer" and {"optimizers", "optimizer_cls_and_kwargs"} & set(event.value.keywords):
                raise SpecError(f"the trainer is given an optimizer of its own. {GIVE_THE_CALL}", place=event.place)
        if (recipe := read_call(spelt_out(thing.attributes["#call"]), self.request)) is None:
            raise SpecError(f"optlab does not read {thing.text}. {GIVE_THE_CALL}")
        return recipe

    def _function(self, function: Function) -> Candidate:
        place = f"{function.file}:{function.node.lineno}"

        def recipe() -> Recipe:
            before = len(self.script.uses)
            formula, counter = entries.on_its_own(self.script, function, self.module)
            unit: Any = "epoch" if "epoch" in counter.lower() else "step"
            note(f"{function.text} is shown on its own, with {counter} counting {unit}s")
            formulas = known(formula, function.text, place)
            schedule = formulas[0] if isinstance(formulas, list) else formulas
            return Recipe(schedule=schedule, unit=unit, uses_lr="lr" in self.script.uses[before:])

        return Candidate((function.text,), place, recipe)
