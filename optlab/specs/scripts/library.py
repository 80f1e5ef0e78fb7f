"""The parts of Python and its libraries that settings pass through: built-ins, argument parsers, launchers."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from optlab.specs.calls import Argument, Call, Unknown
from optlab.specs.operations import MAX_ITEMS, check_size, choose, is_symbolic, is_term, operate
from optlab.specs.reader import SAME_FUNCTION, dotted, merged_unknown, read_value
from optlab.specs.scripts.machine import MISSING
from optlab.specs.scripts.terms import line
from optlab.specs.scripts.values import CHANGED, Class, Function, Partial, Record, Stream, Table, Thing, same, truth

if TYPE_CHECKING:
    from optlab.specs.scripts.expressions import Expressions


type Handler = Callable[[Expressions, Thing, Call, ast.Call], Any]

_HANDLERS: list[tuple[re.Pattern[str], Handler]] = []
_TEXT_METHODS = frozenset({"lower", "upper", "strip", "split", "startswith", "endswith", "isdigit", "casefold"})


def handles(pattern: str) -> Callable[[Handler], Handler]:
    """Stand in for the calls whose full name matches. A handler declines by returning MISSING."""

    def add(handler: Handler) -> Handler:
        _HANDLERS.append((re.compile(pattern), handler))
        return handler

    return add


@lru_cache(maxsize=4096)
def _handlers_of(name: str) -> list[Handler]:
    return [handler for pattern, handler in _HANDLERS if pattern.fullmatch(name)]


def call(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    results = (handler(script, function, given, node) for handler in _handlers_of(given.name))
    return next((result for result in results if result is not MISSING), MISSING)


def values(given: Call) -> list[Any]:
    return [argument.value for argument in given.arguments]


def argument(given: Call, position: int | None, name: str = "", default: Any = None) -> Any:
    if position is not None and position < len(given.arguments):
        return given.arguments[position].value
    return given.keywords[name].value if name in given.keywords else default


def is_generator(node: ast.AST) -> bool:
    if "yields" not in vars(node):
        vars(node)["yields"] = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))
    return bool(vars(node)["yields"])


def attribute(script: Expressions, owner: Thing, name: str) -> Any:
    """What is known of an object from outside the script."""
    made_by = owner.call.name if owner.call else ""
    if made_by.endswith("Accelerator") and name == "num_processes":
        return processes(script)
    if made_by.endswith("Accelerator") and name == "sync_gradients":
        return syncs(script, owner)
    if (
        made_by.endswith(("Arguments", "Config", "Trainer", "DataLoader"))
        and owner.call
        and name in owner.call.keywords
    ):
        return owner.call.keywords[name].value
    if name == "estimated_stepping_batches" and script.request.steps:
        return script.request.steps
    return MISSING


def syncs(script: Expressions, accelerator: Any) -> Any:
    """Whether this round updates. Under `accumulate`, each K-th batch does, and a prepared loader's last."""
    maker = getattr(accelerator, "call", None) or Call("")
    every = argument(maker, None, "gradient_accumulation_steps", 1)
    has_plugin = argument(maker, None, "gradient_accumulation_plugin") is not None
    if same(every, 1) and not has_plugin:
        return True
    loop = accelerator.attributes.get("#accumulates in")
    if has_plugin or script.loops[-1:] != [loop] or not (loop.source and "#prepared" in loop.source.attributes):
        reason = "optlab follows Accelerate's accumulation only under `accumulate`, in a loop over a prepared loader."
        return Unknown("accumulation", reason=reason)
    if unknown := merged_unknown([every, loop.length], "accumulation"):
        return unknown
    done = operate(ast.Add, loop.index, 1)
    return choose(operate(ast.Mod, done, every), operate(ast.Eq, done, loop.length), True)


