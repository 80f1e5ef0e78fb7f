"""What a script's text tells without following it."""

import ast
import os
import re
import warnings
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from optlab.specs.reader import dotted
from optlab_schedules.errors import SpecError

LIBRARIES = frozenset(
    {"torch", "transformers", "diffusers", "timm", "optax", "keras", "tensorflow", "paddle", "deepspeed", "math"}
)
"""A folder of such a name beside a script is the library itself, which the dialects stand for."""

_RESTORES = re.compile(
    r"(torch|paddle|pickle|json|yaml|OmegaConf)\.\w*load|load_(state|check|ckpt|config)|restore|resume"
)
_TRAINS = re.compile(r"(^|\.)(step|backward|fit|train\w*|main\w*)$")
_SETS_RATE = re.compile(r"set_lr|set_learning_rate|(lr|learning_rate)\.assign|set_value|(sched\w*)\.step$")
_RATE_HOOKS = ("create_scheduler", "create_optimizer", "create_optimizer_and_scheduler", "lr_scheduler_step")


@lru_cache(maxsize=64)
def parse(content: bytes | str, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError) as error:
        place = f"{file}:{line}" if (line := getattr(error, "lineno", None)) else file
        cause = getattr(error, "msg", error)
        raise SpecError(
            f"this is not valid Python: {cause}. Save it as a plain script, in UTF-8.", place=place
        ) from None


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - false for any name, however odd


def called(nodes: Iterable[ast.AST]) -> list[str]:
    calls = (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return [dotted(call.func) or getattr(call.func, "attr", "") for call in calls]


def only_restores(body: list[ast.stmt]) -> bool:
    """These statements load a checkpoint or settings, and do not train."""
    names = called(body)
    return any(map(_RESTORES.search, names)) and not any(map(_TRAINS.search, names))


def trains(node: ast.AST) -> bool:
    return any(re.search(r"optim|sched|LR$|Arguments$|\.step$|\.fit$", name, re.IGNORECASE) for name in called([node]))


def sets_rate(node: ast.AST) -> bool:
    if getattr(node, "name", "") in _RATE_HOOKS or any(map(_SETS_RATE.search, called([node]))):
        return True
    for target in (inner for inner in ast.walk(node) if isinstance(getattr(inner, "ctx", None), ast.Store)):
        match target:
            case ast.Subscript(owner, ast.Constant("lr" | "learning_rate")) if not _is_report(owner):
                return True
            case ast.Attribute(owner, "lr" | "learning_rate") if "opt" in (dotted(owner) or ""):
                return True
    return False


def _is_report(node: ast.expr) -> bool:
    return bool(re.search(r"log|metric|stat|hist", dotted(node) or ""))


def group_keys(node: ast.expr) -> list[str]:
    """The keys of a dict that is a parameter group. What is unpacked into it may be a rate."""
    match node:
        case ast.Dict(keys):
            names = ["lr" if key is None else str(getattr(key, "value", "")) for key in keys]
        case ast.Call(ast.Name("dict"), _, keywords):
            names = [keyword.arg or "lr" for keyword in keywords]
        case _:
            names = []
    return names if "params" in names else []


def as_operation(node: ast.AugAssign) -> ast.expr:
    return ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)


def as_conditions(node: ast.Match) -> list[ast.stmt]:
    """A match statement as if and elif. A pattern that is more than values is a condition that is not known."""

    def test(pattern: ast.pattern) -> ast.expr:
        match pattern:
            case ast.MatchValue(value):
                return ast.Compare(node.subject, [ast.Eq()], [value])
            case ast.MatchSingleton(constant):
                return ast.Compare(node.subject, [ast.Is()], [ast.Constant(constant)])
            case ast.MatchOr(patterns):
                return ast.BoolOp(ast.Or(), [test(choice) for choice in patterns])
            case ast.MatchAs(None, None):
                return ast.Constant(True)
        return ast.Name(f"case {ast.unparse(pattern)}")

    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        holds = ast.BoolOp(ast.And(), [test(case.pattern), case.guard or ast.Constant(True)])
        chain = [ast.fix_missing_locations(ast.copy_location(ast.If(holds, case.body, chain), case.pattern))]
    return chain
