"""Fused kernels on a GPU: a large update beside torch's fused AdamW, and a sweep beside optax under JAX."""

import os
import sys
from functools import partial

import numpy as np
from timing import best, ms, peer, table

import optlab
from optlab.engine.devices import array_module

SIZE, TRIALS, STEPS = 2**28, 10**6, 500


def on(engine: str, work: partial[object]) -> float:
    os.environ["OPTLAB_ENGINE"] = engine

    def finished() -> None:
        work()
        cupy.cuda.Device().synchronize()

    return best(finished, 3)


try:
    cupy = array_module("cuda")
except optlab.SpecError as error:
    print(f"skipped: {error}")
    sys.exit()

print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
row = table("Work", "Fused", "Peer", "Speed-up")
params, grads = ([cupy.random.standard_normal(SIZE, np.float32)] for _ in range(2))
optimizer = optlab.optimizer("torch.optim.AdamW(params)")
update = on("compiled", partial(optimizer.step, params, grads, optimizer.init(params)))
copy = on("arrays", partial(cupy.copyto, params[0], grads[0])) * 7 / 2  # an update reads four arrays and writes three
row("AdamW, 2^28 float32", ms(update), f"{ms(copy)} (copying as many bytes)", f"{copy / update:.2f}x")

grid = {"lr": np.geomspace(1e-4, 1, TRIALS)}
sweep = partial(optlab.sweep, "adam", "rosenbrock", schedule="cosine", grid=grid, steps=STEPS, device="cuda")
fused, arrays = on("compiled", sweep), on("arrays", sweep)
rosenbrock = f"Rosenbrock, {TRIALS:,} x {STEPS}"
row(rosenbrock, ms(fused), f"{ms(arrays)} (the array path)", f"{arrays / fused:.0f}x")

(optax,) = peer("jax", "optax_sweeps.py", [("adam", "rosenbrock", 2, TRIALS, STEPS, "gpu")])
row(rosenbrock, ms(fused), f"{ms(optax)} (optax)", f"{optax / fused:.2f}x")

(torch,) = peer("torch", "torch_updates.py", [("AdamW", {"fused": True}, SIZE, "cuda")])
row("AdamW, 2^28 float32", ms(update), f"{ms(torch)} (torch, fused)", f"{torch / update:.2f}x")
