"""Calls recorded from the real frameworks, and the properties that every schedule has."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optlab
from frameworks.schedule_cases import STEPS, assert_agrees, schedule_of
from optlab.specs.swept import Split, Swept

RECORDED = [
    json.loads(line)
    for file in sorted((Path(__file__).parent / "recorded").glob("*.jsonl"))
    for line in file.read_text().splitlines()[1:]
]
OWN = [
    *(f"{name}(0.1, 4, 0.01, steps=30)" for name in ("constant", "linear", "cosine", "inverse_sqrt", "exponential")),
    "polynomial(0.1, 0.2, 0.01, steps=30, power=1.5)",
    "exponential(0.1, 4, 0.01, gamma=0.9)",
    "step(0.1, 4, 0.001, 30, gamma=0.5, every=5)",
    "step(0.1, 4, milestones=[9, 20], gamma=0.5)",
    "wsd(0.1, 4, 0.01, steps=30, decay=0.3)",
    "one_cycle(0.1, 0.3, steps=30, momentum=(0.95, 0.85))",
    "restarts(0.1, 2, 0.01, 30, cycles=3, growth=1.5, gamma=0.5)",
    "cyclic(0.1, 2, 0.01, period=7, gamma=0.5)",
    "garden.linear_warmup(garden.cosine(0.1, 20, 0.1, 3), 5, 0.01)",
    "garden.polynomial_warmup(garden.stepwise([8, 15], [0.1, 0.05, 0.01], 2), 5, 1.5)",
    "garden.power_linear(0.1, 30, -0.5, 0.2, 1)",
    "garden.power_with_offset(0.1, -0.5, 4, 0.08)",
    "garden.step_cosine_with_offset([0, 10, 20], [0.1, 0.05, 0.01], 2)",
]
CASES = [line["case"] for line in RECORDED] + [{"framework": "own", "spec": spec, "lr": None} for spec in OWN]
FRAMEWORKS = sorted({case["framework"] for case in CASES})
NUMBER = re.compile(r"(?<![\w.'])\d+(\.\d+)?(?![\w.']|-sqrt|:\d)")


def buildable(framework):
    for case in CASES:
        if case["framework"] == framework:
            try:
                yield case, schedule_of(case)
            except optlab.SpecError:  # as the framework does, which test_recorded_call shows
                continue


@pytest.mark.parametrize("line", RECORDED, ids=[f"{line['case']['framework']}-{i}" for i, line in enumerate(RECORDED)])
def test_recorded_call(line):
    assert_agrees(line["case"], line["answer"])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_schedule_is_a_value(framework):
    for case, schedule in buildable(framework):
        rates = schedule(np.arange(STEPS))
        copy = pickle.loads(pickle.dumps(schedule))
        assert schedule == schedule_of(case) == copy, case["spec"]
        assert_array_equal(copy(np.arange(STEPS)), rates)
        assert_allclose([schedule(n) for n in (30, 0, 7)], rates[[30, 0, 7]], rtol=1e-14, err_msg=case["spec"])


def batched(case, values):
    """A column for each value of x, from as few bindings as a sweep would need."""
    try:
        schedule = schedule_of(case, x=Swept.of(values))
        curves = [schedule.curve, schedule.momentum or schedule.curve]
        with np.errstate(all="ignore"):
            return np.concat(
                [curve(np.arange(1.0 * STEPS)[:, None]) + np.zeros((STEPS, len(values))) for curve in curves]
            )
    except Split as split:
        columns = np.empty((2 * STEPS, len(values)))
        for label in np.unique(split.labels):
            columns[:, split.labels == label] = batched(case, values[split.labels == label])
        return columns


def alone(case, value):
    schedule = schedule_of(case, x=value.item())
    return np.concat(
        [optlab.Schedule(c)(np.arange(STEPS)) for c in (schedule.curve, schedule.momentum or schedule.curve)]
    )


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_batched_equals_one_by_one(framework, numbers_per_case=2):
    random, compared = np.random.default_rng(0), 0
    for case, _ in buildable(framework):
        spec, numbers = case["spec"], list(NUMBER.finditer(case["spec"]))
        for i in random.permutation(len(numbers))[: None if framework == "own" else numbers_per_case]:
            number = numbers[i]
            swept = case | {"spec": f"{spec[: number.start()]}x{spec[number.end() :]}"}
            values = float(number[0]) * np.array([1, 0.9, 0.7]) if number[1] else int(number[0]) + np.array([0, 1, 3])
            try:
                expected = np.stack([alone(swept, value) for value in values], axis=1)
            except optlab.SpecError:
                continue
            assert_allclose(batched(swept, values), expected, rtol=1e-11, atol=1e-15, err_msg=swept["spec"])
            compared += 1
    assert compared > 10
