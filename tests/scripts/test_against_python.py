"""Scripts that Python really runs, on a stand-in for PyTorch that writes down each update's rate."""

import builtins
import itertools
import textwrap
from types import SimpleNamespace

import pytest
from numpy.testing import assert_allclose

import optlab


class LambdaLR:
    def __init__(self, optimizer, lr_lambda):
        self.group, self.factor, self.count = optimizer.param_groups[0], lr_lambda, -1
        self.base = self.group["lr"]
        self.step()

    def step(self):
        self.count += 1
        self.group["lr"] = self.base * self.factor(self.count)


def applied_rates(text):
    rates = []

    def sgd(params, lr):
        group = {"params": params, "lr": lr}
        return SimpleNamespace(param_groups=[group], step=lambda: rates.append(group["lr"]))

    torch = SimpleNamespace(optim=SimpleNamespace(SGD=sgd, lr_scheduler=SimpleNamespace(LambdaLR=LambdaLR)))
    own = vars(builtins) | {"__import__": lambda name, *rest: torch if name == "torch" else __import__(name, *rest)}
    exec(text, {"__builtins__": own, "__name__": "__main__", "loader": range(12), "params": []})
    return rates


def read_rates(text, folder, count):
    (folder / "train.py").write_text(text)
    schedule = optlab.schedule(folder / "train.py", overrides={"len(loader)": 12} if "loader" in text else {})
    assert schedule.unit == "step"
    return schedule(range(count)), schedule.steps