@handles(r".*\.accumulate")
def _accumulate(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if isinstance(function.owner, Thing) and script.loops:
        function.owner.attributes["#accumulates in"] = script.loops[-1]
    return MISSING


@handles(SAME_FUNCTION)
def _same_function(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return argument(given, 0, "inner_factory", MISSING)


@handles(r".*\b(get_world_size|process_count)|torch\.distributed\.is_(initialized|available)")
def _world_size(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if function.short == "is_available":
        return True
    if not (count := script.request.processes):
        return Unknown("the world size", reason="it needs the number of processes. Give it with --processes N.")
    return function.short == "is_initialized" or count


def processes(script: Expressions) -> int:
    if not script.request.processes:
        script.assume("taken to run in one process; give the number with --processes")
    return script.request.processes or 1


# Lists, dicts and text.


def listed(value: Any) -> Any:
    """A range or the like as a list, if it is short enough to be one."""
    if not isinstance(value, Stream) or value.source:
        return value
    if isinstance(value.length, int) and value.length <= MAX_ITEMS:
        return [value.item(i) for i in range(value.length)]
    return value.length if isinstance(value.length, Unknown) else value


def extend(script: Expressions, items: list[Any], more: Any) -> None:
    fits = isinstance(more, list | tuple) and script.charge([items, more]) <= MAX_ITEMS
    script.change_list(items, partial(items.extend, more) if fits else None)
    if fits and items and items[-1] is CHANGED:  # keep what is added in sight: it may be a group with a rate
        items[-1:-1] = more


def overwritten(script: Expressions, table: Table, text: str) -> None:
    """Keys that cannot be told are written."""
    if "params" in table:
        script.record("doubt", text=f"`{text}` changes a parameter group")
    elif not script.loops or any(map(is_term, table.values())):
        script.may_override("merging other settings in")


def method(script: Expressions, owner: Any, name: str, given: Call, node: ast.Call) -> Any:
    """A method of plain data."""
    arguments = [listed(value) for value in values(given)]
    script.charge(owner)
    if isinstance(owner, dict):
        return _dict_method(script, owner, name, given, node)
    if isinstance(owner, list) and name in ("append", "extend"):
        return extend(script, owner, arguments if name == "append" else arguments[0])
    if isinstance(owner, list) and name not in ("copy", "index", "count"):
        script.change_list(owner, owner.sort if name == "sort" and not given.keywords else None)
    elif unknown := merged_unknown([owner, arguments], script.text(node)):
        return unknown
    elif isinstance(owner, list) and not any(map(is_symbolic, arguments)):
        return script.born(getattr(owner, name)(*arguments))
    elif isinstance(owner, str) and name in _TEXT_METHODS:
        return getattr(owner, name)(*arguments)
    elif is_term(owner) and re.search(r"lr\b.*\.(\w+_|assign\w*)$", given.name):
        script.record("doubt", text=f"`{script.text(node)}` changes the rate in place")
    elif is_term(owner) and name in ("item", "float", "numpy"):
        return owner
    return script.unreadable(node)


def _dict_method(script: Expressions, table: Table, name: str, given: Call, node: ast.Call) -> Any:
    key, default = argument(given, 0), argument(given, 1)
    if name in ("items", "keys", "values"):
        return list(getattr(table, name)())
    if name == "copy":
        return script.born(dict(table))
    if name == "update":
        more = key.attributes if isinstance(key, Record) else key or {}
        if not isinstance(more, dict) or "**" in given.keywords:
            return overwritten(script, table, script.text(node))
        for key, value in ({k: Argument(v) for k, v in more.items()} | dict(given.keywords)).items():
            script.put(table, key, value, str(key))
        return None
    if name not in ("get", "setdefault", "pop") or not isinstance(key, str | int):
        return merged_unknown(values(given), script.text(node)) or script.unreadable(node)
    if name == "setdefault" and key not in table:
        script.put(table, key, Argument(default), str(key))
    value = script.load(table, key) if key in table else default
    if name == "pop" and key in table:
        script.store(table, key, Unknown(str(key), reason=f"{key} has been taken out of its dict."))
    return value


@handles(r"dict|(collections\.)?OrderedDict")
def _dict(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if "**" in given.keywords or not isinstance(first := argument(given, 0, default={}), dict):
        return Thing(script.text(node), call=given)
    uses = {name for value in given.keywords.values() for name in value.uses}
    return script.settings(first | {key: value.value for key, value in given.keywords.items()}, uses)


@handles(r"(argparse\.)?Namespace|(types\.)?SimpleNamespace|.*\b(EasyDict|AttrDict|ConfigDict|Munch)")
def _namespace(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if not isinstance(table := _dict(script, function, given, node), dict):
        return table
    record = Record(script.text(node))
    record.attributes = table
    return record


@handles(r"len")
def _len(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    value = argument(given, 0)
    if isinstance(value, list | tuple | dict | str):
        return CHANGED if isinstance(value, list) and CHANGED in value else len(value)
    return stream(script, value).length


@handles(r"getattr|hasattr")
def _getattr(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    owner, name, *default = values(given)
    if not isinstance(name, str):
        return merged_unknown(name, script.text(node)) or MISSING
    is_closed = isinstance(owner, Record) and not (owner.kind and owner.kind.foreign_bases)
    if is_closed and (default or given.name == "hasattr"):
        has = script.member(owner, name) is not MISSING
        if given.name == "hasattr" or not (has or script.overridden(f"{owner.text}.{name}", name)):
            return has if given.name == "hasattr" else default[0]
    return script.attribute(owner, name) if given.name == "getattr" else MISSING


@handles(r"setattr")
def _setattr(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    owner, name, value = given.arguments
    return script.put(owner.value, name.value, value, script.text(node))


@handles(r"vars|(dataclasses\.)?asdict")
def _vars(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return owner.attributes if isinstance(owner := argument(given, 0), Record) else owner or MISSING


@handles(r"isinstance")
def _isinstance(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    value, kinds = values(given)
    names = {kind.short for kind in (kinds if isinstance(kinds, tuple) else [kinds]) if isinstance(kind, Thing)}
    if isinstance(value, int | float | str | list | tuple | dict | None):
        return any(kind.__name__ in names for kind in type(value).__mro__)
    if isinstance(value, Thing) and value.role and value.call and names == {"ReduceLROnPlateau"}:
        return value.call.name.endswith("ReduceLROnPlateau")
    return MISSING


@handles(r"str")
def _str(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return str(value) if isinstance(value := argument(given, 0), str | int | float) else MISSING


@handles(r"(functools\.)?partial")
def _partial(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return Partial(argument(given, 0), replace(given, arguments=given.arguments[1:]))


@handles(r"(tqdm\.)?((auto|notebook)\.)?tqdm|.*\.(progress\.track|log_every)|iter|torch\.compile|jax\.jit|tf\.function")
def _first(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return argument(given, 0, "iterable", MISSING)


@handles(r".*\.(to|cuda|cpu)")
def _moved(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return function.owner if isinstance(function.owner, Record) else MISSING


# What loops go through.


def stream(script: Expressions, value: Any) -> Stream:
    if isinstance(value, Stream):
        return value
    name = getattr(value, "text", "a list")
    if not isinstance(value, Thing):
        return Stream(name, lambda _: Thing(f"an item of {name}"), Unknown(name, (f"len({name})",)))
    script.measured.add(name)
    given = script.overridden(f"len({name})")
    length = given.value if given else script.lengths.get(name, Unknown(f"len({name})", (f"len({name})",)))
    return Stream(name, lambda _: Thing(f"an item of {name}"), length, value)


@handles(r"range|(tqdm\.)?(auto\.)?trange|itertools\.count")
def _range(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    bounds, text = values(given), script.text(node)
    if given.name.endswith("count"):
        start, stop, step = argument(given, 0, "start", 0), None, argument(given, 1, "step", 1)
    else:
        start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if unknown := merged_unknown([start, step], text):
        return Stream(text, lambda _: unknown, unknown)
    length = stop
    if any(map(is_symbolic, bounds)):
        length = Unknown(text, reason=f"the length of `{text}` changes as the run goes on.")
    elif stop is not None and is_term(stop):
        length = max(-(operate(ast.Sub, operator.index(start), operator.index(stop)) // operator.index(step)), 0)
    return Stream(text, partial(line, start, step), length)


@handles(r"enumerate")
def _enumerate(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    items, start = argument(given, 0), argument(given, 1, "start", 0)
    if isinstance(items, list | tuple | dict) and CHANGED not in items and isinstance(start, int):
        return list(enumerate(items, start))
    inner = stream(script, items)
    count = (lambda _: start) if isinstance(start, Unknown) else partial(line, start, 1)
    return Stream(inner.text, lambda i: (count(i), inner.item(i)), inner.length, inner.source)


@handles(r"zip")
def _zip(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if all(isinstance(items, list | tuple) and CHANGED not in items for items in values(given)):
        check_size(script.charge(values(given)))
        return list(zip(*values(given), strict=False))
    streams = [stream(script, items) for items in values(given)]
    lengths = [inner.length for inner in streams if inner.length is not None]
    length = merged_unknown(lengths, script.text(node)) or min(lengths, default=None)
    return Stream(script.text(node), lambda i: tuple(inner.item(i) for inner in streams), length, function)


# Where settings come from.


def _converted(value: Any, kind: Any) -> Any:
    """A parser puts a default that is text through the option's type."""
    if not isinstance(value, str) or kind is None or getattr(kind, "path", "") == "str":
        return value
    if getattr(kind, "path", "") in ("int", "float"):
        return {"int": int, "float": float}[kind.path](value)
    is_member = getattr(kind, "short", "") in ("SchedulerType", "Path")
    return value if is_member else Unknown(value, reason=f"optlab does not convert the default {value!r}; --set it.")


def _option(given: Call) -> tuple[str, Any]:
    """The name and default of an argparse or click option. One with no default that must be given is MISSING."""
    flags = [flag for flag in values(given) if isinstance(flag, str)]
    plain = [flag for flag in flags if not flag.startswith("-")]
    flag = (plain or [flag for flag in flags if flag.startswith("--")] or flags)[0]
    name = argument(given, None, "dest") or flag.partition("/")[0].lstrip("-").replace("-", "_")
    action, is_flag = argument(given, None, "action"), argument(given, None, "is_flag")
    required = argument(given, None, "required") is True or (flags == plain and "nargs" not in given.keywords)
    unset = (
        MISSING if required else action == "store_false" if is_flag or action in ("store_true", "store_false") else None
    )
    return name, _converted(argument(given, None, "default", unset), argument(given, None, "type"))


@handles(r".*ArgumentParser")
def _parser(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    parser = Thing(script.text(node), call=given, exists=True)
    defaults: Table = script.born({})
    parser.attributes["#defaults"] = defaults
    parents = argument(given, None, "parents", [])
    for parent in parents if isinstance(parents, list) else ():
        defaults |= getattr(parent, "attributes", {}).get("#defaults", {})
    return parser


@handles(r".*\.(add_argument|add_argument_group|add_mutually_exclusive_group|set_defaults|parse(_known)?_args)")
def _parse(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if (defaults := getattr(function.owner, "attributes", {}).get("#defaults")) is None:
        return MISSING
    if function.short == "add_argument":
        name, default = _option(given)
        if name not in defaults:  # of two options with one name, the first gives the default
            script.store(defaults, name, Thing(name) if default is MISSING else default)
    elif function.short == "set_defaults":
        for name, value in given.keywords.items():
            overwritten(script, defaults, "") if name == "**" else script.store(defaults, name, value.value)
    elif function.short.startswith("parse"):
        words = argument(given, 0, "args")
        if (isinstance(words, list) and words) or "namespace" in given.keywords:
            return MISSING
        record = Record("args")
        for name, value in defaults.items():
            script.define(script.born(record.attributes), name, Argument(value), name)
        return (record, Thing("the other arguments")) if "known" in function.short else record
    return function.owner


@handles(r"(absl\.)?flags\.DEFINE_\w+")
def _flag(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    name, flags = argument(given, 0, "name"), script.attribute(function.owner, "FLAGS")
    script.define(flags.attributes, name, Argument(argument(given, 1, "default")), f"FLAGS.{name}", name)
    holder = Record(name)
    holder.attributes["value"] = flags.attributes[name]
    return holder


@handles(r"os\.(environ\.get|getenv)")
def _environment(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if not isinstance(name := argument(given, 0), str):
        return MISSING
    if name == "WORLD_SIZE" and script.request.processes:
        return script.request.processes
    if not name.endswith("RANK"):  # all ranks have one schedule, so that is not worth a note
        script.uses.append(f"${name}")
    return found.value if (found := script.overridden(name)) else argument(given, 1, "default")


@handles(r"exec|globals|(globals|locals|vars)\(\)\.update|.*\.(merge_from_file|merge_from_list)")
def _exec(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if given.name != "globals":
        script.may_override(given.name if function.short == "update" else function.short)
    return Thing(script.text(node), call=given)


@handles(r"eval|(ast\.)?literal_eval")
def _eval(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    text = argument(given, 0)
    return value if isinstance(text, str) and isinstance(value := read_value(text), int | float | list) else MISSING


def field_default(script: Expressions, default: Any, node: ast.Call) -> Any:
    """What is inside `field(...)`."""
    if not isinstance(default, Thing) or not default.call or not default.call.name.endswith(("field", "Field")):
        return default
    if factory := argument(default.call, None, "default_factory"):
        return script.invoke(factory, Call(""), node)
    return argument(default.call, 0, "default", MISSING)


def decorate(script: Expressions, function: Function, decorator: ast.expr) -> None:
    name = dotted(decorator.func if isinstance(decorator, ast.Call) else decorator) or ""
    function.decorators.append(name.rpartition(".")[2])
    if isinstance(decorator, ast.Call) and name.endswith(("option", "argument")):
        arguments, keywords = script.call_arguments(decorator)
        if any(isinstance(flag.value, str) for flag in arguments):
            key, default = _option(Call(name, tuple(arguments), keywords))
            function.defaults |= {} if default is MISSING else {key: Argument(default)}


# Starting and stopping.


@handles(r".*\b(spawn|notebook_launcher|Fire|(typer|app)\.run|tyro\.cli)")
def _launch(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    if not isinstance(main := argument(given, 0, "fn"), Function | Partial | Class):
        return MISSING
    arguments = argument(given, 1, "args", ())
    rank = [0] if function.short == "spawn" else []
    known = isinstance(arguments, list | tuple)
    passed = Call("", tuple(map(Argument, [*rank, *arguments]))) if known else Call("").given(**{"**": arguments})
    return script.invoke(main, passed, node)


@handles(r"(sys\.)?exit|quit|os\._exit")
def _exit(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    return script.leave(script.loops)


@handles(r".*\.save_hyperparameters")
def _hyperparameters(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    record = Record("self.hparams")
    names = {name: value for name, value in script.frame.items() if not name.startswith("#")}
    source = argument(given, 0)
    record.attributes = (
        source.attributes if isinstance(source, Record) else source if isinstance(source, dict) else names
    )
    return script.put(function.owner, "hparams", Argument(record), "self.hparams")


@handles(r"any|all")
def _any(script: Expressions, function: Thing, given: Call, node: ast.Call) -> Any:
    items = argument(given, 0)
    if not isinstance(items, list | tuple) or not all(isinstance(truth(item), bool) for item in items):
        return MISSING
    return any(items) if given.name == "any" else all(items)
