"""Writes down what a script does with optimizers and schedulers, and whatever might change the rate unseen."""

import ast
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from optlab.specs import registry
from optlab.specs.arguments import is_groups, match_arguments
from optlab.specs.calls import Argument, Call, Kind, Unknown, leaves
from optlab.specs.operations import Vector, is_symbolic, operate
from optlab.specs.parameters import Role as Mark
from optlab.specs.reader import merged_unknown
from optlab.specs.scripts.library import argument, handles, listed, processes, syncs, values
from optlab.specs.scripts.machine import MISSING
from optlab.specs.scripts.values import CHANGED, Function, Guard, Partial, Record, Role, Table, Thing, same
from optlab.specs.signatures import REQUIRED
from optlab_schedules.errors import SpecError
from optlab_schedules.formulas import Formula
lazy from optlab.configs.huggingface import is_arguments

if TYPE_CHECKING:
    from optlab.specs.scripts.expressions import Expressions

_SCHEDULER = re.compile(r"(?i:sched|warmup|anneal|plateau|onecycle)|LR$|Decay$|\.lr\.[A-Z]")
_OPTIMIZER = re.compile(
    r"(?i:adam|sgd|rmsprop|adagrad|adadelta|adafactor|lamb$|lars$|lion|muon)|optim\w*\.(\w+\.)?[A-Z]"
)
_FROM_A_FRAMEWORK = re.compile(r"optim|sched|^optax\.|Adafactor|AdamW|\.regularizer\.|ClipGrad|\.ops\.", re.IGNORECASE)
_ABOUT_THE_RATE = re.compile(r"(^|[._])lr|lr($|_)|learning_?rate|sched|warm|decay|anneal", re.IGNORECASE)
_HARMLESS = re.compile(
    r"(save|log|print|unscale|zero_grad|clip_grad|scale_loss|isinstance|watch|type|info|get_lr)(_|$)"
)
_TRAINS = re.compile(r"train|fit|epoch|step|backward|update", re.IGNORECASE)
_IS_OPTIMIZER = re.compile(r"(^|[._])opt(im\w*|_?\w)?$|optimi[sz]er", re.IGNORECASE)
_MAKES_GROUPS = re.compile(r"group|decay|(^|[._])(lr\w?|optim\w*|get_param\w*)($|_)[^.]*$", re.IGNORECASE)
_RATES = ("lr", "learning_rate")


def entry_of(name: str) -> registry.Entry | None:
    """The framework's function of that name. In a script, `cosine` is not optlab's own."""
    if not (
        _FROM_A_FRAMEWORK.search(name) or (("." not in name and _SCHEDULER.search(name)) or _OPTIMIZER.search(name))
    ):
        return None
    likely: Kind | None = "schedule" if _SCHEDULER.search(name) else None  # so that no optimizer is imported in vain
    if "." not in name:
        found = [
            e for e in registry.find(name, likely) if e.framework not in (registry.OWN, registry.PROBLEMS, "garden")
        ]
        found = [entry for entry in found if entry.framework in ("torch", "transformers")] or found
    else:
        is_known = any(re.match(rf"({prefix})\.", name) for prefix in registry.FRAMEWORKS.values())
        found = registry.find(name, likely) if is_known else []
    return found[0] if len(found) == 1 else None


def is_optimizer_class(base: Thing) -> bool:
    return base.short == "Optimizer" or bool(_OPTIMIZER.search(base.path) and not _SCHEDULER.search(base.path))


def resolved(value: Any) -> Any:
    """An instance of a scheduler's subclass stands for that scheduler."""
    return value.scheduler if isinstance(value, Record) and value.scheduler else value


def held(given: Call) -> list[Thing]:
    """The objects among a call's arguments."""
    found = leaves([a.value for a in (*given.arguments, *given.keywords.values())])
    return [resolved(value) for value in found if isinstance(value, Thing)]


def is_optimizer(thing: Any) -> bool:
    if not isinstance(thing, Thing) or isinstance(thing, Record | Function | Partial):
        return False
    return thing.role == "optimizer" or (not thing.role and not thing.exists and bool(_IS_OPTIMIZER.search(thing.text)))


