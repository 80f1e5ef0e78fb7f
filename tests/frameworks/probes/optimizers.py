"""Runs optimizer calls in a real framework, and reports its signatures. Usage: optimizers.py IN OUT"""

import inspect
import json
import sys
from pathlib import Path

import numpy as np

question = json.loads(Path(sys.argv[1]).read_text())


def run_torch(case):
    dtype, loop = getattr(torch, case["dtype"]), {}
    params = {name: torch.tensor(w, dtype=dtype, requires_grad=True) for name, w in case["params"].items()}
    name, _, arguments = case["spec"].partition("(")

    def build(groups=None, **keywords):
        loop.update({key: keywords.pop(key) for key in list(keywords) if key.startswith("clip_grad")})
        groups = [{**g, "params": [params[name] for name in g["params"]]} for g in groups or [{"params": params}]]
        return eval(name)(groups, **keywords)

    def gradient(g, w):
        if isinstance(g, dict):
            return torch.sparse_coo_tensor([g["indices"]], torch.tensor(g["values"], dtype=dtype), w.shape)
        return None if g is None else torch.tensor(g, dtype=dtype)

    optimizer = eval(f"build({arguments}", {"build": build})
    for grads in case["grads"]:
        for key, w in params.items():
            w.grad = gradient(grads[key], w)
        for clip in sorted(loop, reverse=True):  # by value, then by norm
            getattr(torch.nn.utils, clip)(params.values(), loop[clip])
        optimizer.step()
    slots = {f"{slot}/{key}": value for key, w in params.items() for slot, value in optimizer.state[w].items()}
    return {
        key: torch.as_tensor(x).to_dense().double().tolist() for key, x in (params | slots).items() if x is not None
    }


def optax_slots(state, names):
    """A slot's name, with each tensor's value. Stages that share a name come in order."""
    for field, value in zip(getattr(state, "_fields", range(len(state))), state, strict=True):
        if isinstance(value, dict) and value.keys() == names:
            yield from ((field, key, x) for key, x in value.items() if not isinstance(x, optax.MaskedNode))
        elif isinstance(value, tuple | dict):
            yield from optax_slots(tuple(value.values()) if isinstance(value, dict) else value, names)
        elif getattr(value, "shape", None) == ():
            yield from ((field, key, value) for key in names)


def run_optax(case):
    def arrays(tensors):
        return {name: jax.numpy.array(x, case["dtype"]) for name, x in tensors.items()}

    optimizer, params = eval(case["spec"]), arrays(case["params"])
    state = optimizer.init(params)
    for grads in case["grads"]:
        updates, state = optimizer.update(arrays(grads), state, params)
        params = optax.apply_updates(params, updates)
    found = dict(params)
    for slot, key, value in optax_slots(state, params.keys()):
        names = (f"{slot}{f'_{n}' * (n > 1)}/{key}" for n in range(1, 100))
        found[next(name for name in names if name not in found)] = value
    return {key: np.asarray(value, float).tolist() for key, value in found.items()}


def run_keras(case):
    def gradient(g, w):
        if isinstance(g, dict):
            import tensorflow as tf

            return tf.IndexedSlices(gradient(g["values"], w), tf.constant(g["indices"]), tf.constant(w.shape))
        return None if g is None else keras.ops.convert_to_tensor(np.array(g), case["dtype"])

    keras.config.set_floatx("float64" if case["dtype"] == "float64" else "float32")
    params = {
        name: keras.Variable(gradient(w, None), dtype=case["dtype"], name=name) for name, w in case["params"].items()
    }
    optimizer = eval(case["spec"])
    for grads in case["grads"]:
        optimizer.apply([gradient(grads[name], w) for name, w in params.items()], list(params.values()))
    found = dict(params)
    for i, name in enumerate(params):
        found |= {
            f"{v.name.removeprefix(name + '_')}/{name}": v for v in optimizer.variables if v.name.startswith(name + "_")
        }
        for slot in ("r", "c", "u_product"):  # these have no names of their own
            if (value := getattr(optimizer, f"_{slot}", None)) is not None:
                found[f"{slot}/{name}"] = value[i] if isinstance(value, list) else value
    return {key: np.asarray(value.numpy(), float).tolist() for key, value in found.items()}


def signature(name):
    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return np.dtype(value).name if isinstance(value, type) else value

    parameters = inspect.signature(eval(name)).parameters.values()
    return [
        [p.name, default(p.default), p.kind is not p.KEYWORD_ONLY] for p in parameters if p.kind is not p.VAR_KEYWORD
    ]


def attempt(case):
    try:
        return globals()[f"run_{question['framework']}"](case)
    except Exception as error:  # one case that the framework refuses should not hide the others
        return f"{type(error).__name__}: {error}"


if question["framework"] in ("torch", "deepspeed"):
    import torch

    if question["framework"] == "deepspeed":
        import deepspeed.ops.adam  # noqa: F401 - for eval
else:
    if question["environment"] == "jax":
        import jax
        import optax

        jax.config.update("jax_enable_x64", True)
    if question["framework"] == "keras":
        import keras

answer = {
    "version": sys.modules[question["framework"]].__version__,
    "signatures": {name: signature(name) for name in question["names"]},
    "results": [attempt(case) for case in question["cases"]],
}
Path(sys.argv[2]).write_text(json.dumps(answer))
