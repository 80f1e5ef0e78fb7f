"""The trials of one or more sweeps, a bounded number at a time, with each setting's seeds together."""

import ast
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
lazy import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from optlab.sweeps.folders import Folder, differences
from optlab.sweeps.tables import FIXED_COLUMNS, definition_in
from optlab_schedules.errors import SpecError, brief

type Sweep = str | os.PathLike[str] | pa.Table

_ROWS_AT_ONCE = 2**19
_NUMBERS = {"trial": pa.int64(), "seed": pa.int64()} | dict.fromkeys(
    ("final_loss", "best_loss", "steps_to_target"), pa.float64()
)


@dataclass
class Origin:
    """One sweep's rows. A table that has been through pandas has no definition."""

    name: str
    place: object
    """Tells when one is given twice."""
    definition: dict[str, Any]
    trials: int
    tables: Callable[[], Iterator[pa.Table]]
    """No setting is spread over two of them."""
    notes: list[str]
    constants: dict[str, Any] = field(default_factory=dict)
    """Settings that it holds fixed, and other sweeps of the report do not."""
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def sweep(self) -> dict[str, Any]:
        return dict(self.definition.get("sweep", {}))


def _of_folder(folder: Folder) -> Origin:
    windows, path = folder.parts(), folder.path
    notes = [
        f"{path / name} is no part of the sweep, and trips up other Parquet readers" for name in folder.strangers()
    ]

    def tables() -> Iterator[pa.Table]:
        for parts in windows.values():
            read = {part: folder.read(part) for part in parts}
            notes.extend(f"{part} is damaged, and is left out" for part, rows in read.items() if rows is None)
            if intact := [rows for rows in read.values() if rows is not None]:
                yield pa.concat_tables(intact)

    return Origin(str(path), path.resolve(), folder.definition, folder.definition["trials"], tables, notes)


def _of_table(table: pa.Table) -> Origin:
    for name in FIXED_COLUMNS:
        if name not in table.column_names:
            raise SpecError(f"this table has no column {name}. Give the result of optlab.sweep, or its folder.")
    kept = table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
    return Origin("the table", id(table), definition_in(table), len(table), lambda: iter([kept] * bool(len(kept))), [])


