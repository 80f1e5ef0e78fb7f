"""Runs real optimizers on given arrays, and answers with their parameters and slots."""

import json
import sys
from pathlib import Path

import numpy as np


def with_torch(case):
    import torch

    dtype = getattr(torch, case["dtype"])
    w = torch.nn.Parameter(torch.tensor(case["params"], dtype=torch.float64).to(dtype))
    optimizer = eval(case["spec"], {"torch": torch, "params": [w]})
    for g in case["grads"]:
        w.grad = torch.tensor(g, dtype=torch.float64).to(dtype)
        optimizer.step()
    slots = {name: a for name, a in optimizer.state[w].items() if torch.is_tensor(a) and a.shape == w.shape}
    return w.detach().double().numpy(), {name: a.double().numpy() for name, a in slots.items()}


def with_optax(case):
    import jax
    import jax.numpy as jnp
    import optax

    w = jnp.asarray(case["params"], case["dtype"])
    optimizer = eval(case["spec"], {"optax": optax})
    state = optimizer.init(w)

    def step(w, g, state):
        change, state = optimizer.update(g, state, w)
        return optax.apply_updates(w, change), state

    step = jax.jit(step) if case["jit"] else step
    for g in case["grads"]:
        w, state = step(w, jnp.asarray(g, case["dtype"]), state)
    return w, {path[-1].name: a for path, a in jax.tree.leaves_with_path(state) if a.shape == w.shape}


def with_keras(case):
    import keras

    def array(values):
        return keras.ops.cast(np.array(values, "float32"), case["dtype"])

    w = keras.Variable(array(case["params"]), dtype=case["dtype"], name="w")
    optimizer = eval(case["spec"], {"keras": keras})
    for g in case["grads"]:
        optimizer.apply([array(g)], [w])
    slots = {v.name.removeprefix("w_"): v for v in optimizer.variables if tuple(v.shape) == tuple(w.shape)}
    return w.numpy(), {name: v.numpy() for name, v in slots.items()}


def answer(case):
    run = {"torch": with_torch, "optax": with_optax, "keras": with_keras}[case["spec"].partition(".")[0]]
    try:
        w, slots = run(case)
    except ValueError as error:
        if "would be flushed to zero" not in str(error):  # optax refuses such an epsilon
            raise
        return None
    listed = {name: np.asarray(a).astype(float).tolist() for name, a in slots.items()}
    return {"expect": np.asarray(w).astype(float).tolist(), "expect_state": listed}


Path(sys.argv[2]).write_text(json.dumps([answer(case) for case in json.loads(Path(sys.argv[1]).read_text())]))
