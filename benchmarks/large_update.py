"""One float32 update of 2^25 parameters through `opt.step`, beside torch."""

import tracemalloc
from functools import partial

import numpy as np
from timing import best, ms, peer, table

import optlab

SIZE = 2**25
CASES = [("AdamW", "fused", 7), ("RMSprop", "foreach", 5), ("NAdam", "foreach", 7)]  # and the arrays read or written

if __name__ == "__main__":
    row = table("Rule", "optlab", "Memory traffic", "Temporaries", "torch", "Speed-up")
    for name, kind, arrays in CASES:
        params, grads = ([np.random.default_rng(seed).random(SIZE, np.float32)] for seed in (0, 1))
        optimizer = optlab.optimizer(f"torch.optim.{name}(params)")
        step = partial(optimizer.step, params, grads, optimizer.init(params))
        ours = best(step, 20)
        tracemalloc.start()
        step()
        temporaries = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        (theirs,) = peer("torch", "torch_updates.py", [(name, {kind: True}, SIZE, "cpu")])
        traffic = f"{arrays * 4 * SIZE / ours / 1e9:.0f} GB/s"
        row(name, ms(ours), traffic, f"{temporaries / 1024:.0f} KiB", f"{ms(theirs)} ({kind})", f"{theirs / ours:.2f}x")
