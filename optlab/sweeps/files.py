"""A sweep described in a YAML, TOML or JSON file."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from optlab.configs.config import Config
from optlab.configs.documents import load
from optlab.specs.binding import located
from optlab.specs.overrides import Overrides
from optlab.specs.request import Request
from optlab.specs.sources import Source
from optlab.sweeps.axes import read_axis
from optlab.sweeps.folders import folder_path
from optlab.sweeps.options import PLAIN_OPTIONS, SPEC_OPTIONS
from optlab_schedules.errors import SpecError

_TELLING_KEYS = {"grid", "problem", "samples", "seeds"}
_KEYS = ["optimizers", "optimizer", "problem", "schedule", "grid", "set", "out", *PLAIN_OPTIONS, *SPEC_OPTIONS]


def describes_a_sweep(source: Source) -> bool:
    """As opposed to a training config, which describes an optimizer."""
    data: Any = source.content
    if isinstance(data, bytes) and not source.file.lower().endswith((".py", ".txt")):
        try:
            data = load(data, source.file).data
        except SpecError:
            return False  # reading it as a spec will say what is wrong
    if not isinstance(data, Mapping) or isinstance(data.get("optimizer"), Mapping):
        return False
    keys = {str(key).lower() for key in data}
    return bool(keys & _TELLING_KEYS) and 2 * len(keys & set(_KEYS)) >= len(keys)


def with_file(source: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    """The file's options. Those that are given beside it win, name by name."""
    written = _read(Config.of(source, Request("optimizer")), source.path.parent if source.path else Path())
    overrides, grid = Overrides.of(given.get("overrides")).values, given.get("grid", {})
    beside = {*overrides, *grid, *given.keys() & {"lr"}}
    merged = {name: value for name, value in written.items() if name != "lr" or name not in beside} | dict(given)
    merged["optimizers"] = written["optimizers"]
    merged["overrides"] = {k: v for k, v in written.get("overrides", {}).items() if k not in beside} | overrides
    merged["grid"] = {k: v for k, v in written.get("grid", {}).items() if k in grid or k not in beside} | dict(grid)
    return merged


def _read(config: Config, folder: Path) -> dict[str, Any]:
    config.expect_block(_KEYS)
    options: dict[str, Any] = {}
    for key, entry in config.items():
        if key in ("optimizers", "optimizer"):
            if "optimizers" in options:
                raise entry.error("repeats the optimizers. List them all under one key.")
            options["optimizers"] = [_spec(item, folder) for item in entry.elements()]
        elif key in ("problem", "schedule"):
            options[key] = _spec(entry, folder)
        elif key == "grid":
            options[key] = {name: _values(name, values) for name, values in _by_name(entry).items()}
        elif key == "set":
            options["overrides"] = {name: value.value for name, value in _by_name(entry).items()}
        elif key == "cluster":
            raise entry.error("cannot come from a file, since a scheduler can run code here. Give --cluster instead.")
        elif key == "out":
            options[key] = folder / folder_path(entry.get(str))
        else:
            options[key] = entry.get(PLAIN_OPTIONS.get(key, Any))
    if not options.get("optimizers"):
        raise SpecError(
            "this sweep has no optimizer. Add a line such as `optimizers: [adam, sgd]`.", place=config.place
        )
    return options


def _spec(entry: Config, folder: Path) -> Source:
    """A path counts from the sweep file's folder."""
    text = entry.data
    if not isinstance(text, str) or not text.strip() or text.count("(") != text.count(")"):
        raise entry.error("must be a name, a call, a lambda or a path, as one piece of text. Put it in quotes.")
    if text == "-":
        raise entry.error("cannot be standard input. Write a name, a call or a path.")
    with located(entry.place):
        if not text.isidentifier() and os.path.isfile(folder / text.partition(":")[0]):  # noqa: PTH113 - for any text
            return replace(Source.of(folder / text), name=text)
        return Source.of(text)


def _values(name: str, entry: Config) -> Any:
    if entry.data is None:
        raise entry.error("has no values. Give some, such as [0.8, 0.9].")
    with located(entry.place):
        read_axis(name, values := entry.value)
    return values


def _by_name(block: Config) -> dict[str, Config]:
    """TOML reads `problem.dim = 3` as a table within a table, so nested keys are joined again."""

    def entries(inner: Config) -> Iterator[Config]:
        for child in map(inner.child, inner.written):
            yield from entries(child) if isinstance(child.data, Mapping) and child.data else [child]

    block.expect_block()
    found: dict[str, Config] = {}
    for entry in entries(block):
        if found.setdefault(entry.path.removeprefix(f"{block.path}."), entry) is not entry:
            raise entry.error("is given twice. Keep one.")
    return found
