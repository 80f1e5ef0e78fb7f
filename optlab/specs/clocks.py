"""A schedule counts its own ticks, and a run counts updates. This converts the one to the other."""

from dataclasses import dataclass, replace

from optlab.specs.calls import Recipe
from optlab.specs.notes import note
from optlab.specs.request import Request
from optlab_schedules import Schedule
from optlab_schedules.curves import Clock, Curve, Shift
from optlab_schedules.errors import SpecError


@dataclass(frozen=True)
class Timing:
    """How the run advances its schedule: what the user says, or else what the config or script does."""

    request: Request
    recipe: Recipe

    @staticmethod
    def of_built(built: Schedule, request: Request) -> Timing:
        length = built.run_length
        return Timing(request, Recipe(epochs=length, unit="epoch") if built.unit == "epoch" else Recipe(steps=length))

    @property
    def per_epoch(self) -> int | None:
        return self.request.steps_per_epoch or self.recipe.steps_per_epoch

    @property
    def by_epoch(self) -> bool:
        return (self.request.stepped or self.recipe.unit) == "epoch"

    @property
    def updates(self) -> int | None:
        epochs = self.recipe.epochs
        return self.request.steps or self.recipe.steps or (epochs and self.per_epoch and epochs * self.per_epoch)

    @property
    def in_ticks(self) -> Request:
        """The request as the schedule sees it: `steps` counts what advances it."""
        steps = self.updates
        if self.by_epoch:
            steps = -(-steps // self.per_epoch) if steps and self.per_epoch else self.recipe.epochs
        return replace(self.request, steps=steps, steps_per_epoch=self.per_epoch)

    def convert(self, built: Schedule) -> Schedule:
        """The schedule by update; or by epoch, if it counts those and nothing says how long one is."""
        by_epoch = self.by_epoch or (built.unit == "epoch" and not self.request.stepped)
        built = replace(built, groups=tuple(map(self.convert, built.groups)))
        if not by_epoch or self.per_epoch:
            built = replace(built, unit="step", run_length=self.updates)
        elif self.request.steps and self.request.kind == "schedule":
            raise SpecError("this schedule counts epochs, and --steps counts updates. Add --steps-per-epoch N.")
        else:
            built = replace(built, unit="epoch", run_length=self.recipe.epochs)
        ticks = self.request.ticks_per_update or self.recipe.ticks_per_update
        return _clocked(built, ticks, (by_epoch and self.per_epoch) or 1, self.recipe.ticks_ahead)

    def note_idle_options(self, built: Schedule) -> None:
        """A bare call has no epochs or batches, so options that describe those change nothing in it."""
        request = self.request
        counts_epochs = request.stepped or built.unit == "epoch" or "steps_per_epoch" in request.consulted
        if request.steps_per_epoch and not counts_epochs:
            note("a bare call advances once per update; if yours advances once per epoch, add --stepped epoch")
        if request.dataset_size or request.processes:
            note("--dataset-size and --processes are for a config or a script, and change nothing in a bare call")


def _clocked(built: Schedule, ticks: int, updates: int, ahead: int) -> Schedule:
    """The schedule is `ahead` at the start, and then advances by `ticks` after every so many `updates`."""

    def on_clock(curve: Curve) -> Curve:
        curve = Shift(curve, -ahead) if ahead else curve
        return curve if (ticks, updates) == (1, 1) else Clock(curve, ticks, updates)

    built = replace(built, curve=on_clock(built.curve), momentum=built.momentum and on_clock(built.momentum))
    if (ticks, updates) == (1, 1):
        return built
    return replace(
        built,
        feedback=built.feedback and built.feedback.every(updates),
        horizon=built.horizon and -(-built.horizon * updates // ticks),
        warmup=built.warmup * updates / ticks,
    )
