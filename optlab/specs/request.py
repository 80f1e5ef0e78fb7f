"""What the user said about the run, beside the spec itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypedDict

from optlab.specs.calls import Kind, leaves
from optlab.specs.checks import checked
from optlab.specs.overrides import Overrides
from optlab.specs.parameters import Rate, Steps
from optlab.specs.swept import Swept
from optlab_schedules.errors import SpecError, suggest

_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(["steps", "steps_per_epoch", "ticks_per_update", "dataset_size", "processes"], Steps),
    "lr": Rate,
    "stepped": Literal["update", "epoch"],
    "stack": str,
    "metric": Any,
}


class RunOptions(TypedDict, total=False):
    """Keywords that every function which reads a spec takes, as every command takes the options."""

    steps_per_epoch: int | None
    stepped: Literal["update", "epoch"] | None
    ticks_per_update: int | None
    dataset_size: int | None
    processes: int | None
    stack: str | None
    metric: Sequence[float] | None


@dataclass(frozen=True)
class Request:
    kind: Kind
    overrides: Overrides = field(default_factory=Overrides)
    lr: Any = None
    steps: int | None = None
    steps_per_epoch: int | None = None
    stepped: Literal["update", "epoch"] | None = None
    ticks_per_update: int | None = None
    dataset_size: int | None = None
    processes: int | None = None
    stack: str | None = None
    metric: Sequence[float] | None = None
    optimizer_rate: Any = None
    """For a schedule: the rate of the optimizer that it will drive."""
    optimizer_rate_is: str = ""
    """Where there is such an optimizer: "written", "default" or "missing"."""
    optimizer_settings: Mapping[str, Any] = frozendict()
    default_rate: Any = None
    """The optimizer's own rate, where its groups have others."""
    consulted: set[str] = field(default_factory=set, compare=False)
    """The free names and the fields that the spec has asked for. Copies of a request share it."""

    @classmethod
    def of(cls, kind: Kind, given: Mapping[str, Any] | Overrides | None, **options: Any) -> Self:
        """From the keywords of a public function, which are checked here."""
        for name in options.keys() - _OPTIONS:
            raise SpecError(f"there is no option {name}. {suggest(name, _OPTIONS)}")
        overrides, lr = Overrides.of(given), options.get("lr")
        if key := overrides.key("lr", kind):
            options["lr"] = overrides.take(key)
        known = {name: checked(name, value, _OPTIONS[name]) for name, value in options.items() if value is not None}
        if key == "lr" and lr is not None and checked("lr", lr, Rate) != known.get("lr"):
            raise SpecError(f"lr is given twice, as {lr} and as {options['lr']}. Keep one.")
        return cls(kind, overrides, **known)

    @property
    def is_swept(self) -> bool:
        return any(isinstance(value, Swept) for value in leaves([self.lr, self.overrides.values]))

    def lookup(self, name: str) -> Any:
        """The value of a free name, or None if nothing binds it. Use `binds` to tell that from a None."""
        self.consulted.add(name)
        if key := self.overrides.key(name, self.kind):
            return self.overrides.take(key)
        rate = self.lr if self.optimizer_rate is None else self.optimizer_rate
        return {"lr": rate, "steps": self.steps, "steps_per_epoch": self.steps_per_epoch}.get(name)

    def binds(self, name: str) -> bool:
        return self.overrides.key(name, self.kind) is not None or self.lookup(name) is not None
