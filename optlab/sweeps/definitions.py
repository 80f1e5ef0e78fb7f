"""A sweep as JSON: enough to repeat it, and to tell it from any other."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import optlab
from optlab.problems.problem import Problem
from optlab.specs.sources import Source
from optlab.sweeps.effects import essence
from optlab.sweeps.plans import Plan

type Definition = dict[str, Any]

_VALUES_SHOWN = 1000


def definition_of(
    plan: Plan, format_version: int, notes: Iterable[str], files: Mapping[Path, bytes], *, whole: bool
) -> Definition:
    """Only what is under `sweep` must agree to resume. Unless `whole`, a long list of values is left out."""
    study, grid = plan.study, plan.grid
    problem = plan.blocks[0].example[1]
    values = {
        name: f"{axis.count} values"
        if not whole and not isinstance(axis.written, str) and axis.count > _VALUES_SHOWN
        else axis.written
        for name, axis in grid.axes.items()
    }
    optimizers = [
        {"name": block.label, "spec": _described(study.optimizers[block.label], whole), "swept": block.names}
        for block in plan.blocks
    ]
    sweep = {
        "optimizers": optimizers,
        "problem": _described(study.problem, whole),
        "steps": study.steps,
        "grid": [{"name": name, "values": written} for name, written in values.items()],
        "samples": grid.samples,
        "seed": grid.seed,
        "seeds": grid.seeds,
        "target": study.target,
        "set": study.overrides,
        "options": {
            "schedule": _described(study.schedule, whole),
            "dtype": study.dtype,
            "state_dtype": study.state_dtype,
            "compute_dtype": study.compute_dtype,
            **study.options,
        },
    }
    if files:
        sweep["files"] = {str(path): hashlib.sha256(content).hexdigest()[:16] for path, content in files.items()}
    document = {
        "format": format_version,
        "optlab": optlab.__version__,
        "trials": plan.trials,
        "window": plan.window,
        "sweep": sweep,
        "problem": {"name": problem.name, "settings": problem.settings, "swept": study.built_problem is None},
        "notes": list(notes),
    }
    return dict(json.loads(json.dumps(document, default=_as_data)))


def _described(spec: Any, whole: bool) -> Any:
    if not isinstance(spec, Source):
        digest = {"digest": _digest(spec)} if spec and whole else {}
        return spec and {"name": spec.name, "settings": spec.settings, **digest}
    if isinstance(spec.content, str):
        return spec.name
    return {"name": spec.name, "content": spec.content}


def _digest(built: Any) -> str:
    """A problem may be any Python function, which is known only by its name and its first loss."""
    with np.errstate(all="ignore"):
        loss = built.loss(list(built.start.values())) if isinstance(built, Problem) else None
    return hashlib.sha256(json.dumps([essence(built), loss], default=_as_data).encode()).hexdigest()[:16]


def _as_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return value.decode("utf-8-sig", "backslashreplace")
    if isinstance(value, Mapping):
        return dict(value)
    return getattr(value, "__qualname__", None) or getattr(value, "text", None) or repr(value)  # with no address
