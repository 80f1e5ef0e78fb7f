import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import optlab
from optlab.sweeps import plans, results

SMALL = {"optimizers": ["adam", "sgd"], "grid": {"lr": "geomspace(1e-4, 1e-3, 6)", "momentum": "0,0.5"}, "steps": 5}
LONG = [
    "sweep",
    "adam",
    "--problem",
    "noisy_quadratic(dim=200)",
    "--grid",
    "lr=geomspace(1e-3, 1, 24)",
    "--steps",
    "20",
]

# The command line, with one trial to a job and a pause after each, so that a test can always catch it at work.
SLOWED = """
import time
from optlab.sweeps import pacing, results
from optlab_cli.main import main
pacing.Queue._pace = lambda self, batch: time.sleep(0.05) or pacing.Pace(1)
results._SECONDS_BETWEEN_PARTS = 0.1
main()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A finished sweep in five parts."""
    monkeypatch.setattr(plans, "_TRIALS_PER_WINDOW", 4)
    optlab.sweep(**SMALL, out=tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def running(tmp_path):
    """A sweep in another process, once it has saved something."""
    out = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-c", SLOWED, *LONG, "--out", out], stderr=subprocess.PIPE, text=True
    ) as process:
        while not (out.exists() and len(pq.read_table(out))):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        yield process, out
        process.kill()


def snapshot(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def parts(folder):
    return sorted(folder.glob("*.parquet"))


def saved(folder):
    return pq.read_table(folder).sort_by("trial")


def test_the_folder_is_one_table_with_its_definition(folder):
    assert len(parts(folder)) == 5
    assert pq.read_table(folder).equals(optlab.sweep(**SMALL))
    for definition in (folder / "_sweep.json").read_bytes(), pq.read_schema(parts(folder)[3]).metadata[b"optlab"]:
        assert json.loads(definition)["format"] == 1
        assert json.loads(definition)["sweep"]["grid"][1] == {"name": "momentum", "values": [0, 0.5]}


def test_a_finished_sweep_is_left_alone(folder):
    before = snapshot(folder)
    assert len(optlab.sweep(**SMALL, out=folder, jobs=2)) == 18
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param({"steps": 6}, "its steps is 5, not 6", id="steps"),
        pytest.param({"seed": 1}, "its seed is 0, not 1", id="seed"),
        pytest.param({"optimizers": ["sgd", "adam"]}, "its optimizers", id="order"),
        pytest.param({"grid": SMALL["grid"] | {"momentum": "0,0.6"}}, "grid.momentum.values", id="value"),
        pytest.param({"problem": "beale"}, "its problem is rosenbrock, not beale", id="problem"),
        pytest.param({"overrides": {"eps": 1}}, "set.eps is unset, not 1", id="override"),
        pytest.param({"schedule": "cosine"}, "schedule", id="schedule"),
        pytest.param({"dtype": "float32"}, "dtype", id="type"),
        pytest.param({"target": 1}, "target", id="target"),
    ],
)
def test_a_different_sweep_is_refused(folder, change, message):
    before = snapshot(folder)
    with pytest.raises(optlab.SpecError, match=message):
        optlab.sweep(**SMALL | change, out=folder)
    assert snapshot(folder) == before


def test_an_edited_spec_file_is_a_different_sweep(tmp_path):
    (spec := tmp_path / "optimizer.txt").write_text("adam(eps=1)")
    optlab.sweep(spec, grid={"lr": [1, 2]}, steps=2, out=tmp_path / "out")
    spec.write_text("adam(eps=2)")
    with pytest.raises(optlab.SpecError, match="different sweep"):
        optlab.sweep(spec, grid={"lr": [1, 2]}, steps=2, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("out", "message"), [(".", "holds thesis.tex"), ("thesis.tex", "is a file"), ("thesis.tex/a", "cannot write")]
)
def test_other_files_are_safe(tmp_path, out, message):
    (tmp_path / "thesis.tex").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(optlab.SpecError, match=message):
        optlab.sweep(**SMALL, out=tmp_path / out)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="emptied"),
        pytest.param(lambda content: content[:-9], id="cut-short"),
        pytest.param(lambda content: content[:40] + bytes([content[40] ^ 1]) + content[41:], id="one-bit"),
    ],
)
def test_a_damaged_part_is_named_and_redone(folder, damage):
    whole, part = saved(folder), parts(folder)[1]
    part.write_bytes(damage(part.read_bytes()))
    report = optlab.report(folder)
    assert report.trials == 14
    assert f"{part} is damaged" in report.notes[0]
    table = optlab.sweep(**SMALL, out=folder)
    assert f"{part.name} is damaged" in table.schema.metadata[b"optlab"].decode()
    assert saved(folder).equals(whole)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        pytest.param(lambda text: text[:50], "damaged", id="cut-short"),
        pytest.param(lambda text: text.replace('"steps": 5', '"steps": 6'), "edited", id="edited"),
        pytest.param(lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade optlab", id="later-format"),
    ],
)
def test_a_bad_definition_is_refused(folder, edit, message):
    (file := folder / "_sweep.json").write_text(edit(file.read_text()))
    for attempt in (lambda: optlab.report(folder), lambda: optlab.sweep(**SMALL, out=folder)):
        with pytest.raises(optlab.SpecError, match=message):
            attempt()


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)], ids=["kill", "ctrl-c"])
def test_a_stopped_sweep_resumes(cli, running, tmp_path, stop, status):
    process, out = running
    process.send_signal(stop)
    assert process.wait() == status
    said = process.stderr.read()
    assert "Traceback" not in said
    assert ("trials are saved" in said) == (stop == signal.SIGINT)
    assert 0 < len(saved(out)) < 24
    before = {part: part.stat().st_mtime_ns for part in parts(out)}
    assert "already" in cli(*LONG, "--out", out).stderr
    cli(*LONG, "--out", tmp_path / "whole")
    assert saved(out).equals(saved(tmp_path / "whole"))
    assert {part: part.stat().st_mtime_ns for part in before} == before


