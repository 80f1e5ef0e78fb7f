"""TensorBoard's event files, through its own reader. Its EventAccumulator would drop points without a word."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from optlab.logs.table import Choice, Labels, Table
from optlab_schedules.errors import SpecError

try:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.util.tensor_util import make_ndarray
except ModuleNotFoundError:
    raise SpecError(
        "event files need the tensorboard extra. Install it with `pip install tensorboard`, or download the rate as "
        "CSV from TensorBoard."
    ) from None

FRAME_BYTES = 16
"""Around each record: its length and two checksums."""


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
    with file.open("rb"):  # for the usual message, where it cannot be read
        unread = file.stat().st_size
    try:
        for record in RawEventFileLoader(str(file.resolve())).Load():  # resolved, so that no name is taken for a URL
            unread -= len(record) + FRAME_BYTES
            yield Event.FromString(record)
    except DecodeError:
        raise SpecError("its records are not events. Is it the right file?", place=str(file)) from None
    if unread > 0:
        notes.append(f"the last {unread:,} bytes of {file.name} are cut short or damaged, and are left out")


def _scalar(value: Event) -> float | None:
    """PyTorch writes a plain value, and TensorFlow 2 a tensor."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if value.HasField("tensor") and (tensor := make_ndarray(value.tensor)).size == 1 and tensor.dtype.kind in "fiu":
        return float(tensor.item())
    return None
