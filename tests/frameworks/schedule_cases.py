"""Seeded random calls of every scheduler, and how optlab's answer is held against the framework's.

Lengths are short, so that a run of STEPS passes every boundary.
"""

import random
import re

import numpy as np
from numpy.testing import assert_allclose

import optlab

STEPS = 36
L, MM, TIMM = "torch.optim.lr_scheduler.", "mmengine.optim.scheduler.", "timm.scheduler."
DS, PADDLE, KERAS = "deepspeed.runtime.lr_schedules.", "paddle.optimizer.lr.", "keras.optimizers.schedules."
HF, DIFFUSERS = "transformers.optimization.", "diffusers.optimization."
MODULES = {
    "torch": [
        *(path[:-1] for path in (L, HF, DIFFUSERS, DS, MM, TIMM)),
        *("torch.optim.swa_utils", "megatron.core.optimizer_param_scheduler"),
    ],
    "jax": ["optax.schedules"],
    "tensorflow": [KERAS[:-1], "keras.callbacks"],
    "paddle": [PADDLE[:-1]],
}
FORMULAS = [
    "lambda n: 0.97",
    "lambda n: 0.9 ** n",
    "lambda n: min(1, (n + 1) / 7)",
    "lambda n: 0.5 if n % 6 == 0 else 1.0",
    "lambda n: 1 / math.sqrt(n + 2)",
]


class Draw(random.Random):
    """Each method gives an argument's text."""

    def length(self, low=1, high=12):
        return self.randint(low, high)

    def share(self, low=0.05, high=0.95):
        return round(self.uniform(low, high), 3)

    def rate(self):
        return self.share(0.1, 0.5)

    def low(self):
        return self.choice([0.0, self.share(0.001, 0.02)])

    def flag(self):
        return self.choice([True, False])

    def word(self, words):
        return repr(self.choice(words.split()))

    def steps(self, low=1):
        return sorted(self.sample(range(low, 25), self.randint(1, 3)))

    def call(self, name, *arguments, **keywords):
        """A keyword is left out one time in three, unless its name ends in `_`."""
        kept = [f"{k.rstrip('_')}={v}" for k, v in keywords.items() if k.endswith("_") or self.random() < 2 / 3]
        return f"{name}({', '.join([*map(str, arguments), *kept])})"


def cycle_mode(d, gamma):
    if d.random() < 0.3:
        return {"scale_fn_": d.choice(FORMULAS), "scale_mode": d.word("cycle iterations")}
    return {"mode": d.word("triangular triangular2 exp_range"), gamma: d.share(0.9, 1)}


def plateau(d, **more):
    return {"factor": d.share(), "patience_": d.length(0, 2), "cooldown": d.length(0, 3), **more}


def torch_singles(d):
    def call(name, *arguments, **keywords):
        return d.call(L + name, "optimizer", *arguments, **keywords)

    momentum = {"cycle_momentum": d.flag(), "base_momentum": d.share(0.5, 0.7), "max_momentum": d.share(0.9)}
    return [
        call("LambdaLR", d.choice(FORMULAS)),
        call("MultiplicativeLR", d.choice(FORMULAS)),
        call("StepLR", d.length(), gamma=d.share()),
        call("MultiStepLR", d.steps(0) + d.steps(), gamma=d.share()),
        call("ConstantLR", factor=d.share(), total_iters=d.choice([0, 1, 4.5, d.length()])),
        call("LinearLR", start_factor=d.share(), end_factor=d.choice([0, 1, d.share()]), total_iters=d.length()),
        call("LinearLR", total_iters_=d.choice([0, 6.5])),
        call("ExponentialLR", d.share(0.8, 1.05)),
        call("PolynomialLR", total_iters=d.length(), power=d.share(0.3, 3)),
        call("CosineAnnealingLR", d.length(), eta_min=d.low()),
        call("CosineAnnealingLR", d.length(10, 40) + d.choice([0, 0.5]), eta_min=d.low()),
        call("CosineAnnealingWarmRestarts", d.length(), T_mult=d.length(1, 3), eta_min=d.low()),
        call("CyclicLR", 0.02, d.rate(), d.length(), step_size_down=d.length(), **cycle_mode(d, "gamma"), **momentum),
        call("OneCycleLR", 0.3, d.length(12, 40), pct_start=d.share(0, 1), three_phase=d.flag(), cycle_momentum_=True),
    ]


