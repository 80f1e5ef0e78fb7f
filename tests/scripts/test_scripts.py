# ruff: noqa: E501 - a row of a table is one line
import codecs
import textwrap
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab

EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"
TORCH = "import torch\nfrom torch.optim.lr_scheduler import *\n"
SGD = TORCH + "optimizer = torch.optim.SGD(model.parameters(), lr=1.0)\n"
HALVING = SGD + "scheduler = StepLR(optimizer, 2, 0.5)\n"
EPOCHS = "for epoch in range(6):\n for batch in loader:\n  optimizer.step()\n scheduler.step()\n"
BATCHES = "for epoch in range(3):\n for batch in loader:\n  optimizer.step()\n  scheduler.step()\n"
HALVES = [1, 1, 0.5, 0.5, 0.25]


@pytest.fixture
def script(tmp_path):
    def write(*parts, name="train.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join(map(textwrap.dedent, parts)))
        return str(tmp_path / name)

    return write


def row(name, *parts, rates=HALVES, unit="step", steps=..., note="", given_steps=None, **options):
    options |= {"steps": given_steps}
    return pytest.param(parts, options, rates, unit, steps, note, id=name)


CURVES = [
    row("per-epoch", HALVING, EPOCHS, unit="epoch", steps=6, note="once per epoch"),
    row("per-epoch-in-updates", HALVING, EPOCHS, steps_per_epoch=2, rates=[1, 1, 1, 1, 0.5], steps=12),
    row("per-update", HALVING, BATCHES, steps_per_epoch=10, steps=30),
    row("groups-out-of-sight", TORCH, "optimizer = torch.optim.SGD(utils.layer_decay(model), lr=1)\nStepLR(optimizer, 2, 0.5)", note="groups in utils.layer_decay"),
    row("groups-of-unknown-number", TORCH, "optimizer = torch.optim.SGD([dict(params=p, momentum=0.9) for p in ps], lr=1)\nStepLR(optimizer, 2, 0.5)", note="any parameter groups"),
    row("globals-may-be-replaced", "globals().update(load())", HALVING, note="globals().update"),
    row("set-that-changes-nothing", "seed = 1", HALVING, overrides={"seed": 2}, note="setting seed changes nothing"),
    row("inject_hyperparams", "import optax\ntx = optax.inject_hyperparams(optax.sgd)(optax.exponential_decay(1, 2, 0.5, staircase=True))"),
    row("accelerate-ends-at-a-count", HALVING, """
        accelerator, done = Accelerator(), 0
        for batch in loader:
            optimizer.step()
            scheduler.step()
            if accelerator.sync_gradients:
                done += 1
            if done >= 7:
                break""", steps=7),
    row("accelerate-accumulates-and-syncs-at-the-last-batch", SGD, """
        from diffusers.optimization import get_scheduler
        accelerator, done = Accelerator(gradient_accumulation_steps=4), 0
        total = 2 * math.ceil(len(loader) / 4)
        scheduler = get_scheduler("linear", optimizer=optimizer, num_warmup_steps=0, num_training_steps=total)
        optimizer, loader, scheduler = accelerator.prepare(optimizer, loader, scheduler)
        for epoch in range(2):
            for batch in loader:
                with accelerator.accumulate(model):
                    optimizer.step()
                    scheduler.step()
                if accelerator.sync_gradients:
                    done += 1
                if done >= 5:
                    break""", overrides={"len(loader)": 10}, rates=[1, 5 / 6, 4 / 6, 3 / 6, 2 / 6], steps=5),
    row("set-an-array", "drops, seed = [1], 1", SGD, "MultiStepLR(optimizer, drops, 0.5)", overrides={"drops": np.array([2, 4]), "seed": 2}),
    row("no-loop", HALVING, note="no loop steps"),
    row("epoch-out-of-sight", HALVING, "for epoch in range(9):\n fit(model, optimizer)\n scheduler.step()", unit="epoch", steps=9, note="out of sight"),
    row("epoch-by-name", HALVING, "for epoch in range(9):\n ...\n scheduler.step()", unit="epoch", steps=9),
    row("epoch-by-its-call", HALVING, "for e in range(9):\n train(model, loader, optimizer)\n scheduler.step()", unit="epoch", steps=9),
    row("step-by-name", HALVING, "for step in range(9):\n train_step(optimizer)\n scheduler.step()", steps=9),
    row("full-batch-epochs-are-updates", HALVING, "for epoch in range(9):\n optimizer.step()\n scheduler.step()", steps=9),
    row("stepped-first", HALVING, "for i in range(9):\n scheduler.step()\n optimizer.step()", rates=HALVES[1:]),
    row("told-the-epoch", HALVING, "for epoch in range(9):\n scheduler.step(epoch)\n train(optimizer)", unit="epoch"),
    row("stepped-overrules", HALVING, "for batch in loader:\n optimizer.step()", stepped="update"),
    row("two-at-once", HALVING, "other = ExponentialLR(optimizer, 0.1)", BATCHES + "  other.step()", rates=[1, 0.1, 0.005]),
    row("sequential", SGD, "parts = [ConstantLR(optimizer, 0.1, 2), StepLR(optimizer, 1, 0.5)]\nscheduler = SequentialLR(optimizer, parts, [2])", BATCHES, rates=[0.1, 0.1, 1, 0.5]),
    row("scaler-or-not", HALVING, """
        for batch in loader:
            if torch.cuda.is_available():
                scaler.step(optimizer)
            else:
                optimizer.step()
            if scheduler is not None:
                scheduler.step()"""),
    row("aliases", """
        import torch.optim as o
        from torch.optim import lr_scheduler as L, SGD as Descent
        make = L.StepLR
        optimizer = Descent(model.parameters(), 1)
        scheduler = make(optimizer, **dict(step_size=2, gamma=0.5))""", BATCHES),
    row("by-getattr", SGD, "scheduler = getattr(torch.optim.lr_scheduler, 'StepLR')(optimizer, 2, 0.5)", BATCHES),
    row("argparse", TORCH, """
        import argparse
        def parse():
            p = argparse.ArgumentParser()
            group = p.add_argument_group("rate")
            group.add_argument("-l", "--learning-rate", dest="rate", type=float, default="1")
            p.add_argument("--step-size", default=7)
            p.add_argument("--cosine", action="store_true")
            p.add_argument("--data", required=True)
            p.set_defaults(step_size=2)
            return p.parse_known_args()[0]
        def main(opt):
            if not opt.data:
                raise ValueError("no data")
            optimizer = torch.optim.SGD(model.parameters(), opt.rate)
            scheduler = CosineAnnealingLR(optimizer, 9) if opt.cosine else StepLR(optimizer, opt.step_size, 0.5)
            for step in range(9):
                optimizer.step()
                scheduler.step()
        if __name__ == "__main__":
            main(parse())""", steps=9),
    row("dataclass", SGD, """
        from dataclasses import dataclass, field
        @dataclass
        class Base:
            gamma: float = 0.1
            milestones: list = field(default_factory=lambda: [1, 2])
        @dataclass
        class Config(Base):
            scale: int = field(default=2)
            def __post_init__(self):
                self.milestones = [m * self.scale for m in self.milestones]
        cfg = Config(gamma=0.5)
        scheduler = MultiStepLR(optimizer, cfg.milestones, cfg.gamma)""", BATCHES),
    row("click", SGD, """
        import click
        @click.command()
        @click.option("--step-size", default=2)
        def main(step_size):
            StepLR(optimizer, step_size, 0.5)
        main()"""),
    row("absl", SGD, """
        from absl import app, flags
        FLAGS = flags.FLAGS
        flags.DEFINE_integer("every", 2, "")
        def main(argv):
            StepLR(optimizer, FLAGS.every, 0.5)
        app.run(main)"""),
    row("hydra-style", SGD, "@hydra.main()\ndef main(cfg):\n StepLR(optimizer, cfg.optim.every, 0.5)\nmain()", overrides={"cfg.optim.every": 2}),
    row("main-is-never-called", SGD, "def main():\n StepLR(optimizer, 2, 0.5)"),
    row("environment", SGD, "import os\nStepLR(optimizer, int(os.getenv('EVERY', '2')), 0.5)", note="EVERY is taken as unset"),
    row("set-a-default", SGD, "every = 9\ndouble = 2 * every\nStepLR(optimizer, double, 0.5)", overrides={"every": 1}),
    row("set-reaches-once", SGD, "gamma = 9\nStepLR(optimizer, 2, gamma=gamma / 2)", overrides={"gamma": 1}),
    row("set-a-key", SGD, "cfg = {'s': {'every': 9}}\nStepLR(optimizer, cfg['s']['every'], 0.5)", overrides={"cfg.s.every": 2}),
    row("set-a-keyword", SGD, "StepLR(optimizer, 2)", overrides={"gamma": 0.5}),
    row("set-a-call", SGD, "StepLR(optimizer, 2 * count(), 0.5)", overrides={"count()": 1}),
    row("lr-is-scaled", TORCH, "lr = 7\nStepLR(torch.optim.SGD(p, lr * 4), 2, 0.5)", lr=0.25),
    row("lr-is-replaced", TORCH, "StepLR(torch.optim.SGD(p, 7), 2, 0.5)", lr=1),
    row("length-of-the-loader", SGD, "scheduler = StepLR(optimizer, len(loader), 0.5)", BATCHES, steps_per_epoch=2, steps=6),
    row("length-from-the-data", SGD, "loader = torch.utils.data.DataLoader(data, batch_size=32)\nscheduler = StepLR(optimizer, len(loader), 0.5)", BATCHES, dataset_size=33, steps=6),
    row("exec", HALVING, "exec(open('settings.py').read())", note="exec"),
    row("checkpoint", HALVING, """
        start = 0
        if os.path.exists("last.pt"):
            saved = torch.load("last.pt")
            scheduler.load_state_dict(saved["scheduler"])
            start = saved["epoch"]""", EPOCHS.replace("range(6)", "range(start, 6)"), unit="epoch", steps=6, note="checkpoint"),
    row("function-alone", "base = 1.0\ndef get_lr(it):\n return base / 2 ** (it // 2)", note="on its own"),
    row("adjusts-alone", """
        def adjust_learning_rate(optimizer, epoch, args):
            for group in optimizer.param_groups:
                group["lr"] = args.lr * 0.5 ** (epoch // 2)""", lr=1, unit="epoch"),
    row("unseen-optimizer", """
        optimizer = model.configure_optimizers()
        for it in range(8):
            optimizer.param_groups[0]["lr"] = 0.5 ** (it // 2)
            optimizer.step()""", steps=8),
    row("own-scheduler-class", SGD, """
        class Halving(torch.optim.lr_scheduler._LRScheduler):
            def __init__(self, optimizer, every, last_epoch=-1):
                self.every = every
                super(Halving, self).__init__(optimizer, last_epoch)
            def get_lr(self):
                return [lr * 0.5 ** (self.last_epoch // self.every) for lr in self.base_lrs]
        scheduler = Halving(optimizer, 2)""", EPOCHS, unit="epoch"),
    row("accelerate-steps-per-process", HALVING, "optimizer, loader, scheduler = Accelerator().prepare(optimizer, loader, scheduler)", BATCHES, processes=2, rates=[1, 0.5, 0.25]),
    row("lightning", TORCH, """
        import lightning as L
        class Model(L.LightningModule):
            def __init__(self, lr=1.0):
                super().__init__()
                self.save_hyperparameters()
            def configure_optimizers(self):
                optimizer = torch.optim.SGD(self.parameters(), self.hparams.lr)
                return [optimizer], [StepLR(optimizer, 2, 0.5)]
        L.Trainer(max_epochs=7).fit(Model())""", unit="epoch", steps=7),
    row("lightning-by-step", TORCH, """
        import lightning as L
        class Model(L.LightningModule):
            def configure_optimizers(self):
                optimizer = torch.optim.SGD(self.parameters(), 1)
                scheduler = {"scheduler": StepLR(optimizer, 2, 0.5), "interval": "step"}
                return {"optimizer": optimizer, "lr_scheduler": scheduler}"""),
    row("training-arguments", """
        from transformers import Trainer, TrainingArguments
        args = TrainingArguments(out_dir, learning_rate=1.0, warmup_steps=2, max_steps=99, run_name=f"{name}")
        args.max_steps = 6
        Trainer(model, args=args).train()""", rates=[0, 0.5, 1, 0.75], steps=6),
    row("keras-schedule", """
        from tensorflow import keras
        rate = keras.optimizers.schedules.ExponentialDecay(1.0, 2, 0.5, staircase=True)
        model.compile(optimizer=keras.optimizers.Adam(rate))
        model.fit(x, y, epochs=3, steps_per_epoch=5)""", steps=15),
    row("keras-callback", """
        import keras
        def halve(epoch, lr):
            return lr / 2 if epoch and epoch % 2 == 0 else lr
        model.compile(optimizer=keras.optimizers.SGD(1.0))
        model.fit(x, y, epochs=8, callbacks=[keras.callbacks.LearningRateScheduler(halve)])""", unit="epoch", steps=8),
    row("keras-subclass", """
        import tensorflow as tf
        class Root(tf.keras.optimizers.schedules.LearningRateSchedule):
            def __call__(self, step):
                return tf.math.rsqrt(tf.cast(step, tf.float32) + 1) ** 2
        optimizer = tf.keras.optimizers.Adam(Root())""", rates=[1, 1 / 2, 1 / 3]),
    row("keras-by-name", "import keras\nmodel.compile('sgd')\nkeras.callbacks.LearningRateScheduler(lambda epoch, lr: lr / 2)", lr=2, rates=[1, 0.5, 0.25], unit="epoch"),
    row("world-size", TORCH, "import torch.distributed as dist\nStepLR(torch.optim.SGD(p, dist.get_world_size() / 8), 2, 0.5)", processes=8),
    row("lambdas-bind-late", SGD, "LambdaLR(optimizer, [lambda n: k ** (n // 2) for k in (0.1, 0.5)][0])"),
    row("nothing-to-catch-up", HALVING, "for _ in range(0):\n scheduler.step()", BATCHES),
    row("objects-made-in-the-loop", HALVING, BATCHES + "  meter = Meter()\n  meter.count = 1\n  batch.x.y = 2"),
    row("length-worked-out-twice", SGD, """
        from transformers import get_scheduler
        accumulation, epochs, limit, done = 1, 2, None, 0
        per_epoch = math.ceil(len(loader) / accumulation)
        if limit is None:
            limit = epochs * per_epoch
        scheduler = get_scheduler(name="linear", optimizer=optimizer, num_warmup_steps=0, num_training_steps=limit)
        optimizer, loader, scheduler = Accelerator().prepare(optimizer, loader, scheduler)
        for epoch in range(math.ceil(limit / per_epoch)):
            for i, batch in enumerate(loader):
                if i % accumulation == 0 or i == len(loader) - 1:
                    optimizer.step()
                    scheduler.step()
                    done += 1
                if done >= limit:
                    break""", steps_per_epoch=2, rates=[1, 0.75, 0.5, 0.25], steps=4),
    row("length-from-the-run", SGD, "scheduler = StepLR(optimizer, len(loader), 0.5)", BATCHES, steps=6, given_steps=6),
    row("timm", SGD, """
        from timm.scheduler import StepLRScheduler
        scheduler = StepLRScheduler(optimizer, decay_t=2, decay_rate=0.5)""", EPOCHS.replace("scheduler.step()", "scheduler.step(epoch + 1)"), unit="epoch", steps=6),
    row("given-to-a-trainer", HALVING, "from transformers import Trainer, TrainingArguments\nTrainer(model, TrainingArguments('out'), optimizers=(optimizer, scheduler))"),
    row("optax", """
        import optax
        rate = optax.exponential_decay(1.0, 2, 0.5, staircase=True)
        tx = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate))
        for step in range(9):
            updates, state = tx.update(grads, state, params)
            params = optax.apply_updates(params, updates)""", steps=9),
    row("paddle", """
        import paddle
        scheduler = paddle.optimizer.lr.StepDecay(1.0, 2, 0.5)
        optimizer = paddle.optimizer.SGD(scheduler, parameters=model.parameters())""", EPOCHS, unit="epoch", steps=6),
    row("what-does-not-matter", HALVING, "big = [0] * 10**9, 9**9**9, 1 / 0, f'{x}', {k: 1 for k in y}\ndef f(): return f()\nf()", BATCHES),
]  # fmt: skip


@pytest.mark.parametrize(("parts", "options", "rates", "unit", "steps", "note"), CURVES)
def test_curve(script, parts, options, rates, unit, steps, note):
    schedule = optlab.schedule(script(*parts), **options)
    assert_allclose(schedule(range(len(rates))), rates, rtol=1e-12)
    assert schedule.unit == unit
    assert steps is ... or schedule.steps == steps
    assert note in " ".join(schedule.notes)


def refusal(name, message, *parts):
    return pytest.param(parts, message, id=name)


REFUSALS = [
    refusal("every-gap", r"(?s)args\.every.*args\.gamma", SGD, "StepLR(optimizer, args.every, args.gamma)"),
    refusal("every-gap-by-hand", r"(?s)warmup.*peak", "def get_lr(it):\n if it < warmup:\n  return 0\n return peak"),
    refusal("required-option", r"--set (args\.)?every=", SGD, "p = argparse.ArgumentParser()\np.add_argument('--every', required=True)\nStepLR(optimizer, p.parse_args().every)"),
    refusal("loader", r"len\(loader\).*--steps-per-epoch", SGD, "scheduler = StepLR(optimizer, len(loader))", BATCHES),
    refusal("unknown-choice", r"args\.cosine", SGD, "scheduler = CosineAnnealingLR(optimizer, 5) if args.cosine else StepLR(optimizer, 2)", BATCHES),
    refusal("maybe-none", r"args\.decay", SGD, "scheduler = None\nif args.decay:\n scheduler = StepLR(optimizer, 2)", BATCHES),
    refusal("maybe-a-keyword", "floor", SGD, "more = {}\nif floor:\n more['eta_min'] = 0.1\nCosineAnnealingLR(optimizer, 5, **more)"),
    refusal("hidden-keywords", "which arguments", SGD, "CosineAnnealingLR(optimizer, 5, **load_more())"),
    refusal("never-stepped", "never called", HALVING, "for batch in loader:\n optimizer.step()"),
    refusal("stepped-sometimes", "only when `epoch > 3`", HALVING, "for epoch in range(9):\n train(optimizer)\n if epoch > 3:\n  scheduler.step()"),
    refusal("stepped-out-of-sight", "run gets the scheduler", HALVING, "run(model, scheduler)"),
    refusal("told-otherwise", "does not follow the count", HALVING, "for epoch in range(9):\n train(optimizer)\n scheduler.step(epoch)"),
    refusal("and-by-hand", "both a scheduler and", HALVING, BATCHES + "  if epoch == 0:\n   optimizer.param_groups[0]['lr'] = 0.1"),
    refusal("moved-on", "last_epoch", HALVING, "scheduler.last_epoch = 5", BATCHES),
    refusal("made-each-epoch", "anew", SGD, "for epoch in range(3):\n scheduler = StepLR(optimizer, 2)\n for batch in loader:\n  optimizer.step()\n  scheduler.step()"),
    refusal("late-binding", "changes after", SGD, "k = 2\nscheduler = LambdaLR(optimizer, lambda n: n / k)\nk = 4", BATCHES),
    refusal("keeps-state", "keeps state", SGD, "k = 1\ndef factor(n):\n global k\n k *= 2\n return k\nLambdaLR(optimizer, factor)"),
    refusal("recursive-get_lr", "last rate", SGD, "class S(LRScheduler):\n def get_lr(self):\n  return [g['lr'] / 2 for g in self.optimizer.param_groups]\nS(optimizer)"),
    refusal("foreign-scheduler", "GradualWarmup", SGD, "from warm import GradualWarmup\nscheduler = GradualWarmup(optimizer, 5)", BATCHES),
    refusal("foreign-adjuster", "adjust_lr", SGD, "from utils import adjust_lr\nfor i in range(9):\n adjust_lr(optimizer, i)\n optimizer.step()"),
    refusal("foreign-epoch", "one_epoch", SGD, "from engine import one_epoch\nfor epoch in range(9):\n one_epoch(optimizer, epoch)"),
    refusal("foreign-formula", "curve", SGD, "for i in range(9):\n optimizer.param_groups[0]['lr'] = curve(i)\n optimizer.step()"),
    refusal("follows-the-loss", "validate", SGD, "for i in range(9):\n optimizer.step()\n if validate() > 1:\n  optimizer.param_groups[0]['lr'] /= 4"),
    refusal("in-place", "in place", SGD, "for i in range(9):\n optimizer.param_groups[0]['lr'].fill_(i)\n optimizer.step()"),
    refusal("two-phases", "several places", SGD, "for epoch in range(3):\n train(optimizer)\nfor epoch in range(3):\n optimizer.param_groups[0]['lr'] = epoch\n train(optimizer)"),
    refusal("world-size", "--processes", "import torch\ntorch.optim.SGD(p, torch.distributed.get_world_size())"),
    refusal("text-for-a-rate", "must be a number", SGD, "for i in range(9):\n optimizer.param_groups[0]['lr'] = '1e-3'\n optimizer.step()"),
    refusal("lost-method", "decay sets the rate", SGD, "class A:\n def decay(self):\n  optimizer.param_groups[0]['lr'] = 0\nfor epoch in range(9):\n registry['A'].decay()"),
    refusal("a-hook", "hook sets the rate", SGD, "def hook(i):\n optimizer.param_groups[0]['lr'] = i\nengine.on_start(hook)"),
    refusal("keras-plateau", "ReduceLROnPlateau", "import keras\nkeras.optimizers.Adam()\nmodel.fit(callbacks=[keras.callbacks.ReduceLROnPlateau()])"),
    refusal("keras-assign", "assign", "import keras\nopt = keras.optimizers.Adam()\nopt.learning_rate.assign(0.1)"),
    refusal("list-from-a-loop", "list is changed", SGD, "ms = []\nfor k in range(n):\n ms.append(5)\nMultiStepLR(optimizer, ms)"),
    refusal("not-optlabs-cosine", "found no", "rate = cosine(0.1, 100)"),
    refusal("rates-only-in-unseen-groups", "no lr, and its groups", TORCH, "StepLR(torch.optim.Adam(utils.make_groups(model, lr=0.5)), 2)"),
    refusal("rates-in-a-comprehension", "rates of their own", TORCH, "StepLR(torch.optim.SGD([{'params': p, 'lr': 0.5**i} for i, p in enumerate(layers)], lr=1), 2)"),
    refusal("unpacked-into-a-group", "extra", TORCH, "StepLR(torch.optim.SGD([{'params': p, **extra}], lr=1), 2)"),
    refusal("schedulers-dict", "changes the scheduler", HALVING, "scheduler.__dict__.update(gamma=0.1)"),
    refusal("models-optimizer", "set directly", "import keras\nmodel.compile(optimizer=keras.optimizers.Adam(0.1))\nmodel.optimizer.learning_rate = 0.5"),
    refusal("one-variable-two-schedulers", r"(?s)py:StepLR.*py:ExponentialLR", SGD, "s = StepLR(optimizer, 2)\ns = ExponentialLR(optimizer, 0.9)"),
    refusal("empty", "found no", ""),
    refusal("syntax", r"train\.py:2: this is not valid Python", "x = 1\ndef ("),
    refusal("too-much-work", "operations at most", "def f0(): pass", *(f"def f{i + 1}():\n" + f" f{i}()\n" * 9 for i in range(9)), "f9()"),
    refusal("too-deep", "nested too deeply|not valid Python", "x = " + "1 + " * 50_000 + "1"),
]  # fmt: skip


@pytest.mark.parametrize(("parts", "message"), REFUSALS)
def test_refusal(script, parts, message, monkeypatch):
    monkeypatch.setattr("optlab.specs.scripts.machine.MAX_WORK", 20_000)
    with pytest.raises(optlab.SpecError, match=message):
        optlab.schedule(script(*parts))


@pytest.mark.parametrize(
    "overrides", [{"every": 3}, {"every": 2}, {"slow": True}, {"gamma": 0.2}, {"epochs": 4}], ids=str
)
def test_a_set_that_bears_on_the_rate_gets_no_note(script, overrides):
    path = script(
        SGD,
        "every, slow, epochs, gamma = 2, False, 3, 0\nscheduler = StepLR(optimizer, 9 if slow else every)",
        EPOCHS.replace("6", "epochs"),
    )
    assert not [
        note
        for note in optlab.schedule(path, overrides=overrides).notes
        if "changes nothing" in note or "groups" in note
    ]


def test_several_candidates_are_listed_and_one_is_picked(script):
    path = script(HALVING, "critic = torch.optim.Adam(d.parameters(), lr=0.3)\ndef other(n):\n return n")
    with pytest.raises(optlab.SpecError, match=r"(?s)2 candidates.*train\.py:scheduler.*train\.py:critic"):
        optlab.schedule(path)
    assert [optlab.schedule(f"{path}:{name}")(2) for name in ("scheduler", "critic", "other")] == [0.5, 0.3, 2]
    with pytest.raises(optlab.SpecError, match="Did you mean critic"):
        optlab.schedule(f"{path}:critik")


def test_modules_beside_the_script_are_read(script):
    script("EVERY = 2", name="settings.py")
    script("from .rates import adjust", name="util/__init__.py")
    script(
        "from settings import *\ndef adjust(o, n):\n o.param_groups[0]['lr'] = 0.5 ** (n // EVERY)",
        name="util/rates.py",
    )
    path = script(SGD, "import util\nfor n in range(9):\n util.adjust(optimizer, n)\n optimizer.step()")
    assert optlab.schedule(path)(range(5)).tolist() == HALVES


def test_nothing_is_executed(script, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    script(touch, "value = 1", name="helper.py")
    path = script(HALVING, touch, f"exec({touch!r})", f"eval({touch!r})", "import helper\nhelper.value")
    assert optlab.schedule(path)(2) == 0.5
    assert not (tmp_path / "ran").exists()


def test_each_group_has_its_curve(script):
    path = script(TORCH, """
        optimizer = torch.optim.SGD([{"params": a, "scale": 1}, {"params": b, "scale": 0.1}])
        for n in range(9):
            for group in optimizer.param_groups:
                group["lr"] = n * group["scale"]
            optimizer.step()""")  # fmt: skip
    assert [group(5) for group in optlab.schedule(path).groups] == [5, 0.5]


def test_the_example(cli_json):
    table = cli_json("schedule", "table", EXAMPLE, "--at", "0,199,2600", "--set", "args.lr=0.002")
    assert_allclose(table["schedules"][0]["lr"], [1e-5, 2e-3, 1.1e-3])


def test_the_optimizer_is_read_too():
    optimizer = optlab.optimizer(EXAMPLE, overrides={"weight_decay": 0.2})
    assert (optimizer.settings["betas"], optimizer.settings["weight_decay"]) == ((0.9, 0.95), 0.2)
    assert optimizer.settings["clip_grad_norm_"] == 1
    assert optimizer.schedule(199) == pytest.approx(6e-4)


def test_a_sweep_binds_the_scripts_names():
    table = optlab.sweep(EXAMPLE, "quadratic", grid={"lr": [0.01, 0.1], "warmup": [2, 5]}, steps=8)
    alone = optlab.run(optlab.optimizer(EXAMPLE, lr=0.1, overrides={"warmup": 2}), "quadratic", steps=8)
    assert table["final_loss"][2].as_py() == pytest.approx(alone.final_loss, rel=1e-12)


@pytest.mark.parametrize(
    "save",
    [lambda b: codecs.BOM_UTF8 + b, lambda b: b.replace(b"\n", b"\r\n"), lambda b: b"# coding: latin-1\n# \xe9\n" + b],
    ids=["bom", "crlf", "declared-encoding"],
)
def test_a_script_as_people_save_it(tmp_path, save):
    (tmp_path / "train.py").write_bytes(save(EXAMPLE.read_bytes()))
    assert optlab.schedule(tmp_path / "train.py") == optlab.schedule(EXAMPLE)
