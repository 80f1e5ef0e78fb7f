"""One update of a large tensor through `opt.step`, beside torch."""

import tracemalloc
from functools import partial

import ml_dtypes
import numpy as np
from timing import best, ms, peer, table

import optlab

CASES = [  # rule, torch's quickest kind, type, elements, arrays read or written
    ("AdamW", "fused", np.float32, 33_000_000, 7),
    ("AdamW", "fused", np.float32, 2**25, 7),
    ("AdamW", "fused", ml_dtypes.bfloat16, 2**25, 7),
    ("AdamW", "fused", np.float16, 2**25, 7),
    ("RMSprop", "foreach", np.float32, 2**25, 5),
    ("NAdam", "foreach", np.float32, 2**25, 7),
]

if __name__ == "__main__":
    row = table("Rule", "Elements", "optlab", "Memory traffic", "Temporaries", "torch", "Speed-up")
    for name, kind, dtype, size, arrays in CASES:
        params, grads = ([np.random.default_rng(seed).random(size, np.float32).astype(dtype)] for seed in (0, 1))
        optimizer = optlab.optimizer(f"torch.optim.{name}(params, {kind}=True)")
        step = partial(optimizer.step, params, grads, optimizer.init(params))
        ours = best(step, 20)
        tracemalloc.start()
        step()
        temporaries = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        (theirs,) = peer("torch", "torch_updates.py", [(name, {kind: True}, size, "cpu", dtype.__name__)])
        traffic = f"{arrays * params[0].nbytes / ours / 1e9:.0f} GB/s"
        figures = ms(ours), traffic, f"{temporaries / 1024:.0f} KiB", f"{ms(theirs)} ({kind})", f"{theirs / ours:.2f}x"
        row(f"{name}, {dtype.__name__}", f"{size:,}", *figures)
