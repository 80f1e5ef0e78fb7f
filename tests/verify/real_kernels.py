"""The cases on which real frameworks must pass, and how their outputs are verified."""

import itertools
from pathlib import Path

import numpy as np

import optlab
from optlab.engine.rounding import dtype_named

RECORDING, RECORDED_SHAPE = Path(__file__).parent.parent / "data" / "real-kernels.npz", [4, 6]

TORCH = {
    "Adam(params, lr=1e-3": ("foreach", "fused"),
    "Adam(params, lr=0.05, betas=(0.3, 0.95), eps=1e-4, weight_decay=0.1, amsgrad=True": ("foreach", "fused"),
    "AdamW(params, lr=1e-2, weight_decay=0.1": ("foreach", "fused"),
    "SGD(params, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.01": ("foreach", "fused"),
    "SGD(params, lr=0.1, momentum=0.9, dampening=0.5": ("foreach", "fused"),
    "Adagrad(params, lr=0.1, lr_decay=0.1": ("foreach", "fused"),
    "RMSprop(params, lr=1e-2, momentum=0.9, centered=True": ("foreach",),
    "Adamax(params, lr=1e-2": ("foreach",),
    "Adadelta(params, lr=1.0": ("foreach",),
    "NAdam(params, lr=1e-2": ("foreach",),
    "RAdam(params, lr=1e-2": ("foreach",),
    "Rprop(params, lr=1e-2": (),
    "Adafactor(params, lr=1e-2": (),
    "Muon(params, lr=2e-2": (),
}
OPTAX = [
    "adam(1e-3)",
    "adam(1e-3, eps=1e-4)",
    "adamw(optax.cosine_decay_schedule(0.1, 8), b2=0.95, eps=1e-4, weight_decay=0.1)",
    "adam(1e-2, mu_dtype='bfloat16')",
    "sgd(0.1, momentum=0.9, nesterov=True)",
    "rmsprop(1e-2, eps=1e-4, momentum=0.9)",
    "adagrad(0.1)",
    "lion(1e-2)",
    "lamb(1e-2, weight_decay=0.01)",
    "radam(1e-2)",
    "chain(optax.clip_by_global_norm(0.5), optax.adam(1e-2))",
]
KERAS = [
    "Adam(1e-3)",
    "Adam(0.05, beta_1=0.1, beta_2=0.95, epsilon=1e-4, amsgrad=True)",
    "AdamW(1e-2, weight_decay=0.1, clipnorm=0.5)",
    "SGD(0.1, momentum=0.9, nesterov=True)",
    "RMSprop(1e-2, momentum=0.9)",
    "Adagrad(0.1)",
    "Adamax(1e-2)",
    "Adadelta(1.0)",
    "Nadam(1e-2)",
    "Ftrl(0.1, l1_regularization_strength=0.01)",
]
SPECS = {
    "torch": [
        f"torch.optim.{call}{way})" for call, ways in TORCH.items() for way in ("", *(f", {w}=True" for w in ways))
    ],
    "optax": [f"optax.{call}" for call in OPTAX],
    "keras": [f"keras.optimizers.{call}" for call in KERAS],
}


# These give NaN where optlab has the right number.
FAULTY = [
    ("torch.optim.RAdam(params, lr=1e-2, foreach=True)", "float16"),
    ("keras.optimizers.Nadam(1e-2)", "bfloat16"),
]


def inputs(dtype, updates, shape, seed=0):
    """Gradients from 1e-7 to 1 and exact zeros; parameters of every size, so that few changes are hidden."""
    random = np.random.default_rng([seed, updates])

    def spread(least):
        values = 10 ** random.uniform(least, 0, shape) * random.choice([-1, 0, 1], shape, p=[0.45, 0.1, 0.45])
        return values.astype(dtype_named(dtype))

    return spread(-4), [spread(-7) for _ in range(updates)]


def cases(framework, shape, updates=(1, 7)):
    for spec, dtype, count in itertools.product(SPECS[framework], ["float32", "float16", "bfloat16"], updates):
        if (spec, dtype) not in FAULTY and ("mu_dtype" not in spec or dtype == "float32"):
            yield {"spec": spec, "dtype": dtype, "updates": count, "shape": shape, "jit": count > 1}


def question(case):
    w, grads = inputs(case["dtype"], case["updates"], case["shape"])
    return case | {"params": w.astype(float).tolist(), "grads": [g.astype(float).tolist() for g in grads]}


def verified(case, answer):
    dtype = dtype_named(case["dtype"])
    w, grads = inputs(case["dtype"], case["updates"], case["shape"])
    state = {slot: np.array(values, float).astype(dtype) for slot, values in answer["expect_state"].items()}
    expect = np.array(answer["expect"], float).astype(dtype)
    return optlab.step(case["spec"], w, grads, expect=expect, expect_state=state or None)


def record(answered):
    """One row of float32, which holds every type here exactly, for each parameter and slot."""
    rows = {
        f"{case['spec']}|{case['dtype']}|{slot}": values
        for case, answer in answered
        if "foreach" not in case["spec"]
        for slot, values in {"": answer["expect"], **answer["expect_state"]}.items()
    }
    np.savez_compressed(RECORDING, keys=list(rows), values=np.array(list(rows.values()), "f4"))
    return len(rows)


def recorded():
    with np.load(RECORDING) as file:
        rows = [(*key.split("|"), values) for key, values in zip(file["keys"], file["values"], strict=True)]
    for (spec, dtype), group in itertools.groupby(rows, lambda row: row[:2]):
        slots = {slot: values for _, _, slot, values in group}
        case = {"spec": spec, "dtype": dtype, "updates": 7, "shape": RECORDED_SHAPE}
        yield case, {"expect": slots.pop(""), "expect_state": slots}
