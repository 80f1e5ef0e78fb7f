"""No false alarms: what the real frameworks compute passes `step --expect`.

With OPTLAB_RECORD=1, this also writes the small recording that the ordinary tests replay.
"""

import os

import pytest

from frameworks.environments import ask
from verify.real_kernels import RECORDED_SHAPE, cases, question, record, verified

pytestmark = pytest.mark.frameworks

ENVIRONMENTS = {"torch": "torch", "optax": "jax", "keras": "tensorflow"}


def answered(framework, shape, updates):
    asked = list(cases(framework, shape, updates))
    answers = ask(ENVIRONMENTS[framework], "kernels", list(map(question, asked)), KERAS_BACKEND="tensorflow")
    return [(case, answer) for case, answer in zip(asked, answers, strict=True) if answer]


@pytest.mark.parametrize("framework", ENVIRONMENTS)
def test_real_outputs_match(framework):
    results = [(case, verified(case, answer)) for case, answer in answered(framework, [48, 43], (1, 7))]
    assert [(case, result.cause, result.notes) for case, result in results if result.verdict != "match"] == []


@pytest.mark.skipif(not os.environ.get("OPTLAB_RECORD"), reason="set OPTLAB_RECORD=1 to record again")
def test_record():
    assert record([pair for framework in ENVIRONMENTS for pair in answered(framework, RECORDED_SHAPE, (7,))])
