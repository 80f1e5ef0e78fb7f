"""What sets one optimizer's rate: a scheduler, the script's own assignments, or a callback."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from optlab.specs.calls import Argument, Call, Recipe, Unknown, leaves
from optlab.specs.notes import note
from optlab.specs.operations import is_term
from optlab.specs.overrides import Gaps
from optlab.specs.scripts import entries, watching
from optlab.specs.scripts.library import argument
from optlab.specs.scripts.recurrences import solve
from optlab.specs.scripts.terms import folded, slope, variables
from optlab.specs.scripts.timeline import GIVE_THE_CALL, SAY_THE_CLOCK, UPDATE, Timeline, known
from optlab.specs.scripts.values import Event, Function, Guard, Loop, Thing, same
from optlab_schedules import Schedule
from optlab_schedules.errors import SpecError, brief
from optlab_schedules.formulas import Formula, Variable

if TYPE_CHECKING:
    from optlab.specs.scripts.candidates import Reading


@dataclass(frozen=True)
class Candidate:
    names: tuple[str, ...]
    """What `train.py:NAME` may call it. The first is the one to offer."""
    place: str
    recipe: Callable[[], Recipe]


def parts_of(thing: Thing) -> list[Thing]:
    inner = [part for part in watching.held(thing.call) if part.role] if thing.call else []
    return [*inner, *(deeper for part in inner for deeper in parts_of(part))]


def values_in(call: Call | None) -> list[Any]:
    found = list(leaves([a.value for a in (*call.arguments, *call.keywords.values())])) if call else []
    return [*found, *(deeper for value in found if isinstance(value, Call) for deeper in values_in(value))]


def spelt_out(call: Call) -> Call:
    for inner in (call, *(value for value in values_in(call) if isinstance(value, Call))):
        if hidden := inner.keywords.get("**"):
            names = getattr(hidden.value, "names", ())
            fix = f"Give them with --set '{names[0]}={{...}}'." if names else "Write them out."
            raise SpecError(f"cannot tell which arguments {inner.name} is given. {fix}", place=inner.place)
    return call


class Run:
    """One optimizer, and all that sets its rate."""

    def __init__(self, reading: Reading, optimizer: Thing | None, schedulers: list[Thing]) -> None:
        self.reading, self.optimizer, self.schedulers = reading, optimizer, schedulers
        self.request, self.events = reading.request, reading.events
        self.call: Call | None = optimizer.attributes.get("#call") if optimizer else None
        is_keras = re.search(r"keras|tensorflow|^tf\.", self.call.name) if self.call else not optimizer
        made = [event for event in self.events("made") if is_keras]
        self.callbacks = [
            e for e in made if e.text == "callback" or (e.target.role and "callbacks" in e.target.call.name)
        ]

    @cached_property
    def timeline(self) -> Timeline | None:
        if not self.optimizer:
            ticks = [tick for scheduler in self.schedulers for tick in self.events("tick", scheduler)]
            return Timeline(self.reading.script, [replace(ticks[0], kind="round")], ()) if ticks else None
        updates = self.events("update", self.optimizer)
        training = self.events("training", self.optimizer)
        rounds = self.events("round", self.optimizer)
        ticked = [tick.context for scheduler in self.schedulers for tick in self.events("tick", scheduler)]
        changing = [event for event in rounds[:-1] if event.context in ticked or self._differs(event)]
        guess = (
            [e for e in training if e.text.endswith("backward")]
            or [e for e in training if "train" in e.text]
            or training
        )
        by_loop = {next(f for f in event.context if isinstance(f, Loop)): event for event in reversed(guess)}
        stand_in = list(by_loop.values()) or changing[:1] or rounds[-1:]
        return (
            Timeline(self.reading.script, updates or stand_in, self.optimizer.context) if updates or stand_in else None
        )

    def _differs(self, event: Event) -> bool:
        return self.optimizer is not None and not same(event.value, self.optimizer.attributes["#rates"])

    @cached_property
    def is_set_by_hand(self) -> bool:
        return any(
            self._differs(e) for kind in ("update", "training", "round") for e in self.events(kind, self.optimizer)
        )

    def candidates(self) -> list[Candidate]:
        own = (self.optimizer.text,) if self.optimizer else ()
        place = self.call.place if self.call else self.timeline.place if self.timeline else ""
        stepped = [scheduler for scheduler in self.schedulers if self._is_used(scheduler)]
        contexts = {tuple(tick.context for tick in self.events("tick", scheduler)) for scheduler in stepped}
        is_chain = len(stepped) > 1 and len(contexts) == 1 and all(contexts) and not self.reading.source.pick
        if is_chain:
            return [Candidate(own, place, partial(self.recipe, stepped))]
        found = []
        for scheduler in self.schedulers if self.reading.source.pick else stepped or self.schedulers:
            call = scheduler.attributes["#call"]
            functions = [value.text for value in values_in(call) if isinstance(value, Formula)]
            names = (getattr(scheduler.owner, "text", scheduler.text), call.name.rpartition(".")[2], *own, *functions)
            found.append(Candidate(names, call.place, partial(self.recipe, [scheduler])))
        uses = self.timeline.main.uses if self.timeline and self.is_set_by_hand else ()
        functions = sorted(name.removeprefix("def ") for name in uses if name.startswith("def "))
        return found or [Candidate((*own, *functions) or ("callback",), place, partial(self.recipe, []))]

    def _is_used(self, scheduler: Thing) -> bool:
        return any(self.events(kind, scheduler) for kind in ("tick", "declared", "handed"))

    def recipe(self, schedulers: list[Thing]) -> Recipe:
        parts = [part for thing in (self.optimizer, *schedulers) if thing for part in (thing, *parts_of(thing))]
        self.reading.refuse_doubts(*parts)
        for event in self.events("note", self.optimizer) if self.optimizer else ():
            note(event.text)
        lengths = self._trainers_lengths() | {
            k: v for k, v in (self.timeline.lengths() if self.timeline else {}).items() if v
        }
        recipe = Recipe(optimizer=self._optimizer(), **lengths)  # type: ignore[arg-type]
        if self.is_set_by_hand and schedulers:
            raise SpecError(
                f"both a scheduler and the script itself set the rate, which optlab does not follow. {GIVE_THE_CALL}"
            )
        if self.callbacks:
            recipe = self._by_callback(recipe)
        elif schedulers:
            recipe = self._scheduled(recipe, schedulers)
        elif self.is_set_by_hand:
            recipe = self._by_hand(recipe)
        self._account_for_unseen(recipe.schedule is not None or bool(schedulers))
        used = [a.uses for part in parts if part.call for a in (*part.call.arguments, *part.call.keywords.values())]
        for name in sorted(frozenset().union(*used, self.timeline.main.uses if self.timeline else ())):
            if name.startswith("$") and not self.request.overrides.key(name[1:], self.request.kind):
                note(f"the environment variable {name[1:]} is taken as unset; give it with --set {name[1:]}=VALUE")
        return recipe if self.request.kind == "schedule" else self._with_clipping(recipe)

    def _optimizer(self) -> Call | None:
        if self.call is None and self.request.kind == "optimizer":
            name = self.optimizer.text if self.optimizer else "the optimizer"
            raise SpecError(
                f"{name} is made in code that optlab cannot see. Give its call, and this script as --schedule."
            )
        for event in self.events("group"):
            if self.request.kind != "schedule" or self.schedulers:
                raise SpecError(f"`{event.text}` changes a parameter group. {GIVE_THE_CALL}", place=event.place)
        return spelt_out(self.call) if self.call and self.request.kind != "schedule" else self.call

    def _account_for_unseen(self, has_schedule: bool) -> None:
        for event in self.events("handed", self.optimizer):
            if re.search(r"\.(compile|create|init|Model|Checkpoint\w*|Optimizer)$", event.text):
                continue
            if not has_schedule and not any(isinstance(value, Call | Formula) for value in values_in(self.call)):
                message = f"{event.text} gets the optimizer and may set its rate, and optlab cannot see that code."
                raise SpecError(f"{message} Keep its file beside the script, or give the call.", place=event.place)
            if not event.text.endswith("Trainer"):
                note(f"{event.place}: {event.text} is out of sight, and is taken to leave the rate alone")
        if not has_schedule and self.call:
            spelt_out(self.call)
            if not self.events("update", self.optimizer):  # the training is out of sight, and may call anything
                self.reading.refuse_unread(self.reading.script.functions)

    def _trainers_lengths(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for call in (event.value for event in self.events("made") if event.text == "trainer"):
            keys = {
                "epochs": "epochs",
                "max_epochs": "epochs",
                "max_steps": "steps",
                "steps_per_epoch": "steps_per_epoch",
            }
            given = {field: argument(call, None, key) for key, field in keys.items() if key in call.keywords}
            found |= {field: value for field, value in given.items() if isinstance(value, int) and value > 0}
        return found

    def _with_clipping(self, recipe: Recipe) -> Recipe:
        for event in self.events("clip")[:1]:
            if len(self.events("clip")) > 1 or any(
                g not in self.timeline.main.context for g in event.context if self.timeline
            ):
                raise SpecError(
                    "optlab cannot tell when the gradient is clipped. Give the optimizer's call.", place=event.place
                )
            limit = {f"clip_grad_{event.text}_": Argument(event.value, event.place)}
            return replace(recipe, optimizer=recipe.optimizer and recipe.optimizer.given(**limit))
        return recipe

    # Each way of setting the rate.

    def _scheduled(self, recipe: Recipe, schedulers: list[Thing]) -> Recipe:
        first, calls = schedulers[0], [spelt_out(scheduler.attributes["#call"]) for scheduler in schedulers]
        born = [frame for frame in first.context if self.optimizer and frame not in self.optimizer.context]
        if any(isinstance(frame, Loop) for frame in born):
            raise SpecError(f"the scheduler is made anew inside a loop. {GIVE_THE_CALL}", place=calls[0].place)
        for guard in born if not self.reading.source.pick else ():
            if isinstance(guard, Guard) and not (self.timeline and guard in self.timeline.main.context):
                known(guard.test, "the choice of scheduler", calls[0].place)
        if len(schedulers) == 1 and sum(bool(self.events("tick", other)) for other in self.schedulers) > 1:
            note(f"{first.text} is shown alone, though the script steps other schedulers on the same optimizer")
        is_inside = self.optimizer is not None and first in parts_of(self.optimizer)
        chained = Call("torch.optim.lr_scheduler.ChainedScheduler", (Argument(calls),), place=calls[0].place)
        schedule = None if is_inside else calls[0] if len(calls) == 1 else chained
        if self.optimizer and not self.call and self.request.lr is None:
            rate = self.optimizer.attributes["#rates"][0]
            recipe = recipe if isinstance(rate, Unknown) else replace(recipe, rate=Argument(rate, calls[0].place))
        recipe = replace(recipe, schedule=schedule)
        if not re.match(r"optax|keras|tensorflow|tf\b", calls[0].name):  # those follow the optimizer's own count
            try:
                return self._on_its_clock(recipe, first)
            except SpecError as error:
                if not self.request.stepped:
                    error.place = error.place or ("" if isinstance(error, Gaps) else calls[0].place)
                    raise
        return recipe

    def _on_its_clock(self, recipe: Recipe, scheduler: Thing) -> Recipe:
        call, handed = scheduler.attributes["#call"], self.events("handed", scheduler)
        if declared := self.events("declared", scheduler):
            unit = known(declared[0].value, "interval", declared[0].place)
            note(f"Lightning steps the scheduler once per {'update' if unit == 'step' else 'epoch'}")
            return replace(recipe, unit="step" if unit == "step" else "epoch")
        by_epoch = call.name.startswith("timm") and argument(call, None, "t_in_epochs", True)
        wanted = "step_update" if call.name.startswith("timm") and not by_epoch else "step"
        ticks = [tick for tick in self.events("tick", scheduler) if tick.value.name == wanted]
        is_trained = self.events("update", self.optimizer) if self.optimizer else []
        if ticks and self.timeline and (self.timeline.loops or is_trained):
            if trainer := next((event for event in handed if event.context and not is_trained), None):
                raise SpecError(f"{trainer.text} gets the scheduler too, and may step it. {SAY_THE_CLOCK}")
            unit, count, ahead = self.timeline.clock(ticks)
            ahead = self._told_ahead(ticks, unit, ahead, call)
            count *= scheduler.attributes.get("#ticks", 1)
            ahead *= scheduler.attributes.get("#ticks", 1)
            if not self.request.stepped:
                times = "once" if count == 1 else f"{count} times"
                note(f"{ticks[0].place} steps the scheduler {times} per {'update' if unit == 'step' else 'epoch'}")
            if ahead:
                note(f"it has advanced {ahead} time(s) before the first update")
            return replace(recipe, unit=unit, ticks_per_update=count, ticks_ahead=ahead)
        if handed and not all(event.text.endswith("Trainer") for event in handed):
            raise SpecError(
                f"{handed[0].text} gets the scheduler, and optlab cannot see when it steps it. {SAY_THE_CLOCK}"
            )
        if is_trained and not handed:
            raise SpecError(f"{scheduler.text}.{wanted}() is never called, so the rate never changes. {SAY_THE_CLOCK}")
        if not handed and not self.request.stepped:
            note("no loop steps the scheduler, so it is taken to advance once per update; see --stepped")
        return recipe

    def _told_ahead(self, ticks: list[Event], unit: str, ahead: int, call: Call) -> int:
        """`step(epoch)` tells the scheduler where it is, whatever it has counted."""
        told = argument(ticks[0].value, 0, "epoch", argument(ticks[0].value, None, "num_updates"))
        if told is None or call.name.endswith(("ReduceLROnPlateau", "ReduceOnPlateau")) or not self.timeline:
            return ahead
        term, timeline = self.timeline.resolved(told, ticks[0].text), self.timeline
        term = folded(term, {timeline.loops[0].index: UPDATE}) if unit == "epoch" else timeline.by_update(term)
        counts = len(ticks) == 1 and variables(term) == {UPDATE} and slope(term, UPDATE) == 1
        if counts and folded(term, {UPDATE: 0}) == (0 if timeline.precedes(ticks[0]) else 1):
            return 0
        message = f"`{ticks[0].text}` does not follow the count of the {'update' if unit == 'step' else unit}s"
        raise SpecError(f"{message}, which optlab does not compute. {SAY_THE_CLOCK}", place=ticks[0].place)

    def _by_hand(self, recipe: Recipe) -> Recipe:
        assert self.timeline
        main = self.timeline.main
        try:
            terms, unit = self.timeline.curves()
        except SpecError as error:
            error.place = error.place or ("" if isinstance(error, Gaps) else main.place)
            raise
        name = ", ".join(sorted(use.removeprefix("def ") for use in main.uses if use.startswith("def "))) or "the rate"
        return self._of_terms(replace(recipe, unit=unit), terms, name, "lr" in main.uses)

    def _of_terms(self, recipe: Recipe, terms: list[Any], name: str, uses_lr: bool) -> Recipe:
        for term in (term for term in terms if not is_term(term)):
            raise SpecError(f"the rate is set to {brief(repr(term))}, but must be a number.")
        formulas = [Formula((UPDATE.name,), term, (None,), name) for term in terms]
        schedule: Any = formulas[0]
        if any(not same(term, terms[0]) for term in terms):
            if self.request.kind != "schedule":
                raise SpecError("each parameter group has its rate set by hand. Give the optimizer's call.")
            schedule = Schedule(formulas[0], groups=tuple(Schedule(f, name=name) for f in formulas), name=name)
        overrules = self.request.lr is None and self.request.optimizer_rate is None  # the rate it was made with
        return replace(recipe, schedule=schedule, uses_lr=uses_lr or overrules)

    def _by_callback(self, recipe: Recipe) -> Recipe:
        """Keras's LearningRateScheduler: before each epoch, the rate is a function of the epoch and the last rate."""
        event, script = self.callbacks[-1], self.reading.script
        if len(self.callbacks) > 1 or event.text != "callback" or self.schedulers:
            other = next((e for e in self.callbacks if e.text != "callback"), event)
            raise SpecError(
                f"optlab does not compute the callback {other.target.text}. {GIVE_THE_CALL}", place=other.place
            )
        last, function, before = Variable("last"), event.value, len(script.uses)
        takes_last = isinstance(function, Function) and len(function.node.args.args) > 1
        given = Call("", tuple(map(Argument, [UPDATE, last][: 1 + takes_last])))
        term = script.trial(Loop(UPDATE), lambda: script.invoke(function, given, entries.NOWHERE))[0]
        uses_lr = "lr" in script.uses[before:] or last in variables(term)
        if last in variables(known(term, "the callback", event.place)):
            first = self.optimizer.attributes["#rates"][0] if self.optimizer else self.request.lr
            first = known(Unknown("lr", ("lr",)) if first is None else first, "the optimizer", event.place)
            no_length = Unknown("epochs", reason="it needs fit(epochs=...) to be a number.")
            rounds = partial(known, recipe.epochs or no_length, "the callback", event.place)
            term = folded(term, {last: solve("the rate", first, last, term, UPDATE, rounds)})
        return self._of_terms(replace(recipe, unit="epoch"), [term], getattr(function, "text", "the callback"), uses_lr)
