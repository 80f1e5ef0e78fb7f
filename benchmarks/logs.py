"""`schedule match` on a long log, against only parsing the file with the usual reader for its format.

Usage: python benchmarks/logs.py [ROWS]
"""

import csv
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from timing import best, ms, table

import optlab


def write(folder: Path, rates: list[float]) -> None:
    rows = [{"step": step, "lr": rate, "loss": 2.5} for step, rate in enumerate(rates)]
    (folder / "log.csv").write_text("step,lr,loss\n" + "".join(f"{n},{rate},2.5\n" for n, rate in enumerate(rates)))
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "trainer_state.json").write_text(json.dumps({"log_history": rows}, indent=2))
    with (folder / "events.out.tfevents.0").open("wb") as file:
        writer = RecordWriter(file)
        for step, rate in enumerate(rates[: len(rates) // 10]):
            summary = Summary(value=[Summary.Value(tag="lr", simple_value=rate)])
            writer.write(Event(step=step, summary=summary).SerializeToString())


PEERS = {
    "log.csv": lambda file: list(csv.DictReader(file.read_text().splitlines())),
    "log.jsonl": lambda file: list(map(json.loads, file.read_text().splitlines())),
    "trainer_state.json": lambda file: json.loads(file.read_text()),
    "events.out.tfevents.0": lambda file: EventAccumulator(str(file), {"scalars": 0}).Reload(),
}


def main(folder: Path, rows: int) -> None:
    spec = f"cosine(lr=3e-4, warmup={rows // 50}, steps={rows})"
    write(folder, optlab.schedule(spec)(np.arange(rows)).tolist())
    row = table("Log", "Rows", "Task", "optlab", "Parsing alone", "Ratio")
    for name, peer in PEERS.items():
        theirs = best(partial(peer, folder / name), repeats=1)
        tasks = {"match": spec, "find the cause": spec.replace("3e-4", "1e-4"), "recover": None}
        for task, given in tasks.items() if name == "log.csv" else [("match", spec)]:
            ours = best(partial(optlab.match, given, folder / name), repeats=1)
            count = rows // 10 if "tfevents" in name else rows
            row(name, f"{count:,}", task, ms(ours), ms(theirs), f"{ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 10**6)