def torch_list(d, depth=0):
    count = d.length(1, 3)
    members = [torch_list(d, 1) if not depth and d.random() < 0.2 else d.choice(torch_singles(d)) for _ in range(count)]
    listed = f"[{', '.join(members)}]"
    if d.flag():
        return f"{L}ChainedScheduler({listed})"
    fraction = 5 if depth or "Chained" in listed or "Sequential" in listed else 5.5
    milestones = sorted(d.choice([0, 1, fraction, *range(2, 20)]) for _ in range(count - 1))
    return f"{L}SequentialLR(optimizer, {listed}, {milestones})"


def torch(d):
    yield from torch_singles(d)
    swa = d.call(
        "torch.optim.swa_utils.SWALR", "optimizer", d.rate(), anneal_epochs=d.length(0), anneal_strategy="'linear'"
    )
    yield swa
    yield f"{L}SequentialLR(optimizer, [{d.choice(torch_singles(d))}, {swa}], [{d.length(0)}])"
    yield f"{L}ChainedScheduler([{', '.join(d.sample([swa, d.choice(torch_singles(d))], 2))}])"
    lists = (torch_list(d) for _ in range(20))
    yield from (spec for spec in lists if not re.search("OneCycleLR.*CyclicLR", spec))  # they share their momenta
    yield d.call(
        L + "OneCycleLR", "optimizer", d.rate(), epochs_=d.length(3, 6), steps_per_epoch_=7, anneal_strategy="'linear'",
        div_factor=d.length(2), final_div_factor=d.length(), max_momentum=d.share(0.9), cycle_momentum=d.flag(),
    )  # fmt: skip
    watching = plateau(d, mode=d.word("min max"), threshold=0.05, threshold_mode=d.word("rel abs"), min_lr=d.low())
    yield d.call(L + "ReduceLROnPlateau", "optimizer", eps=0.01, **watching)


def transformers(d):
    def call(name, *arguments, **keywords):
        return d.call(HF + name, "optimizer", d.choice([0, 0.5, 3.5, d.length(), d.length()]), *arguments, **keywords)

    total, waves, shapes = d.length(5, 30), d.share(0.1, 2), "linear cosine 1-sqrt"
    floor = d.choice([{"min_lr_": d.low()}, {"min_lr_rate_": d.share()}])
    yield HF + "get_constant_schedule(optimizer)"
    yield call("get_constant_schedule_with_warmup")
    yield call("get_linear_schedule_with_warmup", total)
    yield call("get_cosine_schedule_with_warmup", total, num_cycles=waves)
    yield call("get_cosine_with_hard_restarts_schedule_with_warmup", total, num_cycles=d.length(1, 6))
    yield call("get_polynomial_decay_schedule_with_warmup", total + 0.25, lr_end=d.low(), power=d.share(0.3, 3))
    yield call("get_inverse_sqrt_schedule", timescale=d.length())
    yield call("get_cosine_with_min_lr_schedule_with_warmup", total, num_cycles=waves, **floor)
    yield call("get_cosine_with_min_lr_schedule_with_warmup_lr_rate", total, warmup_lr_rate=d.share(), **floor)
    yield call(
        "get_wsd_schedule", d.length(0), total, num_stable_steps=d.length(0), warmup_type=d.word(shapes),
        decay_type=d.word(shapes), min_lr_ratio=d.share(), num_cycles=waves,
    )  # fmt: skip
    names = "linear cosine cosine_with_restarts polynomial constant constant_with_warmup inverse_sqrt"
    yield f"{HF}get_scheduler({d.word(names)}, optimizer, {d.length(0)}, {total + 12})"
    yield f"{HF}get_scheduler('cosine_with_min_lr', optimizer, 3, {total}, dict(min_lr={d.low()}))"
    yield f"{HF}get_scheduler('reduce_lr_on_plateau', optimizer, 0, {total}, dict(patience=1, factor={d.share()}))"
    yield d.call(
        HF + "get_greedy_schedule", "optimizer", **plateau(d, warmup=2, min_lr=0.04, max_lr=0.6, reset_start=2)
    )


