"""What `convert` writes, run in the real frameworks and held against its source."""

import json

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import optlab
from frameworks.environments import ask
from porting.ports import OPTIMIZERS, SCHEDULES, STEPS, pairs

pytestmark = pytest.mark.frameworks
START = {"w": [[1.0, -2.0], [0.5, 3.0]]}
GRADS = [{"w": g.tolist()} for g in np.random.default_rng(0).normal(size=(6, 2, 2)) * [0.0001, 2]]
HOMES = {"torch": "torch", "transformers": "torch", "optax": "jax", "keras": "jax", "paddle": "paddle"}
MODULES = {
    "torch": ["torch.optim.lr_scheduler"],
    "transformers": ["torch.optim.lr_scheduler", "transformers.optimization"],
    "optax": ["optax.schedules"],
    "keras": ["keras.optimizers.schedules"],
    "paddle": ["paddle.optimizer.lr"],
}


def converted(table, target, **options):
    return {spec: optlab.convert(spec, target, **options) for spec, to in pairs(table) if to == target}


def as_json(config):
    return json.dumps(yaml.safe_load(config))


@pytest.mark.parametrize("target", HOMES)
def test_schedules(target, subtests):
    ports = converted(SCHEDULES, target, steps=STEPS)
    with_jnp = "(lambda jnp: {})(__import__('jax').numpy)" if target == "optax" else "{}"
    cases = [
        {"framework": target, "spec": with_jnp.format(done.spec), "lr": done.lr, "steps": STEPS}
        for done in ports.values()
    ]
    question = {"modules": MODULES[target], "cases": cases}
    answers = ask(HOMES[target], "schedules", question, KERAS_BACKEND="jax")["answers"]
    for (spec, done), answer in zip(ports.items(), answers, strict=True):
        with subtests.test(done.spec):
            assert "error" not in answer
            wanted = optlab.schedule(spec, steps=STEPS)(range(STEPS))
            assert_allclose(answer["lr"], wanted, atol=wanted.max() * (2e-06 if HOMES[target] == "jax" else 1e-12))


def test_garden_schedules(subtests):
    """Its probe runs optimizers, so each rate is read off one element that gets a gradient in that update alone."""
    ports = converted(SCHEDULES, "garden", steps=STEPS)
    run = {"dtype": "float32", "params": {"w": [0.0] * STEPS}, "grads": [{"w": g} for g in (-np.eye(STEPS)).tolist()]}
    cases = [run | {"spec": as_json(done.spec + "\noptimizer: {type: sgd}")} for done in ports.values()]
    answers = ask("tensorflow", "tensorflow_paddle", {"environment": "tensorflow", "cases": cases})
    for (spec, done), answer in zip(ports.items(), answers, strict=True):
        with subtests.test(done.spec):
            assert isinstance(answer, dict), answer
            wanted = optlab.schedule(spec, steps=STEPS)(range(STEPS))
            assert_allclose(answer["w"], wanted, atol=wanted.max() * 2e-06)


def real_results(target, specs):
    cases = [{"spec": spec, "dtype": "float64", "params": START, "grads": GRADS} for spec in specs]
    if target == "garden":
        cases = [case | {"spec": as_json(case["spec"]), "dtype": "float32"} for case in cases]
        return ask("tensorflow", "tensorflow_paddle", {"environment": "tensorflow", "cases": cases})
    if target == "paddle":
        return ask("paddle", "tensorflow_paddle", {"environment": "paddle", "cases": cases})
    cases = [case | {"spec": case["spec"].replace("(params, ", "(")} for case in cases]  # the probe brings them
    question = {"framework": target, "environment": HOMES[target], "names": [], "cases": cases}
    return ask(HOMES[target], "optimizers", question, KERAS_BACKEND="jax")["results"]


@pytest.mark.parametrize("target", ["torch", "optax", "keras", "paddle", "garden"])
def test_optimizers(target, subtests):
    ports = converted(OPTIMIZERS, target)
    for (spec, done), real in zip(ports.items(), real_results(target, [d.spec for d in ports.values()]), strict=True):
        with subtests.test(done.spec):
            assert isinstance(real, dict), real
            optimizer, params = (optlab.optimizer(spec), {"w": np.array(START["w"])})
            state = optimizer.init(params)
            for grads in GRADS:
                optimizer.step(params, {"w": np.array(grads["w"])}, state)
            # Only torch and optax keep their settings out of float32.
            assert_allclose(real["w"], params["w"], atol=1e-07 if target in ("torch", "optax") else 2e-05)
