"""Answers of the real frameworks, recorded by tests/frameworks/test_optimizers.py and test_tensorflow_paddle.py."""

import json

import pytest

from optimizers import tensorflow_paddle
from optimizers.calls import optimizers
from optimizers.cases import RECORDING, check

LINES = [json.loads(line) for line in (RECORDING.read_text() + tensorflow_paddle.RECORDING.read_text()).splitlines()]


@pytest.mark.parametrize("line", LINES, ids=lambda line: str(line["case"]))
def test_parameters_and_slots_are_the_frameworks(line):
    check(line["case"], line["expected"])


@pytest.mark.parametrize("framework", ["torch", "optax", "keras"])
def test_every_optimizer_is_recorded(framework):
    recorded = {line["case"]["spec"].partition("(")[0] for line in LINES}
    assert {entry.name for entry in optimizers(framework)} <= recorded