def diffusers(d):
    total, rules = d.length(13, 30), f"'{d.share()}:{d.length(1, 30)},{d.share()}:{d.length(1, 30)},{d.share()}'"
    warmup = d.choice([0, 0.5, 3.5, d.length(), 31])
    names = "linear cosine cosine_with_restarts polynomial constant constant_with_warmup piecewise_constant"
    yield d.call(DIFFUSERS + "get_linear_schedule_with_warmup", "optimizer", warmup, total, f_min=d.low(), f_max=2)
    yield d.call(DIFFUSERS + "get_piecewise_constant_schedule", "optimizer", rules)
    for name in names.split():
        extras = {"num_cycles": d.length(1, 4), "power": d.share(0.3, 3)}
        yield d.call(DIFFUSERS + "get_scheduler", repr(name), "optimizer", rules, warmup, total, **extras)


def deepspeed(d):
    def call(name, *arguments, **keywords):
        return d.call(DS + name, "optimizer", *arguments, **keywords)

    warmup = {"warmup_num_steps_": d.length(), "warmup_type": d.word("log linear")}
    rates = {"warmup_min_lr": d.low(), "warmup_max_lr": d.rate()}
    yield call("WarmupLR", **warmup, **rates, last_batch_iteration=d.length(0))
    yield call("WarmupDecayLR", d.length(1, 30), **warmup, **rates)
    yield call(
        "WarmupCosineLR", d.length(1, 30), warmup_min_ratio=d.share(), cos_min_ratio=d.share(), **warmup,
        last_batch_iteration=d.length(0),
    )  # fmt: skip
    yield call(
        "OneCycle", 0.02, d.rate(), decay_lr_rate=d.share(), cycle_first_step_size_=d.length(),
        cycle_second_step_size=d.length(), cycle_first_stair_count=d.length(0, 4), decay_step_size=d.length(0),
        cycle_second_stair_count=d.length(0, 4), cycle_momentum=d.flag(), decay_mom_rate=0.001,
    )  # fmt: skip
    yield call("LRRangeTest", d.rate(), d.length(), d.share(), lr_range_test_staircase=d.flag())


def mmengine_members(d):
    floor = d.choice([{"eta_min_": d.low()}, {"eta_min_ratio_": d.share()}])
    return [
        ("Constant", {"factor": d.share()}),
        ("Linear", {"start_factor": d.share(), "end_factor": d.choice([0, d.share()])}),
        ("Step", {"step_size_": d.length(1, 5), "gamma": d.share()}),
        ("MultiStep", {"milestones_": d.steps(0), "gamma": d.share()}),
        ("Exponential", {"gamma_": d.share(0.8)}),
        ("Poly", {"eta_min": d.low(), "power": d.share(0.3, 3)}),
        ("CosineAnnealing", {"T_max": d.length(), **floor}),
        ("CosineRestart", {"periods_": [d.length(), d.length()], "restart_weights_": [1, d.share()], **floor}),
        (
            "OneCycle",
            {"eta_max_": 0.3, "pct_start_": d.share(), "total_steps": d.length(8, 30), "three_phase": d.flag()},
        ),
    ]