# Making them.


def made(script: Expressions, role: Role, given: Call) -> Thing:
    thing = Thing(given.name.rpartition(".")[2], call=given, exists=True)
    thing.role, thing.context = role, script.context
    script.record("made", thing, value=frozen(script, given))
    thing.attributes["#call"] = script.events[-1].value
    if role == "optimizer":
        script.optimizers.append(thing)
        _give_groups(script, thing, given)
    elif role == "scheduler":
        first = given.keywords.get("optimizer") or next(iter(given.arguments), None)
        inner, wraps = first and first.value, re.match(r"torch|transformers|diffusers|timm", given.name)
        if isinstance(inner, Thing) and (is_optimizer(inner) or (wraps and not inner.exists)):
            thing.attributes["optimizer"] = inner
            groups_of(script, inner)
    return thing


def frozen(script: Expressions, given: Call) -> Call:
    """The call as binding takes it: with calls for objects, and formulas for functions."""

    def plain(value: Any) -> Any:
        value = resolved(listed(value))
        if isinstance(value, list | tuple):
            return [plain(item) for item in value] if isinstance(value, list | Vector) else tuple(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, Function | Partial) or (isinstance(value, Record) and value.kind and _is_callable(value)):
            return script.as_formula(value)
        if is_symbolic(value):
            return Unknown("a counter", reason="it changes from one round of a loop to the next.")
        if not isinstance(value, Thing):
            return value
        return value.attributes.get("#call") or Unknown(value.text, value.names, value.reason)

    def _is_callable(instance: Record) -> bool:
        return script.member(instance, "__call__") is not MISSING

    def converted(item: Argument) -> Argument:
        before = len(script.uses)
        script.charge(item.value)
        return replace(item, value=plain(item.value), uses=item.uses | frozenset(script.uses[before:]))

    keywords = {key: converted(item) for key, item in given.keywords.items()}
    return replace(given, arguments=tuple(map(converted, given.arguments)), keywords=keywords)


def _give_groups(script: Expressions, optimizer: Thing, given: Call) -> None:
    rate = next((given.keywords[name] for name in _RATES if name in given.keywords), None)
    is_written = bool(rate or given.arguments[1:] or "**" in given.keywords)
    if not rate and "**" not in given.keywords and (entry := entry_of(given.name)):
        for name, parameter in entry.parameters.items():
            if parameter.has(Mark.OPTIMIZER_RATE):
                default = None if parameter.default is REQUIRED else Argument(parameter.default)
                rate = _matched(given, entry).get(name, default)
    params, groups = argument(given, 0, "params"), []
    if source := _unseen_groups(params):
        if is_written or script.request.lr is not None:
            script.record(
                "note", optimizer, f"any parameter groups in {source} are taken to have no settings of their own"
            )
        else:
            script.record("doubt", optimizer, f"the optimizer has no lr, and its groups in {source} are out of sight")
    if script.request.lr is not None and not (rate and "lr" in rate.uses):
        rate = Argument(script.request.lr, uses=frozenset({"lr"}))
    rate = rate or Argument(Unknown("lr", ("lr",)))
    if isinstance(params, list) and CHANGED in params and any(isinstance(g, dict) and "lr" in g for g in params):
        script.record("doubt", optimizer, "its parameter groups have rates of their own, and are built in a loop")
    for settings in params if is_groups(params) else [{"params": params}]:
        groups.append(group := script.born({"params": None, **settings}))
        script.store(group, "lr", settings.get("lr", rate.value), rate.uses | script.uses_of(settings, "lr"))
    optimizer.attributes |= {"#groups": groups, "#rates": tuple(group["lr"] for group in groups)}


def _unseen_groups(params: Any) -> str:
    """Where an optimizer's first argument comes from, if that may be parameter groups which cannot be seen."""
    if isinstance(params, list) and CHANGED in params:
        return "its list" * any(isinstance(group, dict) for group in params)
    if not isinstance(params, Thing) or params.role or isinstance(params, Function | Partial):
        return ""
    maker = params.call.name if params.call else ""
    return maker or params.text if _MAKES_GROUPS.search(maker or params.text) else ""


