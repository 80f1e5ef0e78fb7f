"""Seeded members of each family that `match` recovers, in the frameworks' own spellings, and their logs."""

import numpy as np

import optlab


def _parts(rng):
    total = int(rng.choice([400, 1000, 1234, 5000, 20_000, 77_777, 300_000]))
    warmup = int(rng.choice([0, total // 10, total // 20, rng.integers(total // 50, total // 4)]))
    lr = float(rng.choice([1e-3, 3e-4, 2e-5, 0.1, 0.00137, 6.25e-5]))
    return total, warmup, lr, float(rng.choice([0, 0, lr / 10, lr / 100]))


def member(family, rng):
    """A spec, its rate, and the run's length."""
    total, warmup, lr, end = _parts(rng)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    own = f"lr={lr}, warmup={warmup}"
    hf = f"optimizer, {warmup}, {total}"
    cycle = f"torch.OneCycleLR(optimizer, {lr}, total_steps={total}, pct_start={pick(0.3, 0.1, 0.25, 0.4)}"
    cycle += f", anneal_strategy={pick('cos', 'linear')!r}, div_factor={pick(25, 10)}"
    milestones = sorted(int(x) for x in rng.choice(np.arange(3, 10), pick(1, 2, 3), replace=False) * total / 10)
    spec = {
        "constant": lambda: pick(f"constant({own})", f"torch.LinearLR(optimizer, 0.1, total_iters={warmup or 40})"),
        "linear": lambda: pick(f"linear({own}, end={end})", f"transformers.get_linear_schedule_with_warmup({hf})"),
        "cosine": lambda: pick(
            f"cosine({own}, end={end})",
            f"optax.warmup_cosine_decay_schedule({lr / 50}, {lr}, {warmup or 30}, {total}, {end})",
            f"garden.linear_warmup(garden.cosine({lr}, {total}), {warmup})",
        ),
        "polynomial": lambda: f"polynomial({own}, end={end}, power={pick(2, 0.5, 0.9, 3, 1.5)})",
        "exponential": lambda: pick(
            f"exponential({own}, end={lr / pick(10, 100, 1000)})",
            f"keras.ExponentialDecay({lr}, {total // 10}, {pick(0.96, 0.5, 0.8)})",
        ),
        "inverse_sqrt": lambda: pick(
            f"inverse_sqrt({own})",
            f"transformers.get_inverse_sqrt_schedule(optimizer, {warmup}, timescale={total // 8})",
        ),
        "steps": lambda: pick(
            f"step({own}, milestones={milestones}, gamma={pick(0.1, 0.2, 0.5)})",
            f"step({own}, every={total // pick(4, 7, 20)}, gamma={pick(0.5, 0.8)})",
            f"torch.StepLR(optimizer, {total // pick(3, 30, 100)}, 0.97)",
            f"keras.PiecewiseConstantDecay([{total // 3}, {total // 2}], [{lr}, {lr / 2}, {lr / 20}])",
        ),
        "wsd": lambda: pick(
            f"wsd({own}, end={end}, decay={pick(0.1, 0.2, 0.4)}, shape={pick('linear', 'cosine', 'sqrt')!r})",
            f"transformers.get_wsd_schedule(optimizer, {warmup}, {total // 5}, {total}, min_lr_ratio=0.1)",
        ),
        "one_cycle": lambda: pick(cycle + ")", f"optax.cosine_onecycle_schedule({total}, {lr})"),
        "three_phase": lambda: pick(cycle + ", three_phase=True)", f"optax.linear_onecycle_schedule({total}, {lr})"),
        "restarts": lambda: pick(
            f"restarts({own}, end={end}, period={total // pick(4, 7)}, growth={pick(1, 2)})",
            f"torch.CosineAnnealingWarmRestarts(optimizer, {total // pick(15, 31, 100)}, {pick(2, 3)}, {end})",
            f"keras.CosineDecayRestarts({lr}, {total // 10}, t_mul={pick(1.5, 2.0)}, m_mul={pick(1.0, 0.8)})",
            f"transformers.get_cosine_with_hard_restarts_schedule_with_warmup({hf}, num_cycles={pick(2, 3, 4)})",
        ),
    }[family]()
    return spec, lr, total


FAMILIES = ["constant", "linear", "cosine", "polynomial", "exponential", "inverse_sqrt", "steps", "wsd"]
FAMILIES += ["one_cycle", "three_phase", "restarts"]


def logged(spec, lr, total, rng):
    """Sparse, sometimes offset, and written to some precision. Also the rates before they were rounded."""
    every = max(total // int(rng.choice([50, 100, 400, 3000])), 1)
    offset = int(rng.choice([0, 0, -1]))
    steps = np.arange(every if offset or rng.random() < 0.5 else 0, total - offset, every)
    exact = optlab.schedule(spec, lr=lr, steps=total)(steps + offset)
    form = rng.choice(["{!r}", "{!r}", "float32", "{:.2e}", "{:.3e}", "{:.8f}"])
    rates = exact.astype(np.float32) if form == "float32" else [float(form.format(x)) for x in exact.tolist()]
    return steps, np.array(rates, float), exact
