"""Legacy Keras, Addons, Model Garden, TensorFlow's ops and Paddle against the real ones.

To renew the recording that the ordinary tests use: PYTHONPATH=tests python tests/frameworks/test_tensorflow_paddle.py
"""

import json

import numpy as np
import pytest

from frameworks.environments import ask
from optimizers.cases import check, computed, with_inputs
from optimizers.tensorflow_paddle import CASES, RECORDING

pytestmark = pytest.mark.frameworks


def answers(environment):
    question = {"environment": environment, "cases": list(map(with_inputs, CASES[environment]))}
    return zip(
        CASES[environment], ask(environment, "tensorflow_paddle", question, TF_USE_LEGACY_KERAS="True"), strict=True
    )


@pytest.mark.parametrize("environment", CASES)
def test_calls_give_the_same_parameters_and_slots(environment, subtests):
    for case, expected in answers(environment):
        with subtests.test(repr(case)):
            assert isinstance(expected, dict), expected
            check(case, expected)


def record():
    def short(values):
        return np.vectorize("{:.12g}".format)(values).astype(float).tolist()

    lines = [
        {"case": case, "expected": {key: short(real[key]) for key in computed(case)}}
        for environment in CASES
        for case, real in answers(environment)
    ]
    RECORDING.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


if __name__ == "__main__":
    record()
