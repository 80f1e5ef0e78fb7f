import json

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from optlab import SpecError
from optlab.logs import read_log

ROWS = [(500, 0.5), (1000, 0.25), (1500, 0.125)]


def lines(header, row, end="\n"):
    return end.join([*filter(None, [header]), *(row.format(s=s, r=r, i=i) for i, (s, r) in enumerate(ROWS))]) + end


def json_lines(row):
    return "".join(json.dumps(row(step, rate)) + "\n" for step, rate in ROWS)


PLAIN = lines("step,lr", "{s},{r}")
HISTORY = [{"step": s, "learning_rate": r} for s, r in ROWS] + [{"step": 1500, "eval_loss": 1.0}]
SAME = {
    "trainer-state": json.dumps({"max_steps": 2000.0, "log_history": HISTORY}, indent=2),
    "list-of-rows": json.dumps(HISTORY),
    "object-of-columns": json.dumps({"step": [500, 1000, 1500], "lr": [0.5, 0.25, 0.125]}),
    "llama-factory": json_lines(lambda s, r: {"current_steps": s, "total_steps": 2000, "lr": r}),
    "nested": json_lines(lambda s, r: {"step": s, "metrics": {"lr": [r], "loss": float("nan")}}),
    "rate-as-text": json_lines(lambda s, r: {"iter": s, "lr": f"{r:e}"}),
    "mmengine": json_lines(lambda s, r: {"base_lr": 9, "lr": r, "iter": s, "step": s}),
    "wandb-history": json_lines(lambda s, r: {"_step": s // 500, "train/global_step": s, "train/learning_rate": r}),
    "jsonl-with-title": "my run\n\n" + json_lines(lambda s, r: {"step": s, "lr": r}),
    "jsonl-still-written": json_lines(lambda s, r: {"step": s, "lr": r}) + '{"step": 20',
    "lightning": lines("epoch,lr-SGD,lr-SGD-momentum,step,loss", ",{r},0.9,{s},\n0,,,{s},2.5"),
    "tensorboard": lines("Wall time,Step,Value", "1.5,{s},{r}"),
    "wandb": lines('"Step","lr-1 - train/global_step","lr-1 - lr","lr-1 - lr__MIN"', '"{i}","{s}","{r}","{r}"'),
    "mlflow": lines("run_id,key,value,step", "a,loss,3,{s}\na,lr,{r},{s}"),
    "byte-order-mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "semicolons-and-commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces-and-capitals": lines("Step , Learning Rate", "{s} , {r}"),
    "blank-rows": PLAIN.replace("\n", "\n\n,\n  \n"),
    "title": "Learning rate, run 7\n\n" + PLAIN,
    "thousands": lines("step,lr", '"{s:,}",{r}'),
    "newest-first": "step,lr\n1500,0.125\n1000,0.25\n500,0.5\n",
    "csv-still-written": lines("step,lr,loss", "{s},{r},1") + "2000,0.0",
    "resumed": "step,lr\n500,0.5\n1000,0.9\n1500,0.8\nstep,lr\n1000,0.25\n1500,0.125\n",
}
REFUSED = {
    "empty": ("\n", "empty"),
    "header-only": ("step,lr\n", "no values"),
    "no-rate": (lines("step,loss", "{s},{r}"), "--column:\n  step\n  loss"),
    "no-steps": (lines("x,lr", "{s},{r}"), "--step-column"),
    "two-groups": (lines("step,lr/pg1,lr/pg2", "{s},{r},1"), "lr/pg1\n  lr/pg2"),
    "two-wandb-runs": (lines("Step,a - lr,b - lr", "{s},{r},1"), "a - lr\n  b - lr"),
    "run-column": (lines("run,step,lr", "a,{s},{r}\nb,{s},1"), "a - lr\n  b - lr"),
    "appended-run": (PLAIN + "500,1\n1000,1\n1500,1\n", "lr#2"),
    "text-for-a-rate": (PLAIN + "2000,fast\n", "log:5: lr is 'fast'"),
    "ragged": (PLAIN + "2000,1,2\n", "log:5: this row has 3 cells"),
    "dots-for-thousands": ("step;lr\n500;0,5\n1.000;0,25\n", "thousands separator"),
    "fractional-step": ("step,lr\n0.5,1\n", "whole number"),
    "broken-json": ('{\n"log_history": [\n{"step": 1,,}', "log:3: this is not valid JSON"),
    "broken-line": ('{"step": 1, "lr": 1}\n{"step":\n{"step": 3, "lr": 1}\n', "log:2"),
    "object-for-a-rate": ('{"step": 1, "lr": 1}\n{"step": 2, "lr": {}}\n', "row 2"),
    "deep": ('{"a":' * 100_000, "nested|valid JSON"),
    "utf-16": (PLAIN.encode("utf-16").decode("latin-1"), "UTF-8"),
}


@pytest.fixture
def read(tmp_path):
    def run(text, *columns):
        (tmp_path / "log").write_bytes(text.encode())
        return read_log(tmp_path / "log", *columns)

    return run


def rows_of(log):
    return list(zip(log.steps, log.rates, strict=True))


@pytest.mark.parametrize("name", SAME)
def test_each_form_gives_the_same_rows(read, name):
    assert rows_of(read(SAME[name], *["lr"] * (name == "mmengine"))) == ROWS


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_cause(read, name):
    text, words = REFUSED[name]
    with pytest.raises(SpecError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("no-rate", ["loss"]),
        ("no-steps", [None, "x"]),
        ("two-groups", ["pg1"]),
        ("two-wandb-runs", ["a - lr"]),
        ("run-column", ["a - lr"]),
        ("appended-run", ["lr#1"]),
    ],
)
def test_a_column_can_be_picked(read, name, columns):
    assert rows_of(read(REFUSED[name][0], *columns)) == ROWS


@pytest.mark.parametrize("name", ["trainer-state", "llama-factory"])
def test_the_runs_length_is_read(read, name):
    assert read(SAME[name]).length == 2000


def test_damage_gives_rows_or_a_refusal(read):
    rng = np.random.default_rng(0)
    outcomes = set()
    for text in [*SAME.values()] * 12:
        at = rng.integers(len(text))
        damaged = (
            text[:at] + rng.choice(['"', ",", "\n", "-", "e999", "[", "{", "nan", ""]) + text[at + rng.integers(4) :]
        )
        try:
            outcomes.add(bool((np.diff(read(damaged).steps) > 0).all()))
        except SpecError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def write_events(path, rows, tensor=False):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer = RecordWriter(file)
        for step, rate in rows:
            value = {"tensor": make_tensor_proto(np.float32(rate))} if tensor else {"simple_value": rate}
            values = [Summary.Value(tag="train/lr", **value), Summary.Value(tag="train/loss", simple_value=2)]
            writer.write(Event(step=step, summary=Summary(value=values)).SerializeToString())
    return path


@pytest.mark.parametrize("tensor", [False, True], ids=["torch", "tensorflow"])
def test_event_file(tmp_path, tensor):
    log = read_log(write_events(tmp_path / "events.out.tfevents.1", ROWS, tensor))
    assert (rows_of(log), log.column) == (ROWS, "train/lr")


def test_no_point_of_a_long_event_file_is_dropped(tmp_path):
    assert len(read_log(write_events(tmp_path / "events.out.tfevents.1", [(n, 1) for n in range(10_050)]))) == 10_050


def test_a_folders_event_files_are_one_resumed_run(tmp_path):
    write_events(tmp_path / "events.out.tfevents.1", [ROWS[0], (1000, 9), (1200, 9)])
    write_events(tmp_path / "events.out.tfevents.2", ROWS[1:])
    assert rows_of(read_log(tmp_path)) == ROWS


def test_folders_below_are_runs(tmp_path):
    write_events(tmp_path / "a" / "events.out.tfevents.1", [(1, 1)])
    write_events(tmp_path / "b" / "events.out.tfevents.1", ROWS)
    with pytest.raises(SpecError, match="a - train/lr\n  b - train/lr"):
        read_log(tmp_path)
    assert rows_of(read_log(tmp_path, "b - train/lr")) == ROWS


def test_a_cut_event_file_says_so(tmp_path):
    path = write_events(tmp_path / "events.out.tfevents.1", ROWS)
    path.write_bytes(path.read_bytes()[:-5])
    log = read_log(path)
    assert rows_of(log) == ROWS[:2]
    assert "cut short" in log.notes[0]


def test_a_damaged_event_gives_no_wrong_rate(tmp_path):
    path = write_events(tmp_path / "events.out.tfevents.1", ROWS)
    last, wrong = (np.float32(rate).tobytes() for rate in (ROWS[-1][1], 7))
    path.write_bytes(wrong.join(path.read_bytes().rsplit(last, 1)))
    log = read_log(path)
    assert rows_of(log) == ROWS[:2]
    assert "damaged" in log.notes[0]
