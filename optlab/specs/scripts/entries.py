"""Goes into the code that a script leaves to others to call: a trainer's hooks, and functions that nothing calls."""

import ast
import re
from typing import Any

from optlab.specs.calls import Argument, Call, Unknown, leaves
from optlab.specs.scripts import syntax, watching
from optlab.specs.scripts.machine import MISSING
from optlab.specs.scripts.statements import Script
from optlab.specs.scripts.values import Function, Partial, Record, Table, Thing, same

NOWHERE = ast.Call(ast.Name("the trainer"), lineno=0, col_offset=0)
_COUNTER = re.compile(r"(^|_)(it|iter\w*|step|epoch|count|update)s?(_num|_idx)?$|^[ntiex]$", re.IGNORECASE)
_GIVES_A_RATE = re.compile(r"(^|_)lr($|_)|learning_?rate|sched|^noam", re.IGNORECASE)


def own_functions(script: Script, module: Table) -> list[Function]:
    return [function for function in script.functions if module.get(function.text) is function]


def enter_the_rest(script: Script, module: Table, tree: ast.Module) -> None:
    _configure_optimizers(script, module)
    if any(event.kind in ("update", "tick", "declared") for event in script.events):
        return
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    unentered = [f for f in own_functions(script, module) if f.node not in script.entered]
    for function in sorted(unentered, key=lambda function: function.text in mentioned):
        is_main = function.text == "main" or syntax.trains(function.node)
        if is_main and function.node not in script.entered and not _counter_of(function):
            names = [parameter.arg for parameter in function.node.args.args if parameter.arg in module]
            script.enter(function, Call("").given(**{name: module[name] for name in names}))


def _configure_optimizers(script: Script, module: Table) -> None:
    """Lightning calls it, and steps the schedulers that it returns."""
    kinds = [kind for kind in script.classes if any("Lightning" in base.path for base in kind.foreign_bases)]
    instances = [instance for instance in script.instances if instance.kind in kinds]
    instances = instances or [script.instantiate(kind, Call(""), NOWHERE) for kind in kinds]
    trainer = next((event.target for event in script.events if event.text == "trainer"), None)
    for instance in instances:
        if isinstance(method := script.member(instance, "configure_optimizers"), Partial):
            instance.attributes |= {"trainer": trainer} if trainer else {}
            result = script.enter(method.function, method.given)
            script.record("handed", instance, "Lightning")
            if instance.attributes.get("automatic_optimization", True) is True:
                _declare(script, result, {})
            watching.snapshot(script, "declared")


def _declare(script: Script, value: Any, settings: dict[Any, Any]) -> None:
    value = watching.resolved(value)
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _declare(script, item, value if isinstance(value, dict) and "scheduler" in value else {})
    elif isinstance(value, Thing) and value.role == "scheduler":
        if not same(settings.get("frequency", 1), 1):
            script.record("doubt", value, "Lightning steps it with a frequency other than 1")
        script.record("declared", value, "Lightning", settings.get("interval", "epoch"))
    elif isinstance(value, Unknown) and not getattr(value, "role", ""):
        script.record("doubt", text="configure_optimizers returns something that optlab cannot see", value=value)


def handed_out(script: Script) -> list[Function]:
    """The functions that code out of sight may call."""
    handed = [event.target for event in script.events if event.kind == "handed"]
    handed += [i for i in script.instances if i.kind and any("Trainer" in b.path for b in i.kind.foreign_bases)]
    functions = [f for f in script.functions if set(f.decorators) - {"no_grad", "staticmethod", "classmethod"}]
    for thing in handed:
        kinds = thing.kind.lineage if isinstance(thing, Record) and thing.kind else []
        members = leaves([getattr(thing, "function", thing), *(list(kind.attributes.values()) for kind in kinds)])
        functions += [member for member in members if isinstance(member, Function)]
    return functions


def _counter_of(function: Function) -> str | None:
    """The parameter that counts, if the function is a schedule."""
    names = [parameter.arg for parameter in function.node.args.args]
    counters = [name for name in names if _COUNTER.search(name) and not re.search(r"max|total|warm|num_", name)]
    return (counters or names)[0] if names and (counters or len(names) == 1) and _is_schedule(function) else None


def _is_schedule(function: Function) -> bool:
    builds = any(watching.entry_of(name) for name in syntax.called([function.node]))
    return bool(_GIVES_A_RATE.search(function.text)) and not builds


def schedule_functions(script: Script, module: Table) -> list[Function]:
    functions = [value for value in module.values() if isinstance(value, Function)]
    return [f for f in functions if (name := _counter_of(f)) and not watching.is_optimizer(Thing(name))]


def on_its_own(script: Script, function: Function, module: Table) -> tuple[Any, str]:
    """A function of the step as a formula, whether it returns the rate or sets it; and what it counts."""
    names = [parameter.arg for parameter in function.node.args.args]
    counter = _counter_of(function) or next(iter(names), "")
    optimizer = Thing("optimizer")

    def rate(step: Any) -> Any:
        given = {name: module[name] for name in names if name in module and name not in function.defaults}
        given |= {name: optimizer for name in names if watching.is_optimizer(Thing(name))} | {counter: step}
        group = script.born(watching.groups_of(script, optimizer)[0])
        unset = group["lr"]
        result = script.enter(function, Call("", keywords={name: Argument(value) for name, value in given.items()}))
        return result if group["lr"] is unset or result is MISSING else group["lr"]

    return script.formula(function.text, rate), counter
