"""Every rate of a long run, against stepping torch's own scheduler. torch is timed on a part and scaled up."""

import numpy as np
from timing import best, ms, peer, table

import optlab

STEPS, TORCH_STEPS = 10**7, 10**5
L = "torch.optim.lr_scheduler."
WARMUP, COSINE = f"{L}LinearLR(optimizer, 0.01, total_iters=1000)", f"{L}CosineAnnealingLR(optimizer, {STEPS}, 1e-5)"
SPECS = {
    "Sequential: warmup, cosine": f"{L}SequentialLR(optimizer, [{WARMUP}, {COSINE}], [1000])",
    "Chained: warmup, steps": f"{L}ChainedScheduler([{WARMUP}, {L}StepLR(optimizer, 10**6)])",
    "Chained, no closed form: cosine, steps": f"{L}ChainedScheduler([{COSINE}, {L}StepLR(optimizer, 10**6)])",
}

row, steps = table(f"{STEPS:,} steps", "optlab", "torch", "ratio"), np.arange(STEPS)
theirs = peer("torch", "torch_schedules.py", [[spec, TORCH_STEPS] for spec in SPECS.values()])
for (name, spec), part in zip(SPECS.items(), theirs, strict=True):
    ours, whole = best(lambda spec=spec: optlab.schedule(spec, lr=0.1)(steps), 2), part * STEPS / TORCH_STEPS
    row(name, ms(ours), ms(whole), f"{whole / ours:.0f}x")
