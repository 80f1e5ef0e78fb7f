"""Runs optimizers of legacy Keras, Addons, Model Garden, TensorFlow's ops or Paddle."""

import importlib
import json
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

question = json.loads(Path(sys.argv[1]).read_text())


def bare_package(name):
    """Lets a package's modules be imported without its `__init__`, whose other imports are not installed."""
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = [str(Path(np.__file__).parent.parent.joinpath(*name.split(".")))]
    return package


def tf_gradient(g, w):
    if isinstance(g, dict):
        return tf.IndexedSlices(tf_gradient(g["values"], w), tf.constant(g["indices"]), tf.constant(w.shape))
    return None if g is None else tf.constant(g, w.dtype)


def run_keras(case):
    tf_keras.backend.set_floatx(case["dtype"])
    params = {name: tf.Variable(w, dtype=case["dtype"], name=name) for name, w in case["params"].items()}
    if not case["spec"].startswith("{"):
        optimizer = eval(case["spec"])
    else:
        spec = json.loads(case["spec"])
        legacy = spec.pop("use_legacy_optimizer", True)
        factory = optimizer_factory.OptimizerFactory(optimization_config.OptimizationConfig(spec))
        optimizer = factory.build_optimizer(factory.build_learning_rate(), use_legacy_optimizer=legacy)
        if "ema" in spec:
            optimizer.shadow_copy(SimpleNamespace(trainable_variables=list(params.values())))
    for grads in case["grads"]:
        optimizer.apply_gradients([(tf_gradient(grads[name], w), w) for name, w in params.items()])
    found = dict(params)
    for owner in (optimizer, getattr(optimizer, "_optimizer", None)):
        for slot in owner.get_slot_names() if hasattr(owner, "get_slot_names") else ():
            found |= {f"{slot}/{name}": owner.get_slot(w, slot) for name, w in params.items()}
    lists = {
        "momentums": "momentum",
        "_momentums": "momentum",
        "_velocities": "velocity",
        "_velocity_hats": "velocity_hat",
    }
    for attribute, slot in (lists | {"_accumulators": "accumulator", "_average_gradients": "average_gradient"}).items():
        found |= {
            f"{slot}/{name}": value for name, value in zip(params, getattr(optimizer, attribute, ()), strict=False)
        }
    return {key: value.numpy().astype(float).tolist() for key, value in found.items()}


def run_op(case):
    name, _, arguments = case["spec"].partition("(")
    scalars, found = eval(f"dict({arguments}"), {}
    for key, start in case["params"].items():
        w = found[key] = tf.Variable(start, dtype=case["dtype"])
        slots = (
            ["m", "v"] if "Adam" in name else ["accum", "linear"] if "Ftrl" in name else ["accum"] * ("Adagrad" in name)
        )
        found |= {f"{slot}/{key}": tf.Variable(tf.zeros_like(w)) for slot in slots}
        for t, grads in enumerate(case["grads"], 1):
            g = tf_gradient(grads[key], w)
            given = (
                {"grad": g.values, "indices": g.indices} if "Sparse" in name else {"delta" if not slots else "grad": g}
            )
            numbers = {f"beta{i}_power": scalars[f"beta{i}"] ** t for i in (1, 2) if "Adam" in name} | scalars
            given |= {k: v if isinstance(v, bool) else tf.constant(v, w.dtype) for k, v in numbers.items()}
            eval(name)(var=w.handle, **{slot: found[f"{slot}/{key}"].handle for slot in slots}, **given)
    return {key: value.numpy().astype(float).tolist() for key, value in found.items()}


def run_paddle(case):
    params = {}
    for name, w in case["params"].items():
        params[name] = paddle.create_parameter(np.shape(w), case["dtype"])
        params[name].set_value(np.array(w, case["dtype"]))
    optimizer = eval(case["spec"], {"paddle": paddle, "params": list(params.values()), **params})
    for grads in case["grads"]:
        for name, w in params.items():
            w.grad = paddle.to_tensor(np.array(grads[name], case["dtype"]))
        optimizer.step()
    found = dict(params)
    for name, w in params.items():
        found |= {f"{slot}/{name}": each[w.name] for slot, each in optimizer._accumulators.items() if w.name in each}
    return {key: value.numpy().astype(float).tolist() for key, value in found.items()}


def attempt(case):
    spec = case["spec"]
    try:
        return (run_paddle if spec.startswith("paddle") else run_op if spec.startswith("tf.raw") else run_keras)(case)
    except Exception as error:  # one case that the framework refuses should not hide the others
        return f"{type(error).__name__}: {error}"


if question["environment"] == "paddle":
    import paddle
else:
    import tensorflow as tf
    import tf_keras

    bare_package("official.modeling.optimization")
    optimization_config = importlib.import_module("official.modeling.optimization.configs.optimization_config")
    optimizer_factory = importlib.import_module("official.modeling.optimization.optimizer_factory")

    for package in ("tensorflow_addons", "tensorflow_addons.utils"):
        bare_package(package)
    bare_package("tensorflow_addons.optimizers").KerasLegacyOptimizer = tf_keras.optimizers.legacy.Optimizer
    types = bare_package("tensorflow_addons.utils.types")
    types.FloatTensorLike = types.TensorLike = object
    modules = [
        f"tensorflow_addons.optimizers.{name}" for name in ("conditional_gradient", "lamb", "weight_decay_optimizers")
    ]
    tfa = SimpleNamespace(
        optimizers=SimpleNamespace(**{k: v for m in modules for k, v in vars(importlib.import_module(m)).items()})
    )

Path(sys.argv[2]).write_text(json.dumps([attempt(case) for case in question["cases"]]))
