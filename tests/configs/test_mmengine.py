"""MMEngine's Python configs. Rates are worked by hand; tests/frameworks compares whole runs with its Runner."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from configs.tables import assert_refused, rows

BASE = """
max_epochs = 4
optimizer = dict(type='SGD', lr=1.0)
optim_wrapper = dict(optimizer=optimizer)
param_scheduler = [dict(type='MultiStepLR', milestones=[max_epochs // 2], gamma=0.5)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs)
train_dataloader = {'batch_size': 5, 'dataset': dict(type='Coco', root=os.environ['DATA'])}
"""
CHILD = "_base_ = ['base.py']\n"
WARMUP = "dict(type='LinearLR', start_factor=0.1, by_epoch=False, end=10)"


@pytest.fixture
def config(tmp_path):
    def write(text, name="config.py"):
        (tmp_path / "base.py").write_text(BASE)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@rows(
    ("text", "options", "length", "rates"),
    {
        "by-epoch": (BASE, {}, (4, "epoch"), {1: 1, 2: 0.5}),
        "from-data": (CHILD, {"dataset_size": 91, "processes": 2}, (40, "step"), {19: 1, 20: 0.5}),
        "repeated-data": (
            CHILD + "train_dataloader = dict(dataset=dict(type='RepeatDataset', times=3, dataset={}))",
            {"dataset_size": 10},
            (24, "step"),
            {12: 0.5},
        ),
        "blocks-merge": (CHILD + "optim_wrapper = dict(optimizer=dict(lr=4))", {}, (4, "epoch"), {2: 2}),
        "lists-do-not": (
            CHILD + "param_scheduler = [dict(type='ExponentialLR', gamma=0.1)]",
            {},
            (4, "epoch"),
            {2: 0.01},
        ),
        "delete": (
            CHILD + f"param_scheduler = {WARMUP}\ntrain_cfg = dict(_delete_=True, by_epoch=False, max_iters=30)",
            {},
            (30, "step"),
            {4: 0.5},
        ),
        "base-variable": (CHILD + "train_cfg = dict(max_epochs={{_base_.max_epochs}} * 2)", {}, (8, "epoch"), {7: 0.5}),
        "base-changed-in-place": (
            CHILD + "_base_.param_scheduler[0].gamma = 0.1\n_base_.optim_wrapper.optimizer['lr'] *= 2",
            {},
            (4, "epoch"),
            {2: 0.2},
        ),
        "read-base": (
            "from torch.optim import AdamW\nwith read_base():\n    from .base import *\n"
            "optim_wrapper.update(optimizer=dict(type=AdamW))",
            {},
            (4, "epoch"),
            {2: 0.5},
        ),
        "changed-through-another-name": (BASE + "optimizer['lr'] = 3", {}, (4, "epoch"), {0: 3}),
        "known-branch": (BASE + "if max_epochs > 3:\n    optimizer.update(lr=2)", {}, (4, "epoch"), {0: 2}),
        "unrelated-code": (BASE + "for step in pipeline():\n    step['size'] = 1", {}, (4, "epoch"), {0: 1}),
        "set-a-variable": (BASE, {"overrides": {"max_epochs": 10}}, (10, "epoch"), {4: 1, 5: 0.5}),
        "set-a-member": (CHILD, {"overrides": {"param_scheduler.0.gamma": 0.1}}, (4, "epoch"), {2: 0.1}),
        "two-clocks": (
            BASE + f"param_scheduler = [{WARMUP}] + param_scheduler",
            {"steps_per_epoch": 10},
            (40, "step"),
            {4: 0.5, 19: 1, 20: 0.5},
        ),
        "accumulation-takes-the-last-rate": (
            CHILD + f"param_scheduler = [{WARMUP}]\noptim_wrapper = dict(accumulative_counts=3)",
            {"dataset_size": 50},
            (14, "step"),
            {0: 0.3, 1: 0.6},
        ),
        "scaled": (
            BASE + "auto_scale_lr = dict(enable=True, base_batch_size=80)",
            {"processes": 4},
            (4, "epoch"),
            {0: 0.25},
        ),
        "optimizer-that-optlab-lacks": (
            CHILD + "optim_wrapper = dict(optimizer=dict(type='Sophia'), paramwise_cfg=dict(a=1))",
            {},
            (4, "epoch"),
            {2: 0.5},
        ),
        "bases-waived": ("_base_ = 'absent.py'\n" + BASE, {"overrides": {"_base_": None}}, (4, "epoch"), {2: 0.5}),
    },
)
def test_schedule(config, text, options, length, rates):
    schedule = optlab.schedule(config(text), **options)
    assert (schedule.steps, schedule.unit) == length
    assert_allclose(schedule(list(rates)), list(rates.values()), rtol=1e-12)


@rows(
    ("text", "words"),
    {
        "missing-bases": ("_base_ = ['a.py', 'mmdet::b.py']", ["config.py:1", "a.py", "mmdet::b.py"]),
        "names-itself": ("_base_ = 'config.py'", ["name itself"]),
        "place": (CHILD + "param_scheduler = [\n  dict(type='StepLR', step_size=-1)]", ["config.py:3", "step_size"]),
        "loop-changes-it": (
            BASE + "for each in param_scheduler:\n    each['gamma'] = 0",
            ["config.py:8", "does not run"],
        ),
        "function-changes-an-alias": (BASE + "tune(optimizer)", ["config.py:8"]),
        "function-whose-result-is-kept": (BASE + "x = tune(optimizer)", ["config.py:8"]),
        "computed-rate": (CHILD + "optim_wrapper = dict(optimizer=dict(lr=find_rate()))", ["find_rate()"]),
        "two-clocks": (BASE + f"param_scheduler.append({WARMUP})", ["--steps-per-epoch"]),
        "epochs-that-never-come": (
            CHILD + "train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=9)",
            ["by_epoch=False"],
        ),
        "scaling": (BASE + "auto_scale_lr = dict(enable=True, base_batch_size=80)", ["--processes"]),
        "own-hook": (
            BASE + "default_hooks = dict(param_scheduler=dict(type='YOLOv5ParamSchedulerHook'))",
            ["default_hooks"],
        ),
        "older-form": ("lr_config = dict(policy='step')", ["lr_config"]),
        "holds-itself": (BASE + "optimizer['again'] = optimizer", ["deep"]),
        "doubling": (BASE + "a = {}\n" + "b = {}\nb['x'] = b['y'] = a\na = b\n" * 40, ["values"]),
        "syntax": (BASE + "x = (", ["config.py:8", "not valid Python"]),
    },
)
def test_refusal(config, text, words):
    assert_refused(config(text), words)


def test_nothing_is_executed(config, tmp_path):
    assert optlab.schedule(config(BASE + f"open({str(tmp_path / 'ran')!r}, 'w')"))(0) == 1
    assert not (tmp_path / "ran").exists()


def test_yaml_takes_bases_too(config):
    assert optlab.schedule(config("_base_: base.py\noptim_wrapper: {optimizer: {lr: 2e-1}}", "a.yaml"))(2) == 0.1


def test_optimizer_is_clipped(config):
    file = config(CHILD + "optim_wrapper = dict(clip_grad=dict(max_norm=1, norm_type=2))")
    optimizer, params = optlab.optimizer(file, steps_per_epoch=5), [np.ones(2)]
    optimizer.step(params, [np.array([3.0, 4.0])], optimizer.init(params))
    assert_allclose(params[0], [0.4, 0.2], atol=1e-6)
