"""Every name that a spec can use. A dialect is imported only when a name asks for it."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, overload
lazy from importlib.metadata import entry_points

from optlab.specs.calls import Kind
from optlab.specs.signatures import Parameter, hints, parameters
from optlab_schedules.errors import SpecError, brief, suggest

OWN, PROBLEMS = "optlab", "problems"
FRAMEWORKS = {  # each dialect, and how the path before a name's last part may begin; the first match wins
    OWN: r"optlab",
    PROBLEMS: r"problems",
    "legacy": r"((tf|tensorflow|keras|tf_keras|optimizers)\.)*legacy",
    "keras": r"((tf|tensorflow)\.)?keras|tf_keras|optimizers|schedules",
    "tf": r"tf|tensorflow|raw_ops|(gen_)?training_ops",
    "tfa": r"tfa|tensorflow_addons",
    "torch": r"torch|optim|lr_scheduler",
    "optax": r"optax",
    "transformers": r"transformers",
    "paddle": r"paddle",
    "timm": r"timm",
    "deepspeed": r"deepspeed",
    "mmengine": r"mmengine",
    "megatron": r"megatron",
    "garden": r"garden",
    "axolotl": r"axolotl",
    "torchtune": r"torchtune",
}
_DIALECTS = Path(__file__).parent.parent / "dialects"

type Builder = Callable[..., Any]


@dataclass(frozen=True)
class Entry:
    name: str
    """In full, as the framework spells it."""
    framework: str
    function: Builder
    plugin: bool = False

    @property
    def short(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters(self.function)

    @property
    def kind(self) -> str | None:
        """What it returns: a `Kind`, "part" for what is only an argument, or None if it does not say."""
        if (returned := hints(self.function).get("return")) is None:
            return None
        names = {base.__name__.lower() for base in getattr(returned, "__mro__", ())}
        return min(names & {"schedule", "optimizer", "problem"}, default="part")


_entries: dict[tuple[str, str], Entry] = {}


def _split(name: str) -> tuple[str, str]:
    path, _, short = name.rpartition(".")
    matches = (framework for framework, prefix in FRAMEWORKS.items() if re.match(rf"({prefix})(\.|$)", path))
    return next(matches, path), short


def dialect[F: Builder](*names: str, plugin: bool = False) -> Callable[[F], F]:
    """Make a function known under each of these names. A name with no framework before it is optlab's own."""

    def add(function: F) -> F:
        for name in names:
            framework, short = _split(name)
            _entries[framework or OWN, short] = Entry(
                name.removeprefix("problems."), framework or OWN, function, plugin
            )
        return function

    return add


@overload
def register[F: Builder](name: str) -> Callable[[F], F]: ...
@overload
def register[F: Builder](name: str, function: F) -> F: ...
def register(name: str, function: Builder | None = None) -> Any:
    """Add a name that specs and configs can use, as a call or as a decorator. A name that is taken is refused.

    The function's signature says which arguments it takes, and it returns an Optimizer, a Schedule or a Problem.
    """
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        raise SpecError(f"cannot register {brief(repr(name))}. Give a name such as 'my_adam' or 'mylab.Adam'.")
    if function is not None and not callable(function):
        raise SpecError(f"cannot register {name}: give a function that builds it, not {brief(repr(function))}.")
    framework, short = _split(name)
    if any(_find(home, short) for home in ([framework] if framework else [OWN, PROBLEMS, "garden"])):
        raise SpecError(f"the name {name} is already registered. Choose another.")
    add = dialect(name, plugin=True)
    return add if function is None else add(function)


@cache
def _load(framework: str, module: str = "*") -> None:
    if framework in FRAMEWORKS:
        for file in sorted((_DIALECTS / framework).glob(f"{module}.py")):
            importlib.import_module(f"optlab.dialects.{framework}.{file.stem}".removesuffix(".__init__"))


@cache
def _load_plugins() -> None:
    for plugin in entry_points(group="optlab"):
        plugin.load()


def _find(framework: str, short: str, kind: Kind | None = None) -> Entry | None:
    if kind:
        _load(framework, f"{kind}s")
    if (framework, short) not in _entries:
        _load(framework)
    return _entries.get((framework, short))


def entries(framework: str | None = None) -> list[Entry]:
    """Every name, or one framework's."""
    _load_plugins()
    for name in [framework] if framework else FRAMEWORKS:
        _load(name)
    return [entry for entry in _entries.values() if framework in (None, entry.framework)]


def plugins() -> list[Entry]:
    _load_plugins()
    return [entry for entry in _entries.values() if entry.plugin]


def find(name: str, kind: Kind | None = None) -> list[Entry]:
    """Everything that a name could mean."""
    framework, short = _split(name)
    homes = [framework] if framework else [PROBLEMS, OWN] if kind == "problem" else [OWN, PROBLEMS]
    for home in homes:
        if entry := _find(home, short, kind):
            return [entry]
    found = [entry for entry in entries(framework or None) if entry.short == short]
    return [entry for entry in found if entry.kind in (kind, None)] or found


def resolve(name: str, kind: Kind | None = None) -> Entry:
    found = find(name, kind)
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(entry.name for entry in found)
        raise SpecError(f"several frameworks have {name}, and they differ. Write one of {choices}.")
    framework, short = _split(name)
    known = entries(framework) if framework in FRAMEWORKS else entries()
    near = {entry.short: entry.name for entry in reversed(known) if kind is None or entry.kind in (kind, None)}
    hint = suggest(short, near)
    if hint.startswith("Did you mean"):
        hint = f"Did you mean {near[hint.removeprefix('Did you mean ')[:-1]]}?"
    else:
        hint = f"`optlab list{f' {kind}s' if kind else ''}` shows what there is."
    raise SpecError(f"unknown {kind or 'name'} {brief(name)}. {hint}")