def _matched(given: Call, entry: registry.Entry) -> dict[str, Argument]:
    try:
        return match_arguments(given, entry)
    except SpecError:  # binding says so, if this optimizer matters
        return dict(given.keywords)


def groups_of(script: Expressions, thing: Thing) -> list[Table]:
    """Whatever has parameter groups is an optimizer, wherever it came from."""
    if "#groups" not in thing.attributes:
        keywords = thing.call.keywords if thing.call else {}
        written = next((keywords[name].value for name in _RATES if name in keywords), Unknown("lr", ("lr",)))
        rate = written if script.request.lr is None else script.request.lr
        thing.attributes |= {"#groups": [{"params": None, "lr": rate}], "#rates": (rate,)}
        thing.role = "optimizer"
        script.optimizers.append(thing)
    return list(thing.attributes["#groups"])


def extend(script: Expressions, instance: Record, given: Call) -> None:
    """The part of an instance that a base class from a library sets up."""
    bases = instance.kind.foreign_bases if instance.kind else []
    base = next((base for base in bases if _SCHEDULER.search(base.path) and "LearningRate" not in base.path), None)
    if not base or not instance.kind:
        return hand_over(script, instance, given)
    optimizer, given = argument(given, 0, "optimizer"), replace(given, name=base.path)
    if script.member(instance, "get_lr") is not MISSING and isinstance(optimizer, Thing):
        last = given.arguments[1:2] or [given.keywords.get("last_epoch", Argument(-1))]
        factors = _own_factors(script, instance, optimizer) if base.short.endswith("LRScheduler") else CHANGED
        given = Call(
            "torch.optim.lr_scheduler.LambdaLR", (Argument(optimizer), Argument(factors), *last), {}, given.place
        )
    instance.scheduler = made(script, "scheduler", given)
    instance.scheduler.owner = instance
    return None


def _own_factors(script: Expressions, instance: Record, optimizer: Thing) -> Any:
    """A subclass's `get_lr`, as a multiplier for each group."""
    groups = groups_of(script, optimizer)
    rates = [group["lr"] for group in groups]
    stale = Unknown("lr", reason="get_lr builds on the last rate, which optlab does not follow.")

    def factors(step: Any) -> Any:
        given = {
            "last_epoch": step,
            "_step_count": operate(ast.Add, step, 1),
            "base_lrs": rates,
            "optimizer": optimizer,
        }
        saved, instance.attributes = instance.attributes, instance.attributes | given
        try:
            for group in groups:
                group["lr"] = stale
            found = script.enter(script.member(instance, "get_lr").function, Call("", (Argument(instance),)))
        finally:
            instance.attributes = saved
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate
        if unknown := merged_unknown([found, rates], "get_lr"):
            return unknown
        return [operate(ast.Div, *pair) for pair in zip(found, rates, strict=True)]

    found = script.formula("get_lr", factors)
    return found[0] if isinstance(found, list) and len(found) == 1 else found


# Using them.


def snapshot(script: Expressions, kind: str, optimizers: list[Thing] | None = None, text: str = "") -> None:
    for optimizer in script.optimizers if optimizers is None else optimizers:
        groups = groups_of(script, optimizer)
        uses = {name for group in groups for name in script.uses_of(group, "lr")}
        script.record(kind, optimizer, text, tuple(group.get("lr", CHANGED) for group in groups), uses)


def _stepping(script: Expressions, thing: Thing) -> AbstractContextManager[None]:
    """Accelerate's wrappers skip a step while gradients accumulate."""
    accelerator = thing.attributes.get("#accelerator")
    test = syncs(script, accelerator) if accelerator else True
    return nullcontext() if test is True else script.inside(Guard(test, True, "accelerator.sync_gradients"))


