"""The cases that are put to the real frameworks, and how optlab is held to their answers."""

from pathlib import Path

import ml_dtypes  # noqa: F401 - teaches NumPy the name bfloat16
import numpy as np
from numpy.testing import assert_allclose

import optlab
from optimizers.calls import inputs, optimizers, random_call

RECORDING = Path(__file__).with_name("recorded.jsonl")
ROWS = ([0, 2], [2, 0, 2], [1], [1, 1, 0])

# What random calls do not reach.
CHOSEN = {
    "torch": [
        *(
            {"spec": f"torch.optim.{name}(lr=0.125)", "dtype": dtype}
            for name in ("Adam", "AdamW", "RMSprop", "Adagrad", "Adamax", "NAdam", "RAdam")
            for dtype in ("float16", "bfloat16")
        ),
        {"spec": "torch.optim.SGD(lr=0.125, momentum=0.9, weight_decay=0.125)", "dtype": "bfloat16"},
        {"spec": "torch.optim.AdamW(lr=0.125, fused=True)", "dtype": "bfloat16"},
        {"spec": "torch.optim.SGD(lr=0.1)", "sparse": True},
        {"spec": "torch.optim.SGD(lr=0.1, clip_grad_norm_=0.5)", "sparse": True},
        {"spec": "torch.optim.SGD(lr=0.1, momentum=0.7, nesterov=True)", "sparse": True},
        {"spec": "torch.optim.Adagrad(lr=0.1, lr_decay=0.2, eps=0.1)", "sparse": True},
        {
            "spec": "torch.optim.AdamW([{'params': ['tall', 'wide']}, {'params': ['bias'], 'lr': 0.2, "
            "'weight_decay': 0}], lr=0.1, weight_decay=0.3, clip_grad_norm_=0.5)"
        },
        {
            "spec": "torch.optim.SGD([{'params': ['bias'], 'momentum': 0.5, 'maximize': True}, "
            "{'params': ['tall', 'wide']}], lr=0.1)"
        },
        *({"spec": f"torch.optim.{name}(lr=0.1)", "skips": True} for name in ("Adam", "NAdam", "ASGD", "Adafactor")),
        {"spec": "torch.optim.Adagrad(lr=0.1, lr_decay=0.3)", "skips": True},
        {"spec": "torch.optim.SGD(lr=0.1, momentum=0.7, dampening=0.4)", "skips": True},
    ],
    "optax": [
        *(
            {"spec": f"optax.{name}(0.125)", "dtype": "bfloat16"}
            for name in ("adam", "adamw", "rmsprop", "adagrad", "lion")
        ),
        {"spec": "optax.adam(0.125, eps=0.001)", "dtype": "float16"},
        {"spec": "optax.adamw(0.1, mu_dtype='bfloat16')", "dtype": "float32"},
        {"spec": "optax.lion(0.1, mu_dtype='bfloat16')", "dtype": "float32"},
        {"spec": "optax.sgd(0.1, 0.9, accumulator_dtype='bfloat16')", "dtype": "float32"},
        {"spec": "optax.adam(0.1, eps=0, eps_root=0.1)"},
        {"spec": "optax.adadelta()"},
        {"spec": "optax.adafactor()"},
        {"spec": "optax.contrib.muon(0.1, 'dion')"},
        *({"spec": f"optax.contrib.muon(0.1, preconditioning='{way}')"} for way in ("aol", "schatten", "spectral")),
        {
            "spec": "optax.contrib.ademamix(0.1, b3=optax.linear_schedule(0.5, 0.75, 4), "
            "alpha=optax.linear_schedule(0, 2, 4))"
        },
        {"spec": "optax.MultiSteps(optax.contrib.schedule_free_adamw(0.125, 4), 2)"},
        {"spec": "optax.chain(optax.scale_by_lion(), optax.scale_by_adamax(), optax.scale(-0.1))"},
    ],
    "keras": [
        *(
            {"spec": f"keras.optimizers.{name}(0.125)", "dtype": dtype}
            for name in ("Adam", "RMSprop", "Adagrad")
            for dtype in ("float16", "bfloat16")
        ),
        {
            "spec": "keras.optimizers.Nadam(0.1, 0.75, 0.875, gradient_accumulation_steps=2, "
            "use_ema=True, ema_overwrite_frequency=2)"
        },
        *({"spec": f"keras.optimizers.{name}(0.1, 0.75, 0.875)", "skips": True} for name in ("Adam", "Nadam")),
        *(
            {"spec": f"keras.optimizers.{name}(0.1)", "sparse": True}
            for name in (
                "SGD",
                "Lamb",
                "RMSprop",
                "Adagrad",
                "Adadelta",
                "Adamax",
                "Ftrl",
                "Lion",
                "Adafactor",
            )
        ),
        *(
            {"spec": f"keras.optimizers.Adam(0.1, 0.75, 0.875, {more})", "sparse": True}
            for more in (
                "clipnorm=0.5",
                "clipvalue=0.5",
                "global_clipnorm=0.5",
                "gradient_accumulation_steps=2",
            )
        ),
        *({"spec": f"keras.optimizers.{name}(0.1, 0.75, 0.875)", "sparse": True} for name in ("Adam", "Nadam")),
        {"spec": "keras.optimizers.SGD(0.1, 0.7, weight_decay=0.2)", "sparse": True},
    ],
}


