"""Runs a probe in one of the environments that setup.sh makes."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("OPTLAB_FRAMEWORKS", Path.home() / ".cache" / "optlab-frameworks"))
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "DS_ACCELERATOR": "cpu"}


def python_of(environment):
    python = ROOT / environment / "bin" / "python"
    if not python.exists():
        pytest.skip(f"run tests/frameworks/setup.sh {environment}")
    return python


def ask(environment, probe, question, **variables):
    """`probes/PROBE.py IN OUT` reads the question from one JSON file and writes its answer to another."""
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "in.json"), Path(folder, "out.json")
        asked.write_text(json.dumps(question))
        command = [python_of(environment), "-P", Path(__file__).parent / "probes" / f"{probe}.py", asked, answered]
        done = subprocess.run(command, env=os.environ | QUIET | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(answered.read_text())
