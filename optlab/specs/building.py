"""The public functions that turn a spec into a schedule, an optimizer or a problem."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from optlab.specs.assembly import expect, rerun, schedule_of
from optlab.specs.binding import Binder
from optlab.specs.calls import Argument, Call
from optlab.specs.notes import collecting_notes
from optlab.specs.overrides import Overrides
from optlab.specs.recipes import read_expression
from optlab.specs.request import Request, RunOptions
from optlab.specs.sources import Source, Spec
from optlab_schedules import Schedule
from optlab_schedules.errors import SpecError, brief
lazy from optlab.optimizers import Optimizer
lazy from optlab.problems.function import from_function
lazy from optlab.problems.problem import Problem
lazy from optlab.specs.driving import optimizer_of

type Given = Mapping[str, Any] | Overrides | None


def schedule(
    spec: Spec | Schedule,
    lr: Any = None,
    steps: int | None = None,
    overrides: Given = None,
    **options: Unpack[RunOptions],
) -> Schedule:
    """The schedule that a spec describes. Given an optimizer, the rates that it applies.

    `lr` is the optimizer's rate, `steps` the run's length in updates, and `overrides` what `--set` gives.
    """
    request = Request.of("schedule", overrides, lr=lr, steps=steps, **options)
    if isinstance(spec, Schedule):
        return _finished(request, partial(rerun, spec, request))
    return _finished(request, partial(schedule_of, Source.of(spec), request))


def optimizer(
    spec: Spec | Optimizer,
    schedule: Spec | Schedule | None = None,
    overrides: Given = None,
    *,
    lr: Any = None,
    steps: int | None = None,
    aggregate: Callable[[Any], Any] | None = None,
    postprocess: Callable[[Optimizer], Optimizer] | None = None,
    **options: Unpack[RunOptions],
) -> Optimizer:
    """The optimizer that a spec describes, driven by `schedule` if one is given.

    An override that is a callable is read again before every update. `aggregate` maps gradients to gradients
    before any clipping, and `postprocess` maps the finished optimizer to the one that is returned.
    """
    source = spec if isinstance(spec, Optimizer) else Source.of(spec)
    driver = schedule if isinstance(schedule, Schedule | None) else Source.of(schedule)
    for name, hook in {"aggregate": aggregate, "postprocess": postprocess}.items():
        if hook is not None and not callable(hook):
            raise SpecError(f"{name} must be a function, not {brief(repr(hook))}.")

    def build() -> Optimizer:
        request = Request.of("optimizer", overrides, lr=lr() if callable(lr) else lr, steps=steps, **options)
        built = _finished(request, partial(optimizer_of, source, driver, request))
        built = replace(built, aggregate=aggregate or built.aggregate)
        if postprocess and not isinstance(built := postprocess(built), Optimizer):
            raise SpecError(f"postprocess returned {brief(repr(built))}, which is not an optimizer. Return one.")
        return built

    changing = callable(lr) or Overrides.of(overrides).changing
    return replace(build(), latest=build) if changing else build()


def problem(
    spec: Spec | Problem | Callable[..., Any],
    overrides: Given = None,
    *,
    steps: int | None = None,
    start: Any = None,
    noise: Any = None,
) -> Problem:
    """The problem that a spec describes, or a function from parameters to (loss, gradient), which needs a `start`."""
    if isinstance(spec, Problem):
        return spec
    if callable(spec):
        return from_function(spec, start, noise or 0.0)
    source, request = Source.of(spec), Request("problem", Overrides.of(overrides), steps=steps)

    def build() -> Problem:
        if not isinstance(source.content, str):
            raise SpecError(
                "a problem is a name, a call or a lambda. `optlab list problems` shows them.", place=source.name
            )
        value, _ = read_expression(source.content, request)
        call = value if isinstance(value, Call) else Call("problems.formula", (Argument(value),))
        call = call.given(
            **{name: value for name, value in {"start": start, "noise": noise}.items() if value is not None}
        )
        return expect(Problem, Binder(request).bind(call, "problem", outermost=True), source)

    return _finished(request, build)


def _finished[T](request: Request, build: Callable[[], T]) -> T:
    """The value with the notes made on the way; or else one error for every gap and every unused override."""
    with collecting_notes() as notes:
        value: Any = request.overrides.gather([build])[0]
    noted: T = replace(value, notes=tuple(dict.fromkeys((*value.notes, *notes))))
    return noted