@handles(r".*\.(step|step_update|apply_gradients|minimize|optimizer_step|update)")
def _step(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    owner, text = resolved(function.owner), script.text(node)
    if isinstance(owner, Thing) and owner.role == "scheduler":
        if function.short == "update":
            script.record("doubt", owner, f"`{text}` changes the scheduler")
        elif owner.call and not _is_unchanged(frozen(script, owner.call), owner.attributes["#call"]):
            script.record("doubt", owner, "its function reads a variable that changes after the scheduler is made")
        with _stepping(script, owner):
            script.record("tick", owner, text, replace(given, name=function.short))
    elif optimizer := next(filter(is_optimizer, [owner, *held(given)[: function.short != "update"]]), None):
        with _stepping(script, optimizer):
            snapshot(script, "update", [optimizer], text)
    elif isinstance(owner, Unknown) and "step" in function.short and _ABOUT_THE_RATE.search(script.text(node.func)):
        script.record("doubt", text=f"`{text}` steps a scheduler that optlab cannot see being made", value=owner)
    else:
        return MISSING
    return Thing(text, call=given)


def _is_unchanged(now: Call, then: Call) -> bool:
    def formulas(given: Call) -> list[Any]:
        found = leaves([a.value for a in (*given.arguments, *given.keywords.values())])
        return [value.body for value in found if isinstance(value, Formula)]

    return len(formulas(now)) == len(formulas(then)) and all(map(same, formulas(now), formulas(then), strict=True))


@handles(r".*\bclip_grad_(norm|value)_?")
def _clip(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    kind = "norm" if "norm" in function.short else "value"
    limit = argument(given, 1, "max_norm" if kind == "norm" else "clip_value")
    is_plain = same(argument(given, 2, "norm_type", 2), 2) or same(argument(given, 2, "norm_type"), 2.0)
    script.record(
        "clip", text=kind, value=limit if is_plain else Unknown("norm_type", reason="only a 2-norm is computed.")
    )
    return Thing(script.text(node), call=given)


@handles(r".*\.(prepare|amp\.initialize|DistributedOptimizer|LossScaleOptimizer|setup_optimizers|setup)")
def _wrap(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    things = values(given)
    if function.short == "prepare":
        maker = getattr(function.owner, "call", None) or Call("")
        together = argument(maker, None, "step_scheduler_with_optimizer", True) is True
        for thing in (thing for thing in held(given) if thing.role):
            if together or thing.role == "optimizer":
                thing.attributes["#accelerator"] = function.owner
            if thing.role == "scheduler" and together and argument(maker, None, "split_batches") is not True:
                thing.attributes["#ticks"] = processes(script)
        if (script.request.processes or 1) > 1:
            things = [_shard(script, thing) for thing in things]
        for thing in (thing for thing in things if isinstance(thing, Thing)):
            thing.attributes["#prepared"] = True
    if not any(thing.role for thing in held(given)) and function.short != "prepare":
        return MISSING
    return things[0] if len(things) == 1 or function.short.endswith("Optimizer") else tuple(things)


def _shard(script: Expressions, thing: Any) -> Any:
    """Each process gets its share of a loader's batches."""
    if not isinstance(thing, Thing) or "loader" not in thing.text.lower():
        return thing
    shard = Thing(f"prepared {thing.text}")
    shard.owner = thing
    if given := script.overridden(f"len({thing.text})"):
        script.lengths[shard.text] = -(-given.value // script.request.processes)
    return shard


@handles(r".*\.(LearningRateScheduler)")
def _callback(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    thing = Thing("LearningRateScheduler", call=given, exists=True)
    script.record("made", thing, "callback", argument(given, 0, "schedule"))
    return thing


def written(script: Expressions, owner: Any, key: Any, given: Argument, text: str) -> None:
    """The script sets an attribute or an item."""
    role = getattr(owner, "role", "")
    if role == "arguments" and isinstance(key, str):
        changed = frozen(script, Call("", keywords={key: given})).keywords
        script.store(owner.attributes, "#call", owner.attributes["#call"].given(**changed))
    elif role == "scheduler" or (key in (*_RATES, "param_groups") and is_optimizer(owner)):
        script.record("doubt", owner if role else None, f"`{text}` is set directly")
    elif isinstance(owner, Record) and owner.scheduler and key in ("last_epoch", "base_lrs"):
        script.record("doubt", owner.scheduler, f"`{text}` is set directly")
    elif isinstance(owner, dict):
        is_group = any(owner is group for o in script.optimizers for group in o.attributes["#groups"])
        if is_group and key != "lr" and (script.request.kind != "schedule" or key == "initial_lr"):
            script.record("group", text=text, value=key)
    elif key in _RATES and isinstance(owner, Unknown) and re.search(r"group|hyperparams|^an item", owner.text):
        script.record("doubt", text=f"`{text}` sets the rate of something that optlab cannot see")


def unseen(script: Expressions, function: Any, given: Call, node: ast.Call) -> Any:
    """A call into code that optlab does not read."""
    name, text, things = given.name, script.text(node), held(given)
    owner, last = resolved(getattr(function, "owner", None)), name.rpartition(".")[2]
    is_library = bool(getattr(function, "path", "")) and not is_optimizer(owner) and not getattr(owner, "role", "")
    if is_library and re.fullmatch(r"torch\.optim\.[A-Z]\w+", name):  # told without importing their dialect
        return made(script, "optimizer", given)
    if is_library and (entry := entry_of(name)):
        roles: dict[str | None, Role] = {"optimizer": "optimizer", "schedule": "scheduler"}
        return made(script, roles.get(entry.kind, ""), replace(given, name=name if "." in name else entry.name))
    if is_library and last.endswith(("TrainingArguments", "Config")) and is_arguments(name):
        return made(script, "arguments", given)
    if is_library and _SCHEDULER.search(last) and (any(map(is_optimizer, things)) or "keras" in name):
        return made(script, "scheduler", given)
    if is_library and (is_optimizer_class(function) or (name.startswith("optax.") and last != "apply_updates")):
        return made(script, "optimizer", given)
    result = Thing(text, call=given, exists=last[:1].isupper())
    result.context = script.context
    script.born(result.attributes)
    if any(is_symbolic(a.value) for a in (*given.arguments, *given.keywords.values())):
        vars(result).update(names=(), reason=f"{name} is code that optlab does not read.", named=True)
    elif isinstance(function, Unknown) and not isinstance(function, Thing):
        vars(result).update(names=function.names, reason=function.reason, named=True)
    if last.endswith("Trainer") or last == "fit":
        script.record("made", result, "trainer", given)
    if getattr(owner, "role", "") or is_optimizer(owner) or is_optimizer(getattr(owner, "owner", None)):
        _method(script, owner, last, text)
    hand_over(script, function, given)
    return found.value if text.endswith(")") and (found := script.overridden(text)) else result


def _method(script: Expressions, owner: Thing, name: str, text: str) -> None:
    if name.startswith("load"):
        script.may_override("loading a checkpoint or settings")
    elif re.search(r"^set_|assign|add_param_group", name):
        script.record("doubt", owner if owner.role else None, f"`{text}` may change the rate")


def hand_over(script: Expressions, function: Any, given: Call) -> None:
    """Code that is out of sight gets these arguments, and may train with them, or change the rate."""
    name, things = given.name.rpartition(".")[2], held(given)
    if re.search(r"load|resume|restore", name) and any(thing.role for thing in things):
        return script.may_override("loading a checkpoint or settings")
    if _HARMLESS.match(name) and not _SCHEDULER.search(name):
        return None
    for thing in [*things, *([function] if isinstance(function, Function) else [])]:
        if is_optimizer(thing):
            groups_of(script, thing)
        if thing.role == "optimizer" and _ABOUT_THE_RATE.search(name):
            script.record("doubt", thing, f"{given.name} gets the optimizer, and optlab cannot see what it does")
        elif name == "set_value" and thing.short in _RATES:
            script.record("doubt", text=f"{given.name} sets the rate")
        elif thing.role or isinstance(thing, Function | Partial | Record):
            script.record("handed", thing, given.name, given)
    owner = getattr(function, "owner", None)
    is_bookkeeping = isinstance(owner, Thing) and (
        name == "update" or (not things and name != "backward")
    )  # `.train()`
    if script.loops and _TRAINS.search(name) and not is_bookkeeping:
        snapshot(script, "training", [thing for thing in things if thing.role == "optimizer"] or None, given.name)
    return None