def mmengine(d):
    def window(most):
        begin = d.choice([0, d.length(0, most - 3)])
        return {"begin_": begin, "end": d.length(begin + 1, most)}

    def in_config():
        kind, keywords = d.choice(mmengine_members(d))
        clock = d.choice([{"by_epoch_": False, **window(30)}, window(9), {"convert_to_iter_based_": True, **window(9)}])
        spelling = "Momentum" if kind != "OneCycle" and d.random() < 0.15 else "LR"
        return d.call("dict", type_=repr(kind + spelling), **keywords, **clock)

    calls = [d.call(f"{MM}{kind}LR", "optimizer", **keywords, **window(30)) for kind, keywords in mmengine_members(d)]
    yield from calls
    yield from (f"[{', '.join(d.sample(calls, d.length(2, 3)))}]" for _ in range(5))
    yield from (f"[{', '.join(in_config() for _ in range(d.length(1, 4)))}]" for _ in range(10))
    yield d.call(MM + "StepParamScheduler", "optimizer", "'lr'", d.length(), **window(30))
    yield d.call(MM + "ReduceOnPlateauLR", "optimizer", rule=d.word("less greater"), **plateau(d), **window(30))


def timm(d):
    def call(name, *arguments, **keywords):
        warmup = {"warmup_t": d.length(0, 6), "warmup_lr_init": d.low()}
        return d.call(f"{TIMM}{name}LRScheduler", "optimizer", *arguments, **keywords, **warmup)

    prefix, kinds = {"warmup_prefix": d.flag()}, "cosine tanh step constant multistep poly wsd rsqrt none"
    fade = d.choice([d.word("linear 1-sqrt cosine power exp"), "lambda p: 0.9 - p / 2"])
    cycles = {"lr_min": d.low(), "cycle_mul": d.choice([2, 1.37, 0.87]), "cycle_decay": d.share()}
    cycles |= {"cycle_limit": d.length(0, 4), **prefix}
    yield call("Cosine", d.length(5), k_decay=d.share(0.5, 2), **cycles)
    yield call("Poly", d.length(5), power=d.share(0.3, 3), k_decay=d.share(0.5, 2), **cycles)
    yield call("Tanh", d.length(5), lb=-d.length(), ub=d.share(0, 4), **cycles)
    yield call("Step", d.length(), decay_rate=d.share(), **prefix)
    yield call("MultiStep", d.steps(0), decay_rate=d.share(), **prefix)
    yield call(
        "WSD", d.length(12, 25), d.length(), lr_min=d.low(), stable_fn=d.word("constant rsqrt power"),
        stable_timescale_=d.length(), stable_power=d.share(), decay_fn=fade,
        decay_power=d.share(0.3, 3), decay_ratio=d.share(),
    )  # fmt: skip
    yield call("Plateau", decay_rate=d.share(), patience_t_=d.length(0, 2), cooldown_t=2, mode=d.word("min max"))
    for _ in range(3):
        yield d.call(
            TIMM + "create_scheduler_v2", "optimizer", d.word(kinds),
            d.length(10, 15), decay_epochs=d.choice([0.3, 4]), decay_milestones=d.steps(), min_lr=d.low(),
            warmup_epochs_=d.length(1, 3), cycle_limit=2, **prefix, step_on_epochs=d.flag(), updates_per_epoch_=2,
        )  # fmt: skip


def megatron(d):
    fades = "linear cosine exponential minus_sqrt"
    for _ in range(4):
        yield d.call(
            "megatron.core.optimizer_param_scheduler.OptimizerParamScheduler", "optimizer", d.low(), d.rate(), d.low(),
            d.length(0, 9), d.length(10, 30), d.word("constant linear cosine inverse-square-root WSD"), 0, 0, 9,
            "'constant'", wsd_decay_steps_=d.length(), lr_wsd_decay_style_=d.word(fades),
            **d.choice([{}, {"step_lr_rescale_schedule_": "'0:0.9,7:0.5 20:2'", "step_lr_rescale_warmup_samples": 4}]),
        )  # fmt: skip


