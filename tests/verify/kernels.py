"""Optimizer kernels written from the papers and the frameworks' docs, with switches that plant bugs.

Each takes the parameter, the gradient, the slots by torch's names and t, and returns the new parameter.
"""

import ml_dtypes
import numpy as np


def to_bfloat16(x):
    return x.astype(ml_dtypes.bfloat16).astype(x.dtype)


def adamw(w, g, s, t, lr=1e-2, b1=0.9, b2=0.999, eps=1e-6, decay=0.1, bug=""):
    if bug == "coupled":
        g = g + decay * w
    elif bug != "late-decay":
        w = w - (decay if bug == "unscaled-decay" else lr * decay) * w
    m = s["exp_avg"] = b1 * s.get("exp_avg", 0) + (1 - b1) * g
    v = s["exp_avg_sq"] = b2 * s.get("exp_avg_sq", 0) + (1 - b2) * g**2
    if bug == "m-stored-short":
        s["exp_avg"] = to_bfloat16(m)
    if bug == "v-used-short":
        v = s["exp_avg_sq"] = to_bfloat16(v)
    if bug == "nesterov":
        m = b1 * m + (1 - b1) * g
    c1 = 1 if bug == "uncorrected" else 1 - b1**t
    c2 = 1 if bug in ("uncorrected", "v-uncorrected") else 1 - b2**t
    divisor = {"eps-inside": np.sqrt(v / c2 + eps), "keras-eps": (np.sqrt(v) + eps) / c2**0.5}
    w = w - lr * (m / c1) / divisor.get(bug, np.sqrt(v / c2) + eps)
    return w - lr * decay * w if bug == "late-decay" else w


def sgd(w, g, s, t, lr=0.1, momentum=0.9, dampening=0.0, decay=0.0, bug=""):
    g = -g if bug == "ascent" else g + decay * w
    if bug in ("rate-inside", "keras"):
        sign = -1 if bug == "keras" else 1
        b = s["momentum_buffer"] = momentum * s.get("momentum_buffer", 0) + sign * lr * g
        return w - sign * b
    b = s["momentum_buffer"] = momentum * s["momentum_buffer"] + (1 - dampening) * g if s else g
    return w - lr * (g + momentum * b if bug == "nesterov" else b)


def rmsprop(w, g, s, t, lr=1e-2, alpha=0.9, eps=1e-6, bug=""):
    v = s["square_avg"] = alpha * s.get("square_avg", 0) + (1 - alpha) * g**2
    v = v / (1 - alpha**t) if bug == "corrected" else v
    return w - lr * g / (np.sqrt(v + eps) if bug == "eps-inside" else np.sqrt(v) + eps)


def adagrad(w, g, s, t, lr=0.1, eps=1e-6, start=0.0, bug=""):
    v = s["sum"] = s.get("sum", start) + g**2
    return w - lr * g / (np.sqrt(v + eps) if bug == "eps-inside" else np.sqrt(v) + eps)


def adamax(w, g, s, t, lr=1e-2, b1=0.9, b2=0.999, eps=1e-6, bug=""):
    m = s["exp_avg"] = b1 * s.get("exp_avg", 0) + (1 - b1) * g
    inside, outside = (0, eps) if bug == "keras-eps" else (eps, 0)
    u = s["exp_inf"] = np.maximum(b2 * s.get("exp_inf", 0), np.abs(g) + inside)
    return w - lr / (1 - b1**t) * m / (u + outside)


def adadelta(w, g, s, t, lr=1.0, rho=0.9, eps=1e-6):
    v = s["square_avg"] = rho * s.get("square_avg", 0) + (1 - rho) * g**2
    d = np.sqrt(s.get("acc_delta", 0) + eps) / np.sqrt(v + eps) * g
    s["acc_delta"] = rho * s.get("acc_delta", 0) + (1 - rho) * d**2
    return w - lr * d


SPECS = {
    adamw: "torch.optim.AdamW(params, lr=1e-2, eps=1e-6, weight_decay=0.1)",
    sgd: "torch.optim.SGD(params, lr=0.1, momentum=0.9)",
    rmsprop: "torch.optim.RMSprop(params, lr=1e-2, alpha=0.9, eps=1e-6)",
    adagrad: "torch.optim.Adagrad(params, lr=0.1, eps=1e-6)",
    adamax: "torch.optim.Adamax(params, lr=1e-2, eps=1e-6)",
    adadelta: "torch.optim.Adadelta(params)",
}

