"""Every scheduler against the real one.

To renew the recording that the ordinary tests use:
OPTLAB_RECORD=1 pytest -m frameworks tests/frameworks/test_schedules.py
"""

import ast
import json
import os
from pathlib import Path

import pytest

from frameworks.environments import ask
from frameworks.schedule_cases import MODULES, assert_agrees, cases
from optlab.specs import registry
from optlab.specs.parameters import Role
from optlab.specs.signatures import REQUIRED

pytestmark = pytest.mark.frameworks

RECORDINGS = Path(__file__).parent.parent / "schedules" / "recorded"
SEEDS = {"torch": 40, "paddle": 40, "jax": 8, "tensorflow": 8}
RECORDED_SEEDS = 2
NOT_SCHEDULERS = {
    *("LRScheduler", "LearningRateSchedule", "Scheduler", "serialize", "deserialize"),  # bases and plumbing
    *("WrappedSchedule", "inject_hyperparams", "inject_stateful_hyperparams", "scheduler_kwargs", "StreamingAverage"),
    *("InjectHyperparamsState", "InjectStatefulHyperparamsState", "StatefulSchedule", "Adafactor"),
    "SchedulerType",
}
LEFT_OUT = {  # docs/schedule-conventions.md says why
    *("AdafactorSchedule", "get_adafactor_schedule", "create_scheduler", "ReduceOnPlateauMomentum"),
}
ONLY = {  # modules that hold much else
    "torch.optim.swa_utils": ["SWALR"],
    "keras.callbacks": ["ReduceLROnPlateau", "LearningRateScheduler"],
    "megatron.core.optimizer_param_scheduler": ["OptimizerParamScheduler"],
}
CLASSES_ONLY = ("deepspeed", "paddle")


@pytest.fixture(scope="module", params=MODULES)
def asked(request):
    environment = request.param
    calls = list(cases(environment, range(SEEDS[environment])))
    reply = ask(environment, "schedules", {"modules": MODULES[environment], "cases": calls})
    if os.environ.get("OPTLAB_RECORD"):
        record(environment, calls, reply)
    return calls, reply


def record(environment, calls, reply):
    def short(values):
        return [value and float(f"{value:.10g}") for value in values]

    kept, lines = list(cases(environment, range(RECORDED_SEEDS))), [{"versions": reply["versions"]}]
    for case in kept:
        answer = reply["answers"][calls.index(case)]
        momentum = {"momentum": short(answer["momentum"])} if len(set(answer["momentum"])) > 1 else {}
        error = {"error": answer["error"]} if "error" in answer else {}
        lines.append({"case": case, "answer": {"lr": short(answer["lr"]), **momentum, **error}})
    RECORDINGS.mkdir(exist_ok=True)
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    (RECORDINGS / f"{environment}.jsonl").write_text(text)


def test_random_calls(asked, subtests):
    calls, reply = asked
    for case, answer in zip(calls, reply["answers"], strict=True):
        with subtests.test(case["spec"]):
            assert_agrees(case, answer)


def schedulers(reply):
    for module, members in reply["signatures"].items():
        for name in sorted(set(ONLY.get(module, members)) - NOT_SCHEDULERS - LEFT_OUT):
            if name[0].isupper() or not module.startswith(CLASSES_ONLY):
                yield f"{module}.{name}", members[name]


def test_every_scheduler_has_the_same_signature(asked, subtests):
    for name, theirs in schedulers(asked[1]):
        with subtests.test(name):
            parameters = registry.resolve(name, "schedule").parameters.values()
            ours = [p for p in parameters if p.positional]
            if theirs != [["optimizer", "required"]] or len(ours) == 1:  # the rest may be **kwargs
                assert [p.name for p in ours] == [argument for argument, _ in theirs]
            for parameter, (_, default) in zip(ours, theirs, strict=False):
                if not parameter.has(Role.IGNORED):
                    assert parameter.default == (REQUIRED if default == "required" else ast.literal_eval(default))
