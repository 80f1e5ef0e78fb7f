"""Steps and kinds are worked out by hand from each schedule's definition."""

# ruff: noqa: E501 - a row to a line
import numpy as np
import pytest

import optlab

WARM = "torch.LinearLR(optimizer, 0.1, total_iters=10)"
COS = "(1 + math.cos(math.pi * {})) / 2"


def sequential(*members, at):
    return f"torch.SequentialLR(optimizer, [{', '.join(members)}], {at})"


def rows(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


# fmt: off
FAULTY = {
    "linear-stepped-four-times": ("transformers.get_linear_schedule_with_warmup(optimizer, 20, 200)", 800, "ends-early", 200),
    "keras-cosine-holds-at-zero": ("keras.CosineDecay(0.1, 300)", 1000, "ends-early", 300),
    "optax-cosine": ("optax.warmup_cosine_decay_schedule(0, 1e-3, 10, 900)", 1000, "ends-early", 900),
    "garden-cosine": ("garden.cosine(0.1, 90)", 5000, "ends-early", 90),
    "timm-in-epochs": ("timm.CosineLRScheduler(optimizer, 100, lr_min=1e-5)", 9000, "ends-early", 100),
    "deepspeed-lags-by-one": ("deepspeed.WarmupDecayLR(optimizer, 300, 0, 1e-3, 30)", 900, "ends-early", 301),
    "paddle-polynomial": ("paddle.PolynomialDecay(0.1, 200, end_lr=0)", 800, "ends-early", 200),
    "torch-polynomial": ("torch.PolynomialLR(optimizer, 50)", 400, "ends-early", 50),
    "default-floor-is-negligible": ("keras.PolynomialDecay(0.1, 200)", 800, "ends-early", 200),
    "formula-stops-at-zero": ("lambda n: 0.1 * max(0, 1 - n / 200)", 800, "ends-early", 200),
    "exponential-per-batch": ("torch.ExponentialLR(optimizer, 0.9)", 1000, "ends-early", 51),
    "stairs-per-batch": ("torch.StepLR(optimizer, 30)", 1000, "ends-early", 90),
    "milestones-per-batch": ("torch.MultiStepLR(optimizer, [30, 60])", 35_000, "ends-early", 60),
    "billion-ends": ("linear(lr=1, steps=123_456_789)", 10**9, "ends-early", 123_456_789),
    "torch-cosine": ("torch.CosineAnnealingLR(optimizer, 40)", 80, "rebound", 40),
    "torch-cosine-with-floor": ("torch.CosineAnnealingLR(optimizer, 80, 0.01)", 100, "rebound", 80),
    "many-waves": ("torch.CosineAnnealingLR(optimizer, 40)", 10**9, "rebound", 40),
    "transformers-cosine": ("transformers.get_cosine_schedule_with_warmup(optimizer, 10, 200)", 800, "rebound", 200),
    "paddle-cosine": ("paddle.CosineAnnealingDecay(0.1, 40)", 80, "rebound", 40),
    "mmengine-cosine": ("mmengine.CosineAnnealingLR(optimizer, T_max=40, by_epoch=False)", 80, "rebound", 40),
    "after-a-warmup": (sequential(WARM, "torch.CosineAnnealingLR(optimizer, 40)", at=[10]), 90, "rebound", 50),
    "chained": (f"torch.ChainedScheduler([{WARM}, torch.CosineAnnealingLR(optimizer, 60)])", 120, "rebound", 60),
    "formula-cosine": ("lambda n: " + COS.format("n / 40"), 80, "rebound", 40),
    "formula-cosine-by-epoch": ("lambda n: " + COS.format("(n // 100) / 10"), 2000, "rebound", 1000),
    "formula-parabola": ("lambda n: (1 - n / 40) ** 2", 80, "rebound", 40),
    "warmup-past-the-run": ("transformers.get_cosine_schedule_with_warmup(optimizer, 400, 200)", 200, "warmup-too-long", 199),
    "own-warmup": ("cosine(warmup=400)", 200, "warmup-too-long", 199),
    "torch-ramp": ("torch.LinearLR(optimizer, 0.01, total_iters=400)", 200, "warmup-too-long", 199),
    "logarithmic-throughout": ("deepspeed.WarmupLR(optimizer, 0, 1e-3, 500)", 500, "warmup-too-long", 499),
    "formula-ramp": ("lambda n: min(n / 400, 1)", 200, "warmup-too-long", 199),
    "formula-uncapped": ("lambda n: n / 100", 200, "warmup-too-long", 199),
    "short-of-the-peak": ("garden.linear_warmup(garden.cosine(0.1, 200), 70)", 200, "warmup-too-long", 70),
    "formula-short-of-the-peak": ("lambda n: min(n / 70, 1) * " + COS.format("n / 200"), 200, "warmup-too-long", 70),
    "paddle-seam": ("paddle.LinearWarmup(paddle.CosineAnnealingDecay(0.02, 180), 20, 0, 0.1)", 200, "jump", 20),
    "optax-seam": ("optax.join_schedules([optax.linear_schedule(0, 1e-4, 20), optax.cosine_decay_schedule(1e-3, 180)], [20])", 200, "jump", 20),
    "milestone-cuts-the-ramp": (sequential(WARM, "torch.CosineAnnealingLR(optimizer, 95)", at=[5]), 100, "jump", 5),
    "timm-drops-onto-the-curve": ("timm.CosineLRScheduler(optimizer, 100, warmup_t=40)", 100, "jump", 40),
    "formula-seam": ("lambda n: n / 20 if n < 20 else 0.1", 200, "jump", 20),
    "decay-on-the-wrong-clock": ("lambda n: 1 if n < 100 else 1 - n / 200", 200, "jump", 100),
    "billion-seam": ("lambda n: n / 1e7 if n < 1e7 else 0.1", 10**9, "jump", 10**7),
    "keras-too-long": ("keras.CosineDecay(0.1, 20_000)", 2000, "unfinished", 1999),
    "keras-counts-after-warmup": ("keras.CosineDecay(0.0, 2000, warmup_target=0.1, warmup_steps=200)", 2000, "unfinished", 1999),
    "linear-half-way": ("transformers.get_linear_schedule_with_warmup(optimizer, 10, 2000)", 1000, "unfinished", 999),
    "torch-too-long": ("torch.CosineAnnealingLR(optimizer, 5000)", 100, "unfinished", 99),
    "wsd-never-decays": ("wsd(warmup=10, steps=5000)", 1000, "unfinished", 999),
    "milestones-never-reached": ("torch.MultiStepLR(optimizer, [3000, 6000])", 90, "unfinished", 89),
    "own-milestones-never-reached": ("step(milestones=[3000])", 90, "unfinished", 89),
    "formula-too-long": ("lambda n: " + COS.format("n / 4000"), 2000, "unfinished", 1999),
    "formula-line-too-long": ("lambda n: 1 - n / 4000", 2000, "unfinished", 1999),
    "ignored-warmup": ("transformers.get_scheduler('constant', optimizer, num_warmup_steps=30)", 100, "no-effect", 0),
    "divides-by-zero": ("lambda n: 1 / math.sqrt(n)", 100, "invalid-rate", 0),
    "zero-length": ("lambda n: " + COS.format("n / 0"), 100, "invalid-rate", 0),
    "below-zero": ("lambda n: 1 - n / 50", 100, "invalid-rate", 51),
    "one-cycle-raises": ("torch.OneCycleLR(optimizer, 0.1, total_steps=50)", 100, "invalid-rate", 51),
    "placeholder-of-a-million": ("garden.power_with_offset(0.1)", 100, "invalid-rate", 0),
    "always-zero": ("lambda n: 0 * n", 100, "invalid-rate", 0),
}
HEALTHY = {
    "cosine-to-zero": ("transformers.get_cosine_schedule_with_warmup(optimizer, 100, 1000)", 1000),
    "half-is-warmup": ("transformers.get_linear_schedule_with_warmup(optimizer, 501, 1000)", 1000),
    "optax-counts-the-warmup": ("optax.warmup_cosine_decay_schedule(0.0, 0.1, 200, 2000)", 2000),
    "keras-sized-right": ("keras.CosineDecay(0.0, 1800, warmup_target=0.1, warmup_steps=200)", 2000),
    "bert": ("garden.polynomial_warmup(garden.polynomial(3e-5, 1000, 0.0), 100)", 1000),
    "floor": ("keras.CosineDecay(0.1, 300, alpha=0.1)", 1000),
    "low-floor": ("cosine(end=1e-3, steps=500)", 1000),
    "formula-floor": ("lambda n: max(0.1, 0.9 ** n)", 1000),
    "imagenet-drops": ("torch.MultiStepLR(optimizer, [30, 60, 80])", 90),
    "last-milestone-unused": ("torch.MultiStepLR(optimizer, [30, 60, 90])", 80),
    "stairs": ("torch.StepLR(optimizer, 30)", 100),
    "drops-after-warmup": (sequential(WARM, "torch.MultiStepLR(optimizer, [40, 70])", at=[10]), 100),
    "drop-during-warmup": (f"torch.ChainedScheduler([{WARM}, torch.MultiStepLR(optimizer, [6], 0.5)])", 100),
    "drops-on-a-decay": ("torch.ChainedScheduler([torch.ExponentialLR(optimizer, 0.99), torch.MultiStepLR(optimizer, [30])])", 100),
    "constant-warmup": (sequential("torch.ConstantLR(optimizer, 0.1, 5)", "torch.ExponentialLR(optimizer, 0.97)", at=[5]), 100),
    "step-lambda": ("lambda n: 0.1 if n < 30 else 0.01 if n < 60 else 0.001", 90),
    "step-lambda-with-warmup": ("lambda n: n / 5 if n < 5 else 1 if n < 30 else 0.1", 90),
    "floor-division": ("lambda n: 0.1 ** (n // 30)", 90),
    "drop-on-a-formula": ("lambda n: 0.999 ** n * (0.1 if n >= 50 else 1)", 90),
    "one-step-spike": ("lambda n: 1 if n == 777 else 0.1", 10**9),
    "noam": ("lambda n: min((n + 1) ** -0.5, (n + 1) * 4000 ** -1.5)", 100_000),
    "inverse-root": ("lambda n: min(n / 100, 1) / math.sqrt(max(n, 1))", 10_000),
    "nanogpt": ("lambda n: (n + 1) / 101 if n < 100 else 0.1 if n > 900 else 0.1 + 0.9 * " + COS.format("(n - 100) / 800"), 1000),
    "slow-exponential": ("keras.ExponentialDecay(0.1, 1000, 0.9)", 1000),
    "inverse-time": ("keras.InverseTimeDecay(0.1, 1, 0.5)", 10**6),
    "decay-turned-over": ("diffusers.get_linear_schedule_with_warmup(optimizer, 0, 100, f_min=50)", 100_000),
    "warm-restarts": ("torch.CosineAnnealingWarmRestarts(optimizer, 10, 2)", 100),
    "hard-restarts": ("transformers.get_cosine_with_hard_restarts_schedule_with_warmup(optimizer, 10, 310, 3)", 310),
    "declared-waves": ("transformers.get_cosine_schedule_with_warmup(optimizer, 10, 310, 1.5)", 310),
    "two-cosines": (sequential(*["torch.CosineAnnealingLR(optimizer, 50)"] * 2, at=[50]), 100),
    "sgdr": ("optax.sgdr_schedule([dict(init_value=0, peak_value=0.1, warmup_steps=5, decay_steps=50), dict(init_value=0.02, peak_value=0.05, warmup_steps=5, decay_steps=50)])", 100),
    "timm-cycles": ("timm.CosineLRScheduler(optimizer, 30, lr_min=1e-4, cycle_limit=3, warmup_t=3)", 90),
    "mmengine-restarts": ("mmengine.CosineRestartLR(optimizer, [40, 60], [1, 0.5], eta_min=0, by_epoch=False)", 100),
    "cycling-polynomial": ("keras.PolynomialDecay(0.1, 100, cycle=True)", 400),
    "formula-restarts": ("lambda n: " + COS.format("(n % 50) / 50"), 200),
    "formula-triangles": ("lambda n: 1.1 - abs(n / 20 - 2 * math.floor(1 + n / 40) + 1)", 200),
    "cyclic": ("torch.CyclicLR(optimizer, 0.01, 0.1, 20)", 210),
    "one-cycle": ("torch.OneCycleLR(optimizer, 0.1, total_steps=500, three_phase=True)", 500),
    "deepspeed-log-warmup": ("deepspeed.WarmupDecayLR(optimizer, 1000, 0, 1e-3, 10)", 1000),
    "range-test": ("torch.ExponentialLR(optimizer, 1.05)", 100),
}
# fmt: on
OWN = [
    "constant",
    "linear",
    "polynomial",
    "cosine",
    "exponential",
    "step",
    "inverse_sqrt",
    "wsd",
    "one_cycle",
    "restarts",
    "cyclic",
]


@pytest.mark.parametrize(("spec", "steps", "kind", "step"), rows(FAULTY))
def test_fault_is_found(spec, steps, kind, step):
    assert [(f.kind, f.step) for f in optlab.check(spec, lr=0.1, steps=steps).findings] == [(kind, step)]


@pytest.mark.parametrize(("spec", "steps"), rows(HEALTHY))
def test_healthy_schedule_has_no_finding(spec, steps):
    assert optlab.check(spec, lr=0.1, steps=steps).findings == []


@pytest.mark.parametrize("name", OWN)
def test_own_schedules_are_healthy_at_any_length(name):
    rng = np.random.default_rng(0)
    for steps in (20, 100, 1000, 54_321, 10**9):
        for warmup in (0, 3, round(rng.uniform(0.01, 0.3), 2)):
            end = 0 if name == "constant" else rng.choice([0, 1e-4, 1e-5])
            spec = f"{name}(lr=1e-3, warmup={warmup}, end={end})"
            if name == "inverse_sqrt" and end and steps > 1000:  # nearly all of such a run is spent on the floor
                continue
            assert optlab.check(spec, steps=steps).findings == [], (spec, steps)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("torch-cosine", "T_max is 40, the run is 80 updates"),
        ("after-a-warmup", "set T_max to 80"),
        ("linear-stepped-four-times", "75% of the run does nothing"),
        ("keras-counts-after-warmup", "set decay_steps to 1800"),
        ("logarithmic-throughout", "not linear"),
        ("short-of-the-peak", "short of the stated 0.1:"),
        ("one-cycle-raises", "the framework raises"),
    ],
)
def test_message_gives_cause_and_fix(name, words):
    spec, steps, *_ = FAULTY[name]
    assert words in optlab.check(spec, lr=0.1, steps=steps).findings[0].message