def optax(d):
    def call(name, *arguments, **keywords):
        return d.call("optax." + name, *arguments, **keywords)

    scales = {step: d.share(0, 2) for step in d.steps(0)}
    tail = {"transition_begin": d.length(0), "staircase": d.flag(), "end_value": d.share(0, 0.1)}
    cosine = {"init_value_": d.low(), "peak_value_": d.rate(), "warmup_steps_": d.length(0, 5)}
    cosine |= {"decay_steps_": d.length(6, 20), "end_value": d.low(), "exponent": d.share(1, 3)}
    divisors = {"pct_start": d.share(0, 0.6), "div_factor": d.length(2), "final_div_factor": d.length()}
    plain = [
        call("constant_schedule", d.rate()),
        call("linear_schedule", d.low(), d.rate(), d.length(0), transition_begin=d.length(0)),
        call("polynomial_schedule", d.rate(), d.low(), d.share(1, 3), d.length(0), transition_begin=d.length(0)),
        call("piecewise_constant_schedule", d.rate(), scales),
        call("exponential_decay", d.rate(), d.length(0), d.share(0.2, 1.3), **tail),
        call("cosine_decay_schedule", d.rate(), d.length(), alpha=d.share(), exponent=d.share(1, 3)),
        call("piecewise_interpolate_schedule", d.word("linear cosine"), d.rate(), scales),
        call("linear_onecycle_schedule", d.length(2, 30), d.rate(), pct_final=d.share(0.6, 1), **divisors),
        call("cosine_onecycle_schedule", d.length(2, 30), d.rate(), **divisors),
        call("warmup_constant_schedule", d.low(), d.rate(), d.length(0)),
        call("warmup_cosine_decay_schedule", **cosine),
        call("warmup_exponential_decay_schedule", d.low(), d.rate(), d.length(0), d.length(), d.share(), **tail),
        call("sgdr_schedule", f"[{d.call('dict', **cosine)}, {d.call('dict', **cosine)}]"),
    ]
    yield from plain
    boundaries = d.steps(0)
    yield call("join_schedules", f"[{', '.join(d.sample(plain, len(boundaries) + 1))}]", boundaries)


def keras(d):
    def call(name, *arguments, **keywords):
        return d.call(KERAS + name, d.rate(), d.choice([d.length(), 6.5]), *arguments, **keywords)

    boundaries = d.steps(0)
    yield call("ExponentialDecay", d.share(), staircase=d.flag())
    yield call("InverseTimeDecay", d.share(), staircase=d.flag())
    yield call("PolynomialDecay", end_learning_rate=d.low(), power=d.share(1, 3), cycle=d.flag())
    yield call("CosineDecay", alpha=d.share(), warmup_target=d.rate(), warmup_steps=d.length(0))
    yield call("CosineDecayRestarts", t_mul_=d.choice([1.0, 1.37, 0.83]), m_mul=d.share(), alpha=d.share())
    for formula in (d.choice(FORMULAS[3:]), "lambda n, lr: lr if n < 9 else lr * 0.9", "lambda n, lr: (lr + 0.01) / 2"):
        yield f"keras.callbacks.LearningRateScheduler({formula})"
    yield d.call(KERAS + "PiecewiseConstantDecay", boundaries, [d.rate() for _ in range(len(boundaries) + 1)])
    yield d.call(
        "keras.callbacks.ReduceLROnPlateau", mode=d.word("min max"), min_delta=0.05, min_lr=d.low(), **plateau(d)
    )


