"""Whole runs of the real stacks: as many updates as optlab works out, each at the rate that it gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from frameworks.environments import ask

pytestmark = pytest.mark.frameworks


def trainer(dataset_size=50, processes=1, **config):
    config = {"learning_rate": 0.01, "per_device_train_batch_size": 4, "warmup_steps": 0.15} | config
    return {"stack": "huggingface", "config": config, "dataset_size": dataset_size, "processes": processes}


def lightning(**trainer):
    config = {
        "trainer": trainer,
        "data": {"batch_size": 4},
        "optimizer": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.1}},
        "lr_scheduler": {"class_path": "torch.optim.lr_scheduler.CosineAnnealingLR", "init_args": {"T_max": 3}},
    }
    return {"stack": "lightning", "config": config, "dataset_size": 50, "processes": 1}


def runner(*schedulers, loop=None, accumulate=1, **more):
    config = {
        "train_dataloader": {"batch_size": 4},
        "train_cfg": loop or {"by_epoch": True, "max_epochs": 5},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.1}, "accumulative_counts": accumulate},
        "param_scheduler": list(schedulers),
    }
    return {"stack": "mmengine", "config": config | more, "dataset_size": 46, "processes": 1}


WARMUP = {"type": "LinearLR", "start_factor": 0.01, "by_epoch": False, "end": 8}
ITERATIONS = {"by_epoch": False, "max_iters": 30}
CASES = {
    "defaults": trainer(),
    "short-last-update": trainer(gradient_accumulation_steps=3, lr_scheduler_type="cosine"),
    "fractional-epochs": trainer(num_train_epochs=1.3, lr_scheduler_type="polynomial"),
    "drop-last": trainer(dataloader_drop_last=True, gradient_accumulation_steps=2),
    "max-steps": trainer(max_steps=17, warmup_steps=4, lr_scheduler_type="inverse_sqrt"),
    "fewer-batches-than-accumulation": trainer(dataset_size=5, gradient_accumulation_steps=8),
    "constant": trainer(lr_scheduler_type="constant"),
    "floor": trainer(lr_scheduler_type="cosine_with_min_lr", lr_scheduler_kwargs={"min_lr_rate": 0.1}),
    "wsd": trainer(lr_scheduler_type="warmup_stable_decay", lr_scheduler_kwargs={"num_decay_steps": 9}),
    "processes": trainer(dataset_size=101, processes=3, gradient_accumulation_steps=2),
    "processes-drop-last": trainer(dataset_size=101, processes=3, dataloader_drop_last=True),
    "adamw": trainer(weight_decay=0.3, adam_beta2=0.9),
    "adamw-unclipped": trainer(weight_decay=0.3, max_grad_norm=0, optim="adamw_torch"),
    "sgd": trainer(optim="sgd", optim_args="momentum=0.8, nesterov=True", weight_decay=0.3, max_grad_norm=2.5),
    "rmsprop": trainer(optim="rmsprop", optim_args="alpha=0.9,weight_decay=0.5"),
    "lightning-epochs": lightning(max_epochs=5, accumulate_grad_batches=3),
    "lightning-max-steps": lightning(max_epochs=5, max_steps=30),
    "lightning-share-of-batches": lightning(max_epochs=4, limit_train_batches=0.5),
    "lightning-count-of-batches": lightning(max_epochs=4, limit_train_batches=5, accumulate_grad_batches=2),
    "mmengine-two-clocks": runner(WARMUP, {"type": "MultiStepLR", "milestones": [2, 4]}),
    "mmengine-end-is-the-run": runner(WARMUP, {"type": "CosineAnnealingLR", "begin": 1}),
    "mmengine-converted": runner({"type": "CosineAnnealingLR", "convert_to_iter_based": True}),
    "mmengine-iterations-of-epochs": runner({"type": "PolyLR", "by_epoch": False}),
    "mmengine-iterations": runner(WARMUP, {"type": "PolyLR", "by_epoch": False, "begin": 8}, loop=ITERATIONS),
    "mmengine-accumulation": runner(WARMUP, {"type": "MultiStepLR", "milestones": [2]}, accumulate=3),
    "mmengine-accumulation-over-epochs": runner(WARMUP, {"type": "StepLR", "step_size": 1}, accumulate=5),
    "mmengine-scaled": runner(WARMUP, auto_scale_lr={"enable": True, "base_batch_size": 16}),
}


@pytest.fixture(scope="module")
def answers():
    return ask("torch", "configs", CASES)


def options(name):
    return {key: CASES[name][key] for key in ("dataset_size", "processes")}


@pytest.mark.parametrize("name", CASES)
def test_length_and_rates(name, answers):
    schedule, rates = optlab.schedule(CASES[name]["config"], **options(name)), answers[name]["rates"]
    assert schedule.steps == len(rates)
    assert_allclose(schedule(range(len(rates))), rates, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("name", ["defaults", "adamw", "adamw-unclipped", "sgd", "rmsprop"])
def test_parameters_after_the_trainers_run(name, answers):
    optimizer, expected = optlab.optimizer(CASES[name]["config"], **options(name)), answers[name]["params"]
    params = {key: np.ones_like(value) for key, value in expected.items()}
    state = optimizer.init(params)
    for _ in answers[name]["rates"]:
        optimizer.step(params, {key: 2 * value for key, value in params.items()}, state)
    for key, value in expected.items():
        assert_allclose(params[key], value, rtol=1e-9, err_msg=key)