HEAD = """
import math
import torch
optimizer = torch.optim.SGD(params, lr=0.5)
def put(lr):
    for group in optimizer.param_groups:
        group["lr"] = lr
step = epoch = 0
"""
# Each has places for a statement: before and after an epoch, a batch, and an update.
LOOPS = {
    "range": "for i in range(3, 43, 2):\n {batch}\n {update}\n optimizer.step()\n {updated}\n step += 1\n {batched}",
    "while": "i = 0\nwhile step < 30:\n {batch}\n {update}\n optimizer.step()\n {updated}\n step += 1\n i += 1",
    "break": "i = 0\nwhile True:\n {update}\n step += 1\n optimizer.step()\n {updated}\n if step > 20:\n  break",
    "epochs": """
for epoch in range(1, 6):
 {epoch}
 for i, batch in enumerate(loader):
  {batch}
  {update}
  optimizer.step()
  {updated}
  step += 1
  {batched}
 {ended}""",
    "accumulating": """
for epoch in range(5):
 {epoch}
 for i, batch in enumerate(loader):
  {batch}
  if (i + 1) % 4 == 0:
   {update}
   optimizer.step()
   {updated}
   step += 1
  {batched}
 {ended}""",
    "with-a-remainder": """
for epoch in range(5):
 {epoch}
 for i, batch in enumerate(loader, 1):
  {batch}
  if i % 5 == 0 or i == len(loader):
   {update}
   optimizer.step()
   {updated}
   step += 1
  {batched}
 {ended}""",
    "counting-batches": """
for epoch in range(5):
 {epoch}
 for i, batch in enumerate(loader):
  step += 1
  {batch}
  if step % 3:
   continue
  {update}
  optimizer.step()
  {updated}
 {ended}""",
    "cut-short": """
for epoch in range(4):
 {epoch}
 for i, batch in enumerate(loader):
  if i >= 7:
   break
  {update}
  optimizer.step()
  {updated}
  step += 1
 {ended}""",
    "in-a-function": """
def train(epoch):
 global step, i
 for i, batch in enumerate(loader):
  {update}
  optimizer.step()
  {updated}
  step += 1
  if step >= 40:
   return
for epoch in range(4):
 {epoch}
 train(epoch)
 {ended}""",
}
SCHEDULER = "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 1 / (1 + n))\n"
STATEMENTS = {
    "scheduler": "scheduler.step()",
    "twice": "scheduler.step(); scheduler.step()",
    "sometimes": "step % 2 and scheduler.step()",
    "of-the-step": "put(1 / (2 + step))",
    "of-the-epoch": "put(0.9**epoch)",
    "of-both": "put(1 / (1 + epoch + i / 12))",
    "warmup": "step < 15 and put(step / 15)",
    "shrinking": "optimizer.param_groups[0]['lr'] *= 0.9",
    "drops": "put(optimizer.param_groups[0]['lr'] * (0.1 if epoch in (2, 4) else 1))",
}
PLACES = ("epoch", "batch", "update", "updated", "batched", "ended")
ALWAYS_READ = {
    "scheduler": ("update", "updated", "epoch", "ended"),
    "of-the-step": ("update",),
    "of-the-epoch": ("epoch",),
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("statement", STATEMENTS)
def test_any_statement_anywhere_is_right_or_refused(loop, statement, tmp_path):
    for place in (place for place in PLACES if f"{{{place}}}" in LOOPS[loop]):
        body = LOOPS[loop].format(**dict.fromkeys(PLACES, "pass") | {place: STATEMENTS[statement]})
        text = HEAD + "i = 0\n" + SCHEDULER * ("scheduler" in body) + body
        expected = applied_rates(text)
        try:
            rates, steps = read_rates(text, tmp_path, len(expected))
        except optlab.SpecError:
            assert place not in ALWAYS_READ.get(statement, ()), text
            continue
        assert_allclose(rates, expected, rtol=1e-12, err_msg=text)
        assert steps == len(expected), text


FUNCTIONS = {
    "early-returns": """
        if it < 5:
            return (it + 1) / 6
        if it > 30:
            return 0.1
        ratio = (it - 5) / 25
        assert 0 <= ratio <= 1
        return 0.1 + 0.45 * (1 + math.cos(math.pi * ratio))""",
    "branches-assign": """
        lr = 1.0
        if it >= 10:
            lr /= 10
            if it % 2:
                return lr * 3
        elif it < 3:
            lr = it / 3
        return lr + 1""",
    "milestones": """
        lr = 1.0
        for milestone in [5, 20, 30]:
            lr *= 0.1 if it >= milestone else 1.0
        return lr""",
    "returns-from-a-loop": """
        for end, lr in ((5, 0.3), (20, 0.2)):
            if it < end:
                return lr
        return 0.1""",
    "breaks-and-continues": """
        lr = 0
        for k in [3, 9, 18, 27]:
            if it % k == 0:
                continue
            if it < k:
                break
            lr += k
        return lr""",
    "for-else": """
        for k in [10, 20]:
            if it < k:
                lr = k
                break
        else:
            lr = 1
        return lr""",
    "raises": """
        if it < 0:
            raise ValueError("negative")
        elif it > 1000:
            raise ValueError("too late")
        return 1 / (1 + it)""",
    "match": """
        match it // 10:
            case 0:
                return 1.0
            case 1 | 2:
                return 0.5
            case _:
                return 0.25""",
    "helpers": """
        def mix(a, b, share=0.5, *, power=1):
            return a + (b - a) * share**power
        ends, options = (1.0, 0.1), dict(power=2)
        return mix(*ends, share=min(it / 30, 1), **options)""",
    "counts-milestones": "return 0.5 ** sum(it >= m for m in (4, 8, 16))",
    "by-position": """
        ends, rates = [7, 19], [0.4, 0.3]
        for k in range(len(ends)):
            if it < ends[k]:
                return rates[k]
        return rates[-1] / 2""",
}


@pytest.mark.parametrize(("name", "use"), list(itertools.product(FUNCTIONS, ["by-hand", "LambdaLR"])))
def test_functions_of_the_step(name, use, tmp_path):
    function = "def get_lr(it):\n" + textwrap.indent(textwrap.dedent(FUNCTIONS[name]), "    ")
    loop = {
        "by-hand": "for step in range(40):\n put(get_lr(step))\n optimizer.step()",
        "LambdaLR": "s = torch.optim.lr_scheduler.LambdaLR(optimizer, get_lr)\n"
        "for step in range(40):\n optimizer.step()\n s.step()",
    }
    text = f"{HEAD}{function}\n{loop[use]}"
    assert_allclose(read_rates(text, tmp_path, 40)[0], applied_rates(text), rtol=1e-12)


PROGRAMS = {
    "wrapper-class": """
        class Noam:
            def __init__(self, inner, warmup=8):
                self.inner, self.warmup, self.count = inner, warmup, 0
            @property
            def rate(self):
                return min(self.count**-0.5, self.count * self.warmup**-1.5)
            def step(self):
                self.count += 1
                for group in self.inner.param_groups:
                    group["lr"] = self.rate
                self.inner.step()
        noam = Noam(optimizer)
        for epoch in range(3):
            for batch in loader:
                noam.step()""",
    "subclass": """
        class Warm(torch.optim.lr_scheduler.LambdaLR):
            def __init__(self, optimizer, warmup):
                self.warmup = warmup
                super().__init__(optimizer, self.ramp)
            def ramp(self, step):
                return min(1.0, step / self.warmup)
        scheduler = Warm(optimizer, 6)
        for step in range(10):
            optimizer.step()
            scheduler.step()""",
    "partial": """
        from functools import partial
        def factor(step, *, warmup, floor=0.0):
            return max(floor, min(1.0, step / warmup))
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, partial(factor, warmup=6, floor=0.2))
        for step in range(10):
            optimizer.step()
            scheduler.step()""",
    "state-in-a-dict": """
        state = {"step": 0}
        def train():
            while state["step"] < 9:
                state["step"] += 1
                put(1 / state["step"])
                optimizer.step()
        train()""",
    "closure": """
        def counter():
            count = 0
            def advance():
                nonlocal count
                count += 2
                return count
            return advance
        tick = counter()
        for _ in range(9):
            put(1 / tick())
            optimizer.step()""",
    "list-built-up": """
        milestones = []
        for share in (0.25, 0.5):
            milestones.append(int(20 * share))
        milestones += [15]
        for step in range(20):
            put(0.5 ** len([m for m in milestones]) * 0.1 ** sum(step >= m for m in milestones))
            optimizer.step()""",
    "set-once": """
        put(0.125)
        for step in range(5):
            optimizer.step()""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, tmp_path):
    text = HEAD + textwrap.dedent(PROGRAMS[name])
    expected = applied_rates(text)
    rates, steps = read_rates(text, tmp_path, len(expected))
    assert_allclose(rates, expected, rtol=1e-12)
    assert steps == len(expected)
