"""A script's expressions: names, attributes, and calls into its own functions and classes."""

import ast
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, cast

from optlab.specs import operations
from optlab.specs.calls import Argument, Call, Unknown
from optlab.specs.operations import is_symbolic, is_term
from optlab.specs.reader import is_arithmetic, merged_unknown
from optlab.specs.request import Request
from optlab.specs.scripts import library, syntax, watching
from optlab.specs.scripts.machine import MISSING, SCOPE, Machine
from optlab.specs.scripts.terms import is_whole, variables
from optlab.specs.scripts.values import (
    CHANGED,
    Class,
    Function,
    Loop,
    Partial,
    Record,
    Stream,
    Table,
    Thing,
    same,
    truth,
)
from optlab_schedules.formulas import Formula, Variable

MAX_CALL_DEPTH = 12
RESULT, RETURNED, FUNCTION, LOOPS = "#result", "#returned", "#function", "#loops"


class Expressions(Machine):
    def __init__(self, request: Request, file: str, lengths: dict[str, Any]) -> None:
        super().__init__(request, file)
        self.lengths = lengths
        """How many batches a loader has, by its name."""
        self.measured: set[str] = set()
        self.free: dict[str, Thing] = {}
        self.entered: set[ast.AST] = set()
        self.stack: list[Function] = []
        self.instances: list[Record] = []
        self.optimizers: list[Thing] = []

    def run(self, body: list[ast.stmt]) -> None:
        raise NotImplementedError

    def imported(self, path: str) -> Any:
        """What a dotted path means, if it is in a module beside the script; or else MISSING."""
        raise NotImplementedError

    # Names and attributes.

    def lookup(self, name: str) -> Any:
        for table in self.locals.maps:
            if name in table:
                return self._followed(self.load(cast(Table, table), name))
        if given := self.overridden(name):
            self.uses += given.uses
            return given.value
        if isinstance(value := super().lookup(name), Unknown):
            return self.free.setdefault(name, Thing(name, path=name))
        return value

    def _followed(self, value: Any) -> Any:
        if type(value) is not Thing or not value.path:
            return value
        module, _, last = value.path.rpartition(".")
        if module and module in operations.MODULES and last in operations.CONSTANTS:
            return operations.CONSTANTS[last]
        return value if not value.exists or (found := self.imported(value.path)) is MISSING else found

    def read_Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.read(node.value), node.attr)

    def attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, Unknown):
            return self.load(owner, name) if isinstance(owner, dict) and name in owner else Unknown(name, (name,))
        if not isinstance(owner, Thing):
            member = Thing(f"{owner.text}.{name}")
            vars(member).update(names=owner.names, reason=owner.reason, owner=owner)
            return member
        if (found := self.member(owner, name)) is not MISSING:
            return found
        if isinstance(owner, Record) and owner.scheduler:
            return self.attribute(owner.scheduler, name)
        if name == "param_groups":
            return watching.groups_of(self, owner)
        if name == "__dict__":
            return owner.attributes if isinstance(owner, Record) else owner
        text = f"{owner.text}.{name}"
        if given := self.overridden(text, *([] if owner.path and owner.exists else [name])):
            self.uses += given.uses
            return given.value
        member = Thing(text, path=owner.path and f"{owner.path}.{name}")
        member.owner, member.exists, member.context = owner, bool(owner.path) and owner.exists, owner.context
        if (known := library.attribute(self, owner, name)) is not MISSING:
            return known
        if not isinstance(owner, Record):
            owner.attributes[name] = member
        return self._followed(member)

    def member(self, owner: Thing, name: str, after: Class | None = None) -> Any:
        """An attribute that the script has set or that its classes give, or else MISSING."""
        if name in owner.attributes and not after:
            return self._followed(self.load(owner.attributes, name))
        kind = owner.kind if isinstance(owner, Record) else owner
        lineage = kind.lineage if isinstance(kind, Class) else []
        for base in lineage[lineage.index(after) + 1 :] if after in lineage else lineage:
            if isinstance(base, Class) and name in base.attributes:
                value = self.load(base.attributes, name)
                if not isinstance(value, Function) or "staticmethod" in value.decorators:
                    return value
                if "classmethod" in value.decorators:
                    return Partial(value, Call("", (Argument(kind),)))
                if {"property", "cached_property"} & set(value.decorators):
                    return self.enter(value, Call("", (Argument(owner),)))
                return Partial(value, Call("", (Argument(owner),))) if owner is not kind else value
        return MISSING

    def item(self, node: ast.Subscript, items: Any, index: Any) -> Any:
        if isinstance(items, Thing) and not isinstance(items, Stream) and isinstance(index, str):
            return self.attribute(items, index)
        if isinstance(items, dict) and isinstance(index, str | int) and index in items:
            return self.load(items, index)
        if isinstance(items, Unknown) and (is_symbolic(index) or (self.loops and isinstance(index, Unknown))):
            return Unknown(self.text(node), reason=f"`{self.text(node)}` looks in a table that optlab cannot work out.")
        if isinstance(items, Unknown):
            return Thing(self.text(node), call=Call("", (Argument(items),)))
        return super().item(node, items, index)

    def put(self, owner: Any, key: Any, given: Argument, text: str) -> None:
        """`owner.key = ...` or `owner[key] = ...`."""
        watching.written(self, owner, key, given, text)
        table = owner.attributes if isinstance(owner, Thing) else owner
        if isinstance(owner, list):
            fits = isinstance(key, int) and -len(owner) <= key < len(owner)
            self.change_list(owner, partial(owner.__setitem__, key, given.value) if fits else None)
        elif isinstance(table, dict) and isinstance(key, str | int):
            names = [text, key] if isinstance(key, str) and "params" not in table else []
            self.define(table, key, given, *names)
        elif isinstance(table, dict):
            library.overwritten(self, table, text)

    # Data.

    def read_List(self, node: ast.List | ast.Tuple | ast.Set) -> Any:
        return self.born(super().read_List(node))

    def read_Dict(self, node: ast.Dict) -> Any:
        before = len(self.uses)
        if isinstance(items := super().read_Dict(node), dict):
            return self.settings(items, self.uses[before:])
        return dict.fromkeys(keys, items) if (keys := syntax.group_keys(node)) else items

    def read_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Any:
        """Of parameter groups whose number is not known, it still matters which settings they have."""
        if isinstance(items := super().read_ListComp(node), Unknown) and (keys := syntax.group_keys(node.elt)):
            return [dict.fromkeys(keys, items), CHANGED]
        return items

    def settings(self, items: dict[Any, Any], uses: Any = ()) -> Table:
        """A dict of the script's. Its keys take overrides, unless it is a parameter group."""
        table: Table = self.born({})
        for key, value in items.items():
            names = [key] if isinstance(key, str) and "params" not in items and not uses else []
            self.define(table, key, Argument(value, uses=frozenset(uses)), *(names if is_term(value) else []))
        return table

    def iterable(self, node: ast.expr) -> Any:
        return library.listed(self.read(node))

    def read_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return Unknown("formatted text", reason="optlab does not work out formatted text.")

    def read_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.define(self.frame, node.target.id, given := self.argument(node.value), node.target.id)
        return given.value

    def read_BinOp(self, node: ast.BinOp) -> Any:
        value = super().read_BinOp(node)
        if isinstance(node.op, ast.Mod) and is_symbolic(value):
            dividend, divisor = value.operands
            return 0 if same(divisor, 1) and is_whole(dividend) else value  # an accumulation of 1 is none
        return value

    # Conditions.

    def condition(self, node: ast.expr) -> Any:
        """As `truth`, but `unknown and False` is false."""
        if not isinstance(node, ast.BoolOp):
            return truth(self.read(node))
        decisive, open_tests = isinstance(node.op, ast.Or), []
        for operand in node.values:
            if (test := self.condition(operand)) is decisive:
                return decisive
            open_tests += [] if isinstance(test, bool) else [test]
        result: Any = not decisive
        for test in reversed(open_tests):
            outcomes = (True, result) if decisive else (result, False)
            result = test if isinstance(result, bool) else self.compute(node, operations.choose, test, *outcomes)
        return result

    def read_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self.compute(node, operations.choose, self.condition(node.operand), False, True)
        return super().read_UnaryOp(node)

    def branch(self, node: ast.expr, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        if isinstance(test := truth(test), bool):
            return yes() if test else no()
        return self.fork(test, self.text(node.test if isinstance(node, ast.IfExp) else node), yes, no)

    def compare(self, node: ast.Compare, sides: list[Any]) -> Any:
        if len(sides) == 2 and isinstance(node.ops[0], ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
            exists = [isinstance(side, Thing) and side.exists for side in sides]
            if any(exists) and any(side is None for side in sides):
                return isinstance(node.ops[0], ast.IsNot | ast.NotEq)
        return super().compare(node, [library.listed(side) for side in sides])

    # Calls.

    def read_Lambda(self, node: ast.Lambda) -> Any:
        return self.function(node)

    def function(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        scope = self.locals.parents if "#class" in self.locals.maps[0] else self.locals
        function, signature = Function(node, scope, self.file), node.args
        positional = [*signature.posonlyargs, *signature.args]
        given = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        function.defaults = {parameter.arg: self.argument(value) for parameter, value in given if value}
        return function

    def call_arguments(self, node: ast.Call) -> tuple[list[Argument], dict[str, Argument]]:
        """Arguments that cannot be told apart go under the keyword `**`."""
        arguments, keywords = [], {}
        for item in node.args:
            argument = self.argument(item.value if isinstance(item, ast.Starred) else item)
            if not isinstance(item, ast.Starred):
                arguments.append(argument)
            elif isinstance(values := library.listed(argument.value), list | tuple):
                arguments += [replace(argument, value=value) for value in values]
            else:
                keywords["**"] = argument
        for keyword in node.keywords:
            argument = self.argument(keyword.value)
            if keyword.arg or not isinstance(table := argument.value, dict):
                keywords[keyword.arg or "**"] = argument
            else:
                keywords |= {str(k): Argument(v, argument.place, uses=self.uses_of(table, k)) for k, v in table.items()}
        self.work += len(arguments) + len(keywords)
        return arguments, keywords

    def read_Call(self, node: ast.Call) -> Any:
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                return self._inherited(name, self._call(node), node)
            case ast.Attribute(value, name):
                if not isinstance(owner := self.read(value), Unknown):
                    return library.method(self, owner, name, self._call(node), node)
                function = self.attribute(owner, name)
            case _:
                function = self.read(node.func)
        return self.invoke(function, self._call(node), node)

    def _call(self, node: ast.Call) -> Call:
        arguments, keywords = self.call_arguments(node)
        return Call(self.text(node.func), tuple(arguments), keywords, self.place(node))

    def invoke(self, function: Any, call: Call, node: ast.Call) -> Any:
        match function:
            case Partial(function=inner, given=given):
                arguments, keywords = (*given.arguments, *call.arguments), {**given.keywords, **call.keywords}
                return self.invoke(inner, replace(call, arguments=arguments, keywords=keywords), node)
            case Function():
                return self.enter(function, call)
            case Class():
                return self.instantiate(function, call, node)
            case Record() if (method := self.member(function, "__call__")) is not MISSING:
                return self.invoke(method, call, node)
            case Thing():
                call = replace(call, name=function.path or call.name)
                if (result := library.call(self, function, call, node)) is not MISSING:
                    return result
                if is_arithmetic(function.path):
                    listed = tuple(replace(a, value=library.listed(a.value)) for a in call.arguments)
                    return self.born(self.arithmetic(node, replace(call, arguments=listed)))
        return watching.unseen(self, function, call, node)

    @contextmanager
    def within(self, scope: ChainMap[str, Any], file: str) -> Iterator[None]:
        before, self.locals, self.file = (self.locals, self.file, self.here), scope, file
        try:
            yield
        finally:
            self.locals, self.file, self.here = before

    def enter(self, function: Function, call: Call) -> Any:
        name, node = function.text, function.node
        if name == "log_every" and len(call.arguments) > 1:  # torchvision's progress meter, which many scripts copy
            return call.arguments[1].value
        if function in self.stack or len(self.stack) >= MAX_CALL_DEPTH or library.is_generator(node):
            watching.hand_over(self, function, call)
            return Thing(f"{name}()", call=call)
        frame: Table = self.born({SCOPE: True, FUNCTION: function, LOOPS: len(self.loops), RETURNED: False})
        self.entered.add(node)
        self.work += 10
        self.uses.append(f"def {name}")
        self.stack.append(function)
        try:
            with self.within(function.scope.new_child(frame), function.file):
                self._bind(function, call, frame)
                if isinstance(node, ast.Lambda):
                    return self.read(node.body)
                self.run(node.body)
        finally:
            self.stack.pop()
        if frame[RETURNED] is False and RESULT not in frame:
            return None
        return frame[RESULT] if frame[RETURNED] is True else Unknown(name, reason=f"{name} does not always return.")

    def _bind(self, function: Function, call: Call, frame: Table) -> None:
        signature, keywords = function.node.args, dict(call.keywords)
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        given, hidden = dict(zip(positional, call.arguments, strict=False)), keywords.pop("**", None)
        for name in [*positional, *(parameter.arg for parameter in signature.kwonlyargs)]:
            if argument := given.get(name) or keywords.pop(name, None):
                self.store(frame, name, argument.value, argument.uses)
                self.name(argument.value, name)
            elif name in function.defaults and not hidden:
                self.define(frame, name, function.defaults[name], name)
            else:
                self.define(frame, name, Argument(Thing(name)), name)
        if signature.vararg:
            rest = tuple(argument.value for argument in call.arguments[len(positional) :])
            self.store(frame, signature.vararg.arg, hidden.value if hidden else rest)
        if signature.kwarg:
            extra: Table = self.born({})
            for key, argument in keywords.items():
                self.store(extra, key, argument.value, argument.uses)
            self.store(frame, signature.kwarg.arg, hidden.value if hidden else extra)

    def instantiate(self, kind: Class, call: Call, node: ast.Call) -> Any:
        if any(watching.is_optimizer_class(base) for base in kind.foreign_bases):
            return watching.made(self, "optimizer", replace(call, name=f"{kind.text} (the script's own)"))
        instance = Record(f"{kind.text}()", kind)
        instance.context = self.context
        self.born(instance.attributes)
        self.instances.append(instance)
        if (initialiser := self.member(instance, "__init__")) is not MISSING:
            self.invoke(initialiser, call, node)
            return instance
        names = list(dict.fromkeys(n for k in reversed(kind.lineage) if isinstance(k, Class) for n in k.fields))
        if not names:
            watching.extend(self, instance, call)
        given = dict(zip(names, call.arguments, strict=False)) | dict(call.keywords)
        for name in names:
            default = MISSING if "**" in given else library.field_default(self, self.member(kind, name), node)
            value = Thing(name) if default is MISSING else default
            self.define(instance.attributes, name, given.get(name) or Argument(value), name)
        if (finish := self.member(instance, "__post_init__")) is not MISSING:
            self.invoke(finish, Call(""), node)
        return instance

    def _inherited(self, name: str, call: Call, node: ast.Call) -> Any:
        function = self.locals[FUNCTION]
        instance = self.locals[function.node.args.args[0].arg]
        if isinstance(instance, Record):
            if (method := self.member(instance, name, after=function.owner)) is not MISSING:
                return self.invoke(method, call, node)
            if name == "__init__":
                return watching.extend(self, instance, call)
            if instance.scheduler:
                return self.invoke(self.attribute(instance.scheduler, name), call, node)
        return watching.unseen(self, Thing(self.text(node.func)), call, node)

    def formula(self, text: str, compute: Callable[[Variable], Any]) -> Any:
        """What `compute` gives for a step, as a formula of it; or a list of formulas, or an Unknown."""
        step, events = Variable("n"), len(self.events)
        body, changes = self.trial(Loop(step), lambda: compute(step))
        del self.events[events:]
        bodies = body if isinstance(body, list | tuple) else [body]
        if unknown := merged_unknown(bodies, text):
            return unknown
        if any(not same(old, new) for _, old, new in changes.values()):
            return Unknown(text, reason=f"{text} keeps state between calls, which optlab does not follow.")
        if not all(is_term(term) and variables(term) <= {step} for term in bodies):
            return Unknown(text, reason=f"{text} must give a number that depends on the step alone.")
        formulas = [Formula((step.name,), term, (None,), text) for term in bodies]
        return formulas if isinstance(body, list | tuple) else formulas[0]

    def as_formula(self, function: Thing) -> Any:
        node = ast.Call(ast.Name(function.text), lineno=0, col_offset=0)
        return self.formula(function.text, lambda step: self.invoke(function, Call("", (Argument(step),)), node))
