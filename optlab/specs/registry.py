"""Every name that a spec can use. A dialect is imported only when a name asks for it."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Never, overload
lazy from difflib import get_close_matches
lazy from importlib.metadata import entry_points

from optlab.specs.calls import Kind
from optlab.specs.notes import note
from optlab.specs.signatures import Parameter, hints, parameters
from optlab_schedules.errors import SpecError, brief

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
    "diffusers": r"diffusers",
    "paddle": r"paddle",
    "timm": r"timm",
    "deepspeed": r"deepspeed",
    "mmengine": r"mmengine",
    "megatron": r"megatron",
    "garden": r"garden",
    "axolotl": r"axolotl",
    "torchtune": r"torchtune",
}
INTERNAL = {"garden.registered", "mmengine.accumulating", "mmengine.param_scheduler", "problems.formula"}
"""What readers turn a config or a lambda into. Nobody writes these, so they are neither listed nor suggested."""
MODULES = {"schedule": ("schedules",), "optimizer": ("optimizers", "contrib"), "problem": ("problems", "models")}
"""Where a dialect keeps the names of each kind."""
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
    def spec(self) -> str:
        """The shortest spelling that says whose it is."""
        return self.short if self.framework in (OWN, PROBLEMS) else f"{self.framework}.{self.short}"

    @property
    def parameters(self) -> dict[str, Parameter]:
        return parameters(self.function)

    @property
    def kind(self) -> str | None:
        """What it returns: a `Kind`, "part" for what is only an argument, "refused", or None if it does not say."""
        if (returned := hints(self.function).get("return")) is None:
            return None
        if returned is Never:
            return "refused"
        names = {base.__name__.lower() for base in getattr(returned, "__mro__", ())}
        return min(names & {"schedule", "optimizer", "problem"}, default="part")


_entries: dict[tuple[str, str], Entry] = {}


@lru_cache(maxsize=1024)
def framework_named(path: str) -> str | None:
    matches = (framework for framework, prefix in FRAMEWORKS.items() if re.match(rf"({prefix})(\.|$)", path))
    return next(matches, None)


def _split(name: str) -> tuple[str, str]:
    path, _, short = name.rpartition(".")
    return framework_named(path) or path, short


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
    _check_free(name)

    def add(function: Builder) -> Builder:
        _check_free(name)  # again: a decorator may be applied long after it was made
        if not callable(function):
            raise SpecError(f"cannot register {name}: give a function that builds it, not {brief(repr(function))}.")
        try:
            parameters(function)
        except (NameError, AttributeError, TypeError, ValueError) as error:
            raise SpecError(
                f"cannot register {name}: its signature cannot be read ({error}). "
                "Give a plain function, whose annotations are defined before it."
            ) from None
        return dialect(name, plugin=True)(function)

    return add if function is None else add(function)


def _check_free(name: str) -> None:
    framework, short = _split(name)
    shared = [OWN, PROBLEMS, "garden"]  # a bare name serves as any of these
    homes = shared if framework in ("", OWN, PROBLEMS) else [framework]
    known = _entries.get((OWN, short)) if framework == "garden" else None
    if (known and known.plugin) or any(_find(home, short) for home in homes):
        raise SpecError(f"the name {name} is already registered. Choose another.")


@cache
def _load(framework: str, module: str = "*") -> None:
    if framework in FRAMEWORKS:
        for file in sorted((_DIALECTS / framework).glob(f"{module}.py")):
            importlib.import_module(f"optlab.dialects.{framework}.{file.stem}".removesuffix(".__init__"))


_plugin_faults: list[str] | None = None


def load_plugins() -> list[str]:
    """Import the installed plug-ins, once. Returns a message for each that failed, and notes it."""
    global _plugin_faults
    if _plugin_faults is None:
        _plugin_faults = []  # set first, as a plug-in may look names up while it is imported
        for plugin in entry_points(group="optlab"):
            before = set(_entries)
            try:
                plugin.load()
            except (Exception, SystemExit) as error:
                for key in [key for key, entry in _entries.items() if entry.plugin and key not in before]:
                    del _entries[key]
                _plugin_faults.append(
                    f"the plug-in {plugin.name} ({plugin.value}) did not load, so its names are missing: "
                    f"{type(error).__name__}: {brief(str(error), 200).rstrip('.')}. Mend it or uninstall it."
                )
    for fault in _plugin_faults:
        note(fault)
    return _plugin_faults


def _mentioning(framework: str, short: str) -> list[str]:
    """The modules that have this name in quotes. Reading a file takes far less time than importing it in vain."""
    return [module for module, text in _sources(framework).items() if f'"{short}"' in text or f'.{short}"' in text]


@cache
def _sources(framework: str) -> dict[str, str]:
    files = sorted((_DIALECTS / framework).glob("*.py")) if framework in FRAMEWORKS else []
    return {file.stem: file.read_text("utf-8") for file in files}


def _find(framework: str, short: str, kind: Kind | None = None) -> Entry | None:
    if (framework, short) not in _entries:
        for module in (*(MODULES[kind] if kind else _mentioning(framework, short)), "*"):
            _load(framework, module)
            if (framework, short) in _entries:
                break
    return _entries.get((framework, short))


def entries(framework: str | None = None, kind: Kind | None = None, *, with_plugins: bool = True) -> list[Entry]:
    """Every name that users can write, or one framework's, in the order of FRAMEWORKS.

    A `kind` only spares imports: all names of that kind are there, and others may be.
    """
    if with_plugins:
        load_plugins()
    for name in [framework] if framework else FRAMEWORKS:
        for module in MODULES[kind] if kind else ("*",):
            _load(name, module)
    rank = {name: place for place, name in enumerate(FRAMEWORKS)}
    found = (e for e in _entries.values() if framework in (None, e.framework) and (with_plugins or not e.plugin))
    public = (e for e in found if f"{e.framework}.{e.short}" not in INTERNAL)
    return sorted(public, key=lambda entry: rank.get(entry.framework, len(rank)))


def plugins() -> list[Entry]:
    load_plugins()
    return [entry for entry in _entries.values() if entry.plugin]


def find(name: str, kind: Kind | None = None) -> list[Entry]:
    """Everything that a name could mean. A bare name is optlab's own or a plug-in's, if there is one."""
    framework, short = _split(name)
    if framework:
        if not _find(framework, short, kind):
            load_plugins()
        return [entry] if (entry := _entries.get((framework, short))) else []
    for home in [PROBLEMS, OWN] if kind == "problem" else [OWN, PROBLEMS]:
        if _mentioning(home, short) and (entry := _find(home, short, kind)):
            return [entry]
    load_plugins()
    if entry := _entries.get((OWN, short)) or _entries.get((PROBLEMS, short)):
        return [entry]
    found = [entry for entry in entries(kind=kind) if kind and entry.short == short and entry.kind in (kind, None)]
    found = found or [entry for entry in entries() if entry.short == short]
    found = [entry for entry in found if entry.framework != "diffusers"] or found  # it copied transformers' names
    return [entry for i, entry in enumerate(found) if all(entry.function is not other.function for other in found[:i])]


def resolve(name: str, kind: Kind | None = None) -> Entry:
    found = find(name, kind)
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(entry.name for entry in found)
        raise SpecError(f"several frameworks have {name}, and they differ. Write one of {choices}.")
    listing = f"`optlab list{f' {kind}s' if kind else ''}` shows what there is."
    found = _nearest(name, kind)
    near = [entry.spec if len(found) > 2 else entry.name for entry in found]
    hint = f"Did you mean {', '.join(near[:-1])}{' or ' * (len(near) > 1)}{near[-1]}?" if near else listing
    faults = "".join(f"\nNote that {fault}" for fault in load_plugins())
    raise SpecError(f"unknown {kind or 'name'} {brief(name)}. {hint}{faults}")


def _nearest(name: str, kind: Kind | None) -> list[Entry]:
    """What a misspelt name may mean. Its framework may be misspelt too, or be the wrong one."""
    framework, short = _split(name[-200:])
    known = [entry for entry in entries(kind=kind) if not kind or entry.kind in (kind, None)]
    homes = get_close_matches(framework.partition(".")[0].lower(), {entry.framework for entry in known}, n=1)
    at_home = [entry for entry in known if entry.framework in homes]
    for candidates, cutoff in ((at_home, 0.8), (known, 1.0), (at_home, 0.65), (known, 0.65)):
        if words := get_close_matches(short.lower(), {entry.short.lower() for entry in candidates}, 1, cutoff):
            found = [entry for entry in candidates if entry.short.lower() == words[0]]
            own = [entry for entry in found if entry.framework in (OWN, PROBLEMS) and short.islower()]
            return own[:1] or found
    return []
