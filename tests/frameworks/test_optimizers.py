"""Optimizers against the real frameworks.

To renew the recording that the ordinary tests use: PYTHONPATH=tests python tests/frameworks/test_optimizers.py
"""

import json
from functools import cache

import numpy as np
import pytest

from frameworks.environments import ask
from optimizers.cases import RECORDING, cases_of, check, computed, tolerance, with_inputs
from optlab.specs import registry
from optlab.specs.parameters import Parameters, Role
from optlab.specs.signatures import REQUIRED

pytestmark = pytest.mark.frameworks

SEEDS, RECORDED_SEEDS = 6, 2
FRAMEWORKS = ("torch", "optax", "keras")
ADDED = {"clip_grad_norm_", "clip_grad_value_", "decay"}  # the loop's clips, and what Keras takes through **kwargs


def named(framework):
    entries = registry.entries(framework)
    return [e for e in entries if e.kind == "optimizer" or e.function.__module__.endswith("transformations")]


def environment_of(framework, case):
    """Only TensorFlow has sparse gradients, and only on JAX is Keras's ScheduleFreeAdamW right."""
    if framework == "keras":
        return "jax" if "ScheduleFree" in case["spec"] else "tensorflow"
    return "jax" if framework == "optax" else "torch"


def probe(framework, environment, cases, names=()):
    question = {
        "framework": framework,
        "environment": environment,
        "names": names,
        "cases": list(map(with_inputs, cases)),
    }
    return ask(environment, "optimizers", question, KERAS_BACKEND=environment)


@cache
def answers(framework, seeds):
    """The real result of each case, by its repr; and the version that gave them."""
    cases, results = cases_of(framework, seeds), {}
    for environment in {environment_of(framework, case) for case in cases}:
        here = [case for case in cases if environment_of(framework, case) == environment]
        answer = probe(framework, environment, here)
        results |= zip(map(repr, here), answer["results"], strict=True)
    return results, answer["version"]


@pytest.mark.parametrize("framework", [*FRAMEWORKS, "deepspeed"])
def test_signatures_have_the_same_names_order_and_defaults(framework, subtests):
    entries, environment = named(framework), "jax" if framework in ("optax", "keras") else "torch"
    signatures = probe(framework, environment, [], [entry.name for entry in entries])["signatures"]
    for entry in entries:
        with subtests.test(entry.name):
            real, ours = signatures[entry.name], {name.lstrip("*"): p for name, p in entry.parameters.items()}
            assert ours.keys() - ADDED == {name for name, _, _ in real} - ADDED
            positional = [name for name, parameter in ours.items() if parameter.positional]
            assert positional == [name for name, _, by_position in real if by_position][: len(positional)]
            for name, default, _ in real:
                if not (ours[name].has(Role.IGNORED) or ours[name].mark(Parameters)):
                    own = "required" if ours[name].default is REQUIRED else ours[name].default
                    assert json.loads(json.dumps(own)) == default, name


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_calls_give_the_same_parameters_and_slots(framework, subtests):
    results, _ = answers(framework, SEEDS)
    for case in cases_of(framework, SEEDS):
        with subtests.test(repr(case)):
            expected = results[repr(case)]
            assert isinstance(expected, dict), expected
            check(case, expected)


def record():
    lines = []
    for framework in FRAMEWORKS:
        results, version = answers(framework, RECORDED_SEEDS)
        for case in cases_of(framework, RECORDED_SEEDS):
            shorten = np.vectorize(f"{{:.{2 - int(np.log10(tolerance(case)))}e}}".format)
            real = results[repr(case)]
            expected = {key: shorten(real[key]).astype(float).tolist() for key in computed(case)}
            lines.append({"case": case, "version": version, "expected": expected})
    RECORDING.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


if __name__ == "__main__":
    record()