def test_a_second_process_is_refused(cli, running):
    process, out = running
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.05)
    before = snapshot(out)
    assert "another process" in cli(*LONG, "--out", out, status=2).stderr
    assert "unfinished" in cli("report", out).stderr
    assert snapshot(out) == before


def test_a_sweep_resumes_once_the_disk_has_room(cli, folder):
    whole = saved(folder)
    for part in parts(folder)[2:]:
        part.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # the system then cuts writes short
    try:
        with pytest.raises(optlab.SpecError, match=r"cannot write it.*\n8 of 18 trials are saved"):
            optlab.sweep(**SMALL, out=folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(saved(folder)) == 8
    assert optlab.sweep(**SMALL, out=folder).equals(whole)
    assert not list(folder.glob(".*"))


def test_what_is_finished_is_kept_when_the_engine_gives_up(tmp_path, monkeypatch):
    def until_sgd(self, batch, scores, keep=results.Results.keep):
        if batch.block.label == "sgd":
            raise optlab.SpecError("the GPU is out of memory.")
        keep(self, batch, scores)

    monkeypatch.setattr(results.Results, "keep", until_sgd)
    with pytest.raises(optlab.SpecError, match=r"out of memory.\n6 of 18 trials are saved"):
        optlab.sweep(**SMALL, out=tmp_path)
    assert len(saved(tmp_path)) == 6


def test_a_folder_with_no_trials_yet_can_be_read(cli, cli_json, folder):
    for part in parts(folder):
        part.unlink()
    assert len(pq.read_table(folder)) == 0
    assert cli_json("report", folder)["best"] == []
    assert "0 of 18" in cli("report", folder).stderr


def test_a_folder_of_format_1_opens_reports_and_resumes(tmp_path):
    """Descent on x^2 / 2 from 1 leaves a loss of (1 - lr)^6 / 2 after three updates."""
    folder = shutil.copytree(Path(__file__).parents[1] / "data" / "sweep_format_1", tmp_path / "out")
    assert pq.read_table(folder)["lr"].to_pylist() == [0.25, 0.5]
    assert optlab.report(folder).best[0]["settings"] == {"lr": 0.5}
    table = optlab.sweep("sgd", "quadratic(eigenvalues=(1,))", {"lr": "linspace(0.25, 1, 4)"}, steps=3, out=folder)
    assert table["final_loss"].to_pylist() == [0.75**6 / 2, 0.5**6 / 2, 0.25**6 / 2, 0]
    assert saved(folder).equals(table)


DRAWN_ON = [
    pytest.param(
        "run.yaml",
        "learning_rate: 0.001\nmax_steps: 10\nlr_scheduler_type: linear\ndeepspeed: other.json\n",
        "other.json",
        '{"scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": 0.001, "warmup_num_steps": "auto"}},'
        ' "gradient_clipping": "auto", "steps_per_print": 5}',
        id="deepspeed-file",
    ),
    pytest.param(
        "train.py",
        "import torch\nfrom other import WARMUP\noptimizer = torch.optim.Adam(model.parameters())\n"
        "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(1, n / WARMUP))\n",
        "other.py",
        "WARMUP = 5\n",
        id="sibling-module",
    ),
]


@pytest.mark.parametrize(("spec", "text", "other", "content"), DRAWN_ON)
def test_a_file_that_the_spec_draws_on_is_part_of_the_sweep(tmp_path, monkeypatch, spec, text, other, content):
    monkeypatch.chdir(tmp_path)
    Path(spec).write_text(text)
    Path(other).write_text(content)
    options = {"grid": {"start": [(0, 0), (1, 2)]}, "steps": 10}
    first = optlab.sweep(spec, out="out", **options)
    assert optlab.sweep(spec, out="out", **options).equals(first)

    def edit(done, total):
        Path(other).write_text(content.replace("5", "8"))

    monkeypatch.setattr(plans, "_TRIALS_PER_WINDOW", 1)
    assert optlab.sweep(spec, progress=edit, **options).equals(first)
    with pytest.raises(optlab.SpecError, match=f"{other} has changed"):
        optlab.sweep(spec, out="out", **options)