def paddle(d):
    def call(name, *arguments, **keywords):
        return d.call(PADDLE + name, *arguments, **keywords, last_epoch=d.choice([-1, d.length(0, 4)]))

    boundaries = d.steps()
    plain = [
        call("NoamDecay", d.length(), d.length(), learning_rate=d.rate()),
        call("PiecewiseDecay", boundaries, [d.rate() for _ in range(len(boundaries) + 1)]),
        *(call(name, d.rate(), d.share()) for name in ("NaturalExpDecay", "InverseTimeDecay", "ExponentialDecay")),
        *(call(name, d.rate(), d.choice(FORMULAS)) for name in ("LambdaDecay", "MultiplicativeDecay")),
        call("PolynomialDecay", d.rate(), d.length(), end_lr=d.low(), power=d.share(0.3, 3), cycle=d.flag()),
        call("MultiStepDecay", d.rate(), boundaries, gamma=d.share()),
        call("StepDecay", d.rate(), d.length(), gamma=d.share()),
        call("CosineAnnealingDecay", d.rate(), d.length(), eta_min=d.low()),
        call("CosineAnnealingWarmRestarts", d.rate(), d.length(3), T_mult=d.length(1, 2), eta_min=d.low()),
        call("LinearLR", d.rate(), d.length(), start_factor=d.share(), end_factor=d.share()),
        call("OneCycleLR", d.rate(), d.length(12, 40), 10, d.low(), d.share(0, 0.49), d.word("cos linear"), d.flag()),
        call("CyclicLR", 0.02, d.rate(), d.length(), step_size_down=d.length(), **cycle_mode(d, "exp_gamma")),
    ]
    yield from plain
    yield from (call("LinearWarmup", inner, d.length(5), d.low(), d.rate()) for inner in (0.1, *d.sample(plain, 3)))
    yield d.call(PADDLE + "ReduceOnPlateau", d.rate(), mode=d.word("min max"), threshold=0.05, **plateau(d))


FRAMEWORKS = {
    "torch": [torch, transformers, diffusers, deepspeed, mmengine, timm, megatron],
    "jax": [optax],
    "tensorflow": [keras],
    "paddle": [paddle],
}


def cases(environment, seeds):
    for framework in FRAMEWORKS[environment]:
        for seed in seeds:
            d = Draw(f"{framework.__name__}/{seed}")
            for spec in framework(d):
                case = {"framework": framework.__name__, "spec": spec, "lr": d.rate(), "steps": STEPS}
                if "plateau" in spec.lower() or "greedy" in spec:
                    case["metric"] = [round(2 + np.sin(n / 3) + d.random() / 3, 3) for n in range(STEPS)]
                elif "type=" in spec and framework is mmengine:
                    case["steps_per_epoch"] = 4
                elif (
                    framework in (torch, transformers, diffusers)
                    and "ChainedScheduler" not in spec
                    and d.random() < 0.2
                ):
                    case["groups"] = [d.rate(), d.rate()]
                yield case


def schedule_of(case, **overrides):
    """optlab's schedule for the case's last parameter group."""
    options, spec = {key: case[key] for key in ("metric", "steps_per_epoch") if key in case}, case["spec"]
    if "steps_per_epoch" in case:
        options["steps"], overrides["momentum"] = case["steps"], 0.5
    if "groups" in case:
        groups = [{"params": [i], "lr": rate} for i, rate in enumerate(case["groups"])]
        spec = spec.replace("(optimizer", f"(torch.optim.SGD({groups}, lr={case['lr']})")
        spec = spec.replace(", optimizer,", f", torch.optim.SGD({groups}, lr={case['lr']}),")
    schedule = optlab.schedule(spec, lr=None if "groups" in case else case["lr"], overrides=overrides, **options)
    return schedule.groups[-1] if schedule.groups else schedule


def assert_agrees(case, answer):
    """The same rates up to where the framework raises, and none from there on."""
    known = np.array(answer["lr"], float)
    try:
        schedule = schedule_of(case)
    except optlab.SpecError:
        if len(known) > 1:
            raise
        return
    assert len(known), f"optlab takes what the framework refuses with {answer['error']}"
    single = case["framework"] in ("optax", "keras")
    tolerance = {"rtol": 2e-5, "atol": 1e-7} if single else {"rtol": 1e-8, "atol": 1e-13}
    assert_allclose(schedule(np.arange(len(known))), known, **tolerance)
    if "error" in answer:
        assert not np.isfinite(schedule(len(known))), answer["error"]
    if len(set(answer.get("momentum", []))) > 1:
        assert_allclose(optlab.Schedule(schedule.momentum)(np.arange(len(known))), answer["momentum"], **tolerance)