def cases_of(framework, seeds):
    drawn = [
        {"spec": random_call(entry, seed, **_exact(entry)), **_needs(entry.short)}
        for entry in optimizers(framework)
        for seed in range(seeds * (6 if entry.short == "chain" else 1))
    ]
    return list({repr(case): case for case in [*CHOSEN[framework], *drawn]}.values())


def _exact(entry):
    """Keras rounds beta_2 to float32, which moves 1 - 0.999 by 1e-5 of itself. This value it keeps exactly."""
    return {"beta_2": 0.9375} if "beta_2" in entry.parameters else {}


def _needs(name):
    """Keras's Muon runs only in float32."""
    return {"SparseAdam": {"sparse": True}, "Muon": {"dtype": "float32"}}.get(name, {})


def with_inputs(case):
    params, grads = inputs(case["spec"])
    for n, update in enumerate(grads):
        if case.get("sparse"):
            for name, g in update.items():
                rows = [row % len(g) for row in ROWS[n % len(ROWS)]]
                update[name] = {"indices": rows, "values": [g[i % len(g)] for i in range(len(rows))]}
        if case.get("skips") and n in (0, 3):
            update["wide"] = None
    return {"dtype": "float64", **case, "params": params, "grads": grads}


def computed(case):
    """optlab's parameters and slots after the case's updates, keyed as the probe keys them."""
    case = with_inputs(case)

    def array(value):
        if isinstance(value, dict):
            return optlab.SparseGrad(np.array(value["indices"]), array(value["values"]))
        return None if value is None else np.array(value, case["dtype"])

    optimizer, params = optlab.optimizer(case["spec"]), {name: array(w) for name, w in case["params"].items()}
    state = optimizer.init(params)
    for grads in case["grads"]:
        optimizer.step(params, {name: array(g) for name, g in grads.items()}, state)
    slots = {f"{slot}/{name}": value for slot, each in state.slots.items() for name, value in each.items()}
    return {key: value for key, value in (params | slots).items() if value is not None}


def tolerance(case):
    """Relative to a tensor's largest element."""
    spec, dtype = case["spec"], case.get("dtype", "float64")
    if dtype != "float64":
        return {"float32": 2e-5, "float16": 4 * 2**-10, "bfloat16": 4 * 2**-7}[dtype]  # four roundings in seven updates
    # These keep a rate, a count or a slot in float32, whatever the parameters' type.
    partly_float32 = ("keras", "schedule", "adafactor", "MultiSteps", "NAdam", "ASGD")
    return 1e-6 if any(word in spec for word in partly_float32) else 1e-10


def check(case, expected):
    """Every parameter and every slot that optlab keeps."""
    for key, value in computed(case).items():
        assert key in expected, f"the framework has no {key}, only {', '.join(expected)}"
        real = np.array(expected[key], float)
        assert value.shape == real.shape, key
        assert_allclose(
            value.astype(float),
            real,
            rtol=0,
            atol=tolerance(case) * np.abs(real[np.isfinite(real)]).max(initial=0),
            err_msg=key,
        )