@pytest.mark.parametrize(
    ("spec", "loop", "kinds"),
    [
        pytest.param("cosine(warmup=10, steps=1000)", {"ticks_per_update": 4}, ["ends-early"], id="per-process"),
        pytest.param("torch.CosineAnnealingLR(optimizer, 10)", {"stepped": "epoch"}, [], id="sized-in-epochs"),
        pytest.param("cosine(warmup=3)", {"stepped": "epoch"}, [], id="warmup-by-stairs"),
        pytest.param("torch.CosineAnnealingLR(optimizer, 5)", {"stepped": "epoch"}, ["rebound"], id="too-few-epochs"),
        pytest.param("torch.CosineAnnealingLR(optimizer, 1000)", {"stepped": "epoch"}, ["unfinished"], id="in-updates"),
    ],
)
def test_the_loop_sets_the_clock(spec, loop, kinds):
    assert [f.kind for f in optlab.check(spec, steps=1000, steps_per_epoch=100, **loop).findings] == kinds


def test_groups_are_checked_and_a_frozen_one_is_no_fault():
    optimizer = "torch.SGD([{'params': a, 'lr': 0.0}, {'params': b, 'lr': 0.1}], lr=0.1)"
    (finding,) = optlab.check(f"torch.CosineAnnealingLR({optimizer}, 40)", steps=80).findings
    assert finding.kind == "rebound"
    assert finding.message.startswith("in group 1")