# A name, the kernel, its bug, the kind of cause, and words that the message must have.
BUGS = [
    ("adam-eps-inside", adamw, {"bug": "eps-inside"}, "convention", "inside the square root"),
    ("adam-keras-eps", adamw, {"bug": "keras-eps"}, "convention", "keras.optimizers.Adam"),
    ("adam-uncorrected", adamw, {"bug": "uncorrected"}, "convention", "no bias correction"),
    ("adam-v-uncorrected", adamw, {"bug": "v-uncorrected"}, "convention", "first moment only"),
    ("adam-coupled", adamw, {"bug": "coupled"}, "convention", "has coupled weight decay"),
    ("adam-late-decay", adamw, {"bug": "late-decay"}, "convention", "after the update"),
    ("adam-unscaled-decay", adamw, {"bug": "unscaled-decay"}, "convention", "by the rate"),
    ("adam-nesterov", adamw, {"bug": "nesterov"}, "convention", "Nesterov"),
    ("adam-one-ahead", adamw, {"ahead": 1}, "count", "1 too high"),
    ("adam-far-ahead", adamw, {"ahead": 40}, "count", "40 too high"),
    ("adam-rate", adamw, {"lr": 0.03}, "hyperparameter", "lr = 0.03,"),
    ("adam-b1", adamw, {"b1": 0.85}, "hyperparameter", "= 0.85,"),
    ("adam-b2", adamw, {"b2": 0.99}, "hyperparameter", "betas[1] (b2) = 0.99,"),
    ("adam-eps", adamw, {"eps": 1e-8}, "hyperparameter", "eps = 1e-08,"),
    ("adam-no-decay", adamw, {"decay": 0}, "hyperparameter", "weight_decay = 0,"),
    ("adam-b2-cut", adamw, {"b2": 0.99609375}, "precision", "0.99609375"),
    ("adam-m-stored-short", adamw, {"bug": "m-stored-short"}, "precision", "exp_avg in bfloat16"),
    ("adam-v-used-short", adamw, {"bug": "v-used-short"}, "precision", "exp_avg_sq in bfloat16"),
    ("sgd-nesterov", sgd, {"bug": "nesterov"}, "convention", "Nesterov"),
    ("sgd-ascent", sgd, {"bug": "ascent"}, "convention", "opposite sign"),
    ("sgd-momentum", sgd, {"momentum": 0.95}, "hyperparameter", "momentum = 0.95,"),
    ("sgd-dampened", sgd, {"dampening": 0.9}, "hyperparameter", "dampening = 0.9,"),
    ("sgd-stray-decay", sgd, {"decay": 0.01}, "hyperparameter", "(coupled) = 0.01,"),
    ("rmsprop-eps-inside", rmsprop, {"bug": "eps-inside"}, "convention", "optax.rmsprop"),
    ("rmsprop-corrected", rmsprop, {"bug": "corrected"}, "convention", "has a bias correction"),
    ("rmsprop-alpha", rmsprop, {"alpha": 0.99}, "hyperparameter", "= 0.99,"),
    ("adagrad-eps-inside", adagrad, {"bug": "eps-inside"}, "convention", "keras.optimizers.Adagrad"),
    ("adagrad-odd-rate", adagrad, {"lr": 0.1234}, "hyperparameter", "lr = 0.1234,"),
    ("adamax-keras-eps", adamax, {"bug": "keras-eps"}, "convention", "keras.optimizers.Adamax"),
    ("adamax-one-ahead", adamax, {"ahead": 1}, "count", "1 too high"),
    ("adadelta-rho", adadelta, {"rho": 0.95}, "hyperparameter", "rho = 0.95,"),
    ("adadelta-eps", adadelta, {"eps": 1e-7}, "hyperparameter", "eps = 1e-07,"),
]


def run(kernel, w, grads, slots=None, count=0, ahead=0, **settings):
    slots = dict(slots or {})
    for t, g in enumerate(grads, count + 1):
        w = kernel(w, g, slots, t + ahead, **settings)
    return w, slots


def drawn(dtype, shape=(300,), updates=3, seed=0):
    random = np.random.default_rng(seed)
    w = random.normal(size=shape) * 10 ** random.uniform(-3, 0, shape)
    sizes = 10 ** random.uniform(-7, 0, shape) * (random.random(shape) > 0.05)
    return w.astype(dtype), [(sizes * random.normal(size=shape)).astype(dtype) for _ in range(updates)]
