"""TensorBoard's event files. Its own readers check each byte in Python, and drop points without a word."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optlab.logs.table import Choice, Labels, Table
from optlab_schedules.errors import SpecError

try:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from google_crc32c import value as crc32c
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray
except ModuleNotFoundError:
    raise SpecError(
        "event files need the tensorboard extra. Install it with `pip install tensorboard google-crc32c`, or "
        "download the rate as CSV from TensorBoard."
    ) from None

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
"""A record is its length and a checksum of that, then an event and a checksum of that."""


def read(path: Path, choice: Choice) -> Table:
    """The files of one folder are one run, which was resumed; each folder below is another."""
    files = sorted(file for file in path.rglob("*tfevents*") if file.is_file()) if path.is_dir() else [path]
    if not files:
        raise SpecError("this folder holds no trainer_state.json, metrics.csv or event file. Name the log itself.")
    table = Table([])
    needed: dict[str, bool] = {}
    runs: dict[str, int] = {}
    tags: dict[str, int] = {}
    rows = []
    for file in files:
        run = "/".join(file.relative_to(path).parts[:-1])
        for event in _events(file, table.notes):
            for value in event.summary.value:
                if value.tag not in needed:
                    needed[value.tag] = choice.may_need(value.tag)
                if needed[value.tag] and (number := _scalar(value)) is not None:
                    rows.append(
                        (runs.setdefault(run, len(runs)), tags.setdefault(value.tag, len(tags)), event.step, number)
                    )
    table.names = list(needed)
    if not needed:
        raise SpecError("it holds no scalars. Is it an event file, and has the run logged anything yet?")
    if rows:
        run_codes, tag_codes, steps, values = np.array(rows).T
        table.numbers = {"step": np.ma.array(steps), "value": np.ma.array(values)}
        table.labels = {
            "run": Labels(run_codes.astype(int), list(runs)),
            "tag": Labels(tag_codes.astype(int), list(tags)),
        }
    return table


def _events(file: Path, notes: list[str]) -> Iterator[Event]:
    unread = file.stat().st_size
    with file.open("rb") as stream:
        while len(header := stream.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            size = _HEADER.size + length + _CHECKSUM.size
            if size > unread or checksum != _masked_crc(header[:8]):
                break
            record = stream.read(length)
            if stream.read(_CHECKSUM.size) != _CHECKSUM.pack(_masked_crc(record)):
                break
            unread -= size
            try:
                yield Event.FromString(record)
            except DecodeError:
                raise SpecError("its records are not events. Is it the right file?", place=str(file)) from None
    if unread > 0:
        notes.append(f"the last {unread:,} bytes of {file.name} are cut short or damaged, and are left out")


def _masked_crc(content: bytes) -> int:
    crc: int = crc32c(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _scalar(value: Event) -> float | None:
    """PyTorch writes a plain value, and TensorFlow 2 a tensor."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if value.HasField("tensor") and (tensor := make_ndarray(value.tensor)).size == 1 and tensor.dtype.kind in "fiu":
        return float(tensor.item())
    return None