class Trials:
    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        if not sweeps:
            raise SpecError("there is nothing to report on. Name a sweep's folder.")
        origins = (
            _of_table(sweep) if isinstance(sweep, pa.Table) else _of_folder(Folder.open(sweep)) for sweep in sweeps
        )
        self.origins = list({origin.place: origin for origin in origins}.values())
        _reconcile([origin for origin in self.origins if origin.definition])
        self.found: list[int] = []
        """The rows of each sweep, once they have been read."""
        self._forgotten: set[str] = set()
        firsts = [_plain(rows.slice(0, 1), origin) for origin in self.origins for rows in islice(origin.tables(), 1)]
        self.types = _common_types(firsts)
        self.names = [name for name in self.types if name not in FIXED_COLUMNS]

    def forget(self, name: str) -> None:
        """Read this column as nulls."""
        self._forgotten.add(name)

    def chunks(self) -> Iterator[pa.Table]:
        """Settings are numbers or text. `trial` counts on from one sweep to the next."""
        planned = sum(origin.trials for origin in self.origins)
        if len(self.origins) == 1:
            yield from self._tables()
        elif planned > _ROWS_AT_ONCE:
            yield from self._regrouped(min(-(-planned // _ROWS_AT_ONCE), 128))
        elif tables := list(self._tables()):
            yield pa.concat_tables(tables)

    def _tables(self) -> Iterator[pa.Table]:
        self.found, offset = [0] * len(self.origins), 0
        for i, origin in enumerate(self.origins):
            for table in origin.tables():
                rows = _plain(table.drop_columns(list(self._forgotten)), origin)
                columns = {
                    name: rows[name].cast(kind, safe=False) if name in rows.column_names else pa.nulls(len(rows), kind)
                    for name, kind in self.types.items()
                }
                self.found[i] += len(rows)
                yield pa.table(columns | {"trial": columns["trial"].to_numpy() + offset})
            offset += origin.definition.get("trials", origin.trials)

    def _regrouped(self, count: int) -> Iterator[pa.Table]:
        """Sweeps may overlap anywhere, so their rows are first dealt into files by setting."""
        try:
            with tempfile.TemporaryDirectory() as scratch:
                files, schema = [str(Path(scratch, str(i))) for i in range(count)], pa.schema(self.types)
                with ExitStack() as stack:
                    sinks = [stack.enter_context(pa.OSFile(file, "wb")) for file in files]
                    writers = [stack.enter_context(pa.ipc.new_stream(sink, schema)) for sink in sinks]
                    for rows in self._tables():
                        pile = ((self.keys(rows) >> 32) % count).astype(np.uint8)
                        piles = np.split(np.argsort(pile, kind="stable"), np.cumsum(np.bincount(pile, minlength=count)))
                        for writer, chosen in zip(writers, piles, strict=False):
                            writer.write(rows.take(chosen))
                for file in files:
                    with pa.OSFile(file) as source:
                        rows = pa.ipc.open_stream(source).read_all()
                    yield from [rows] if len(rows) else []
        except OSError as error:
            raise SpecError(f"merging these sweeps needs scratch space: {error}. Free some, or set TMPDIR.") from None

    def keys(self, rows: pa.Table) -> NDArray[np.uint64]:
        """A hash of each row's optimizer and settings. Between sweeps, numbers that agree to 12 digits count as
        equal, since two grids seldom reach a value by the same arithmetic."""
        keys, blur = np.zeros(len(rows), np.uint64), 11 if len(self.origins) > 1 else 0
        for name in ("optimizer", *self.names):
            if pa.types.is_string(self.types[name]):
                codes, texts = coded(rows[name])
                digests = [hashlib.blake2b(repr(text).encode(), digest_size=8).digest() for text in texts]
                bits = np.frombuffer(b"".join(digests), np.uint64)[codes]
            else:
                bits = (numbers(rows[name]).view(np.uint64) + np.uint64(2**blur // 2)) >> np.uint64(blur)
            keys = (keys ^ bits) * 0x9E3779B97F4A7C15
            keys ^= keys >> 29
        return keys


def _plain(rows: pa.Table, origin: Origin) -> pa.Table:
    columns = {name: rows[name] for name in rows.column_names}
    for name, value in origin.constants.items():
        columns[name] = pa.repeat(value if type(value) in (int, float) else str(value), len(rows))
    if origin.labels:
        codes, labels = coded(rows["optimizer"])
        columns["optimizer"] = pa.array([origin.labels.get(label, label) for label in labels]).take(codes)
    return pa.table({name: _number_or_text(column) for name, column in columns.items()})


def _number_or_text(column: Any) -> Any:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        return column
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if pa.types.is_list(column.type):
        items = pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
        return pc.binary_join_element_wise("[", items, "]", "")
    return column.cast(pa.string())


def _common_types(tables: list[pa.Table]) -> dict[str, pa.DataType]:
    found: dict[str, list[pa.DataType]] = {}
    for table in tables:
        for column in table.schema:
            found.setdefault(column.name, []).append(column.type)
    return {
        name: pa.string() if pa.string() in kinds else pa.int64() if set(kinds) == {pa.int64()} else pa.float64()
        for name, kinds in found.items()
    } | _NUMBERS


def numbers(column: Any) -> NDArray[np.float64]:
    """A null is NaN."""
    return np.asarray(column.to_numpy(), float)


def coded(column: Any) -> tuple[NDArray[np.int32], list[Any]]:
    """The distinct values of a column, a null included, and which of them each row has."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def as_value(setting: Any) -> Any:
    """Back from the text that flags, tuples and mixtures are held as."""
    try:
        return ast.literal_eval(setting) if isinstance(setting, str) else setting
    except ValueError, SyntaxError, TypeError:
        return setting


def _reconcile(origins: list[Origin]) -> None:
    """Refuse sweeps whose losses do not compare. Whatever else differs becomes a setting of its own."""
    for origin in origins[1:]:
        pair = origins[0], origin
        swept = any(one.definition["problem"]["swept"] for one in pair)
        problems = [one.sweep["problem"] if swept else one.definition["problem"] for one in pair]
        facts = [{"problem": p, "steps": one.sweep["steps"]} for p, one in zip(problems, pair, strict=True)]
        for name, first, other in differences(facts[0], facts[1]):
            raise SpecError(
                f"these sweeps do not compare: {name.replace('.settings', '')} is {brief(first)} in {pair[0].name} and "
                f"{brief(other)} in {origin.name}. Report on each alone."
            )
    fixed = [origin.sweep["options"] | origin.sweep["set"] for origin in origins]
    specs = [{entry["name"]: entry["spec"] for entry in origin.sweep["optimizers"]} for origin in origins]
    for origin, own, optimizers in zip(origins, fixed, specs, strict=True):
        for name, value in own.items():
            if value is not None and any(other.get(name) != value for other in fixed):
                column = f"set {name}" if name in FIXED_COLUMNS else name
                origin.constants[column] = _called(value, origin) if isinstance(value, dict) else value
        for label, spec in optimizers.items():
            if any(other.get(label, spec) != spec for other in specs):
                origin.labels[label] = _called({"name": label}, origin)


def _called(spec: dict[str, Any], origin: Origin) -> str:
    """A file's name alone is not enough: it may have been edited between two sweeps."""
    return f"{spec['name']} (in {origin.name})" if "name" in spec else str(spec)
