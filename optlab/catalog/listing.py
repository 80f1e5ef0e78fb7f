"""The names that a spec can use."""

import inspect
import re
from dataclasses import dataclass

from optlab.specs import registry
from optlab.specs.calls import Kind
from optlab.specs.checks import checked
from optlab.specs.registry import Entry
from optlab_schedules.errors import SpecError, brief, suggest
lazy from optlab.catalog.examples import example

KINDS: dict[str, Kind] = {"optimizers": "optimizer", "schedules": "schedule", "problems": "problem"}
_SENTENCE_END = re.compile(r"(?<!\bal)(?<!\.\.)\.\s+")


@dataclass(frozen=True)
class Name:
    name: str
    """As a spec can spell it: `torch.AdamW`."""
    kind: str
    """ "optimizer", "schedule" or "problem"; or "part", for what is only an optimizer's argument."""
    framework: str
    summary: str


def names(kind: str | None = None, framework: str | None = None) -> list[Name]:
    """What there is: of one `kind` ("optimizers", "schedules" or "problems"), or of one framework, or all."""
    wanted = None if kind is None else _kind(checked("kind", kind, str))
    home = None if framework is None else _framework(checked("framework", framework, str))
    homes = [home, registry.PROBLEMS] if home == registry.OWN else [home]
    found = [
        Name(entry.spec, kind_of(entry), framework_of(entry), summary(entry))
        for each in homes
        for entry in registry.entries(each, wanted)
    ]
    order = [wanted] if wanted else ["optimizer", "part", "schedule", "problem", "unknown"]
    order += ["part"] * (wanted == "optimizer")
    return [name for each in order for name in found if name.kind == each]


def kind_of(entry: Entry) -> str:
    """A plug-in's function need not say what it returns; then it is asked to build one."""
    if entry.kind:
        return entry.kind
    built = example(entry)
    bases = {base.__name__.lower() for base in type(built.value).__mro__} if built else set()
    return min(bases & set(KINDS.values()), default="unknown")


def framework_of(entry: Entry) -> str:
    return registry.OWN if entry.framework == registry.PROBLEMS else entry.framework


def docstring(thing: object) -> str:
    return inspect.cleandoc(thing.__doc__ or "")


def summary(entry: Entry) -> str:
    first = " ".join(docstring(entry.function).partition("\n\n")[0].split())
    return _SENTENCE_END.split(first)[0].removesuffix(".")


def _kind(word: str) -> Kind:
    if kind := KINDS.get(word.lower().removesuffix("s") + "s"):
        return kind
    raise SpecError(f"there is no list of {brief(word)}. {suggest(word, KINDS)}")


def _framework(word: str) -> str:
    home = registry.framework_named(word) or registry.framework_named(word.lower())
    if home:
        return home
    known = dict.fromkeys([*registry.FRAMEWORKS, *(entry.framework for entry in registry.plugins())])
    if word in known:
        return word
    choices = [name for name in known if name != registry.PROBLEMS]
    raise SpecError(f"unknown framework {brief(word)}. {suggest(word, choices)}")
