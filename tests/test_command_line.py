"""What all commands have in common."""

import gc
import os
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import click
import pytest

import optlab
from optlab_cli.main import main

OPTLAB = [sys.executable, "-E", "-m", "optlab_cli"]  # -E: buffered output, whatever PYTHONUNBUFFERED says


def commands(group=main, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command, (*path, name)) if isinstance(command, click.Group) else [(*path, name)]


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_help_has_an_example_and_the_formats_and_the_readme_has_the_command(cli, path):
    text = " ".join(cli(*path, "--help").stdout.split())
    assert f"Example: optlab {' '.join(path)}" in text
    assert "--format [table|csv|json]" in text
    assert f"optlab {' '.join(path)}" in (Path(__file__).parent.parent / "README.md").read_text()


def test_version_is_the_packages(cli):
    assert cli("--version").stdout.split()[-1] == version("optlab")


def test_a_misspelt_command_is_suggested(cli):
    assert "Did you mean sweep?" in cli("swep", status=2).stderr


def test_shell_completion_offers_commands():
    asked = {"_OPTLAB_COMPLETE": "bash_complete", "COMP_WORDS": "optlab schedule pl", "COMP_CWORD": "2"}
    assert subprocess.check_output(OPTLAB, env=os.environ | asked, text=True).split() == ["plain,plot"]


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_a_closed_pipe_is_quiet(output):
    command = shlex.join(
        [*OPTLAB, "schedule", "table", "cosine(lr=1)", "--steps=1e5", "--every=1", f"--format={output}"]
    )
    done = subprocess.run(
        ["bash", "-c", f"{command} | head -c 1; exit ${{PIPESTATUS[0]}}"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("output", ["table", "csv"])
def test_a_full_disk_under_standard_output_is_one_message(output):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*OPTLAB, "list", f"--format={output}"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("optlab.engine.on_arrays.ArrayEngine.run", interrupted)
    assert cli("run", "adam", status=130).stderr == "interrupted\n"


@pytest.mark.parametrize(
    "command",
    [
        "schedule plot cosine --steps 10 -o ~nobody9/a.png",
        "schedule plot ~nobody9/a.yaml",
        "schedule match ~nobody9/a.csv",
        "step sgd --params ~nobody9/a.npy --grads 1",
        "report ~nobody9",
    ],
)
def test_an_unknown_users_home_is_a_missing_path(cli, command):
    assert "~nobody9" in cli(*command.split(), status=2).stderr


def test_a_private_file_stays_private_when_it_is_replaced(cli, tmp_path):
    (file := tmp_path / "state.json").touch(0o600)
    cli("step", "sgd(lr=1)", "--params", "1", "--grads", "1", "--save", file)
    assert file.stat().st_size
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("engine", ["arrays", "compiled"])
def test_a_sweep_leaves_no_cycles_for_the_collector_that_the_command_line_holds_back(monkeypatch, tmp_path, engine):
    monkeypatch.setenv("OPTLAB_ENGINE", engine)

    def sweep(name):
        optlab.sweep("adam", schedule="cosine", grid={"lr": [0.1, 0.2]}, steps=5, out=tmp_path / name)

    sweep("imports")
    gc.collect()
    gc.disable()
    try:
        sweep("counted")
        assert gc.collect() == 0
    finally:
        gc.enable()
