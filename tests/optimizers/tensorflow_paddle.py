"""The cases that are put to legacy Keras, Addons, Model Garden, TensorFlow's ops and Paddle.

These frameworks round settings to float32, so the settings here are ones that float32 holds exactly.
"""

import json
from pathlib import Path

RECORDING = Path(__file__).with_name("recorded_tensorflow_paddle.jsonl")
RATE = {"type": "stepwise", "stepwise": {"boundaries": [2], "values": [0.25, 0.0625]}}
LEGACY, OPS, PADDLE = "tf_keras.optimizers.legacy.", "tf.raw_ops.Resource", "paddle.optimizer."


def garden(kind, ema=None, legacy=True, **settings):
    config = {"optimizer": {"type": kind, kind: settings}, "learning_rate": RATE}
    return json.dumps(config | ({"ema": ema} if ema else {}) | ({} if legacy else {"use_legacy_optimizer": False}))


def two_groups(call, settings):
    groups = f"[{{'params': [tall, wide]}}, {{'params': [bias], 'learning_rate': 0.5, {settings}}}]"
    return PADDLE + call.replace("GROUPS", groups)


def cases(*specs, **more):
    return [{"spec": spec, **more} for spec in specs]


_DECAYING = "tf_keras.optimizers.schedules.ExponentialDecay(0.25, 2, 0.5)"
_ROW_WISE = [
    garden("rmsprop", legacy=False, rho=0.75, epsilon=0.0625),
    garden("rmsprop", legacy=False, rho=0.75, epsilon=0.0625, momentum=0.5, centered=True, clipnorm=0.5),
    garden("adagrad", legacy=False, epsilon=0.0625, initial_accumulator_value=0.25),
    garden("adam", legacy=False, beta_1=0.75, beta_2=0.875, epsilon=0.0625, amsgrad=True, clipvalue=0.5),
    garden("sgd_experimental", momentum=0.75, nesterov=True, clipvalue=0.25, global_clipnorm=1.0),
    garden("adamw_experimental", weight_decay=0.125, beta_1=0.75, beta_2=0.875),
    garden("sgd", ema={"average_decay": 0.25}, momentum=0.5, decay=0.25),
    garden("adam", ema={"average_decay": 0.75, "start_step": 3, "dynamic_decay": False}, beta_1=0.75, beta_2=0.875),
    garden("lamb", weight_decay_rate=0.25, exclude_from_weight_decay=["bi.s"], beta_1=0.75, beta_2=0.875),
    garden(
        "lamb",
        beta_1=0.75,
        beta_2=0.875,
        weight_decay_rate=0.25,
        exclude_from_weight_decay=["bias"],
        exclude_from_layer_adaptation=["^w"],
    ),
    f"{LEGACY}SGD({_DECAYING}, 0.75, True, clipvalue=0.5, clipnorm=1.0)",
    f"{LEGACY}RMSprop(0.125, 0.75, epsilon=0.0625, centered=True)",
    f"{LEGACY}RMSprop(0.125, 0.75, 0.5, 0.0625, decay=0.25)",
    f"{LEGACY}Adam(0.125, 0.75, 0.875, 0.0625, True, global_clipnorm=1.0)",
    f"{LEGACY}Adagrad(0.125, 0.25, 0.0625)",
    f"{LEGACY}Ftrl(0.5, -0.75, 0.25, 0.125, 0.25, l2_shrinkage_regularization_strength=0.125, beta=0.5)",
    "tfa.optimizers.ConditionalGradient(tf.constant(0.75, 'float64'), lambda: 0.5, 0.0625)",
    "tfa.optimizers.ConditionalGradient(0.75, 0.5, ord='nuclear')",
    "tfa.optimizers.LAMB(0.125, 0.75, 0.875, 0.0625, 0.25, exclude_from_layer_adaptation=['tall'])",
]
_FTRL = "lr=0.5, l1=0.125, l2=0.25, lr_power=-0.75"
_CLIP = "grad_clip=paddle.nn.ClipGradByGlobalNorm(0.5)"

CASES = {
    "tensorflow": [
        *cases(*_ROW_WISE),
        *cases(*_ROW_WISE, sparse=True),
        *cases(
            garden("adamw", weight_decay_rate=0.25, exclude_from_weight_decay=["i"], include_in_weight_decay=["wide"]),
            garden("lars", eeta=0.25, weight_decay_rate=0.25, exclude_from_weight_decay=["bias"], nesterov=True),
            garden("lars", eeta=0.25, classic_momentum=False, exclude_from_layer_adaptation=["tall"]),
            "tfa.optimizers.AdamW(0.125, 0.25, exclude_from_weight_decay=['bias'])",
            "tfa.optimizers.SGDW(0.125, 0.25, 0.5)",
            dtype="float32",
        ),
        *(
            {"spec": OPS + spec, "dtype": dtype, "sparse": "Sparse" in spec}
            for dtype in ("float64", "float16")
            for spec in (
                "ApplyGradientDescent(alpha=0.125)",
                "ApplyAdagradV2(lr=0.25, epsilon=0.125)",
                "SparseApplyAdagradV2(lr=0.25, epsilon=0.125)",
                f"ApplyFtrl({_FTRL})",
                f"SparseApplyFtrlV2({_FTRL}, l2_shrinkage=0.125, multiply_linear_by_lr=True)",
                "ApplyAdam(lr=0.125, beta1=0.75, beta2=0.875, epsilon=0.0625, use_nesterov=True)",
            )
        ),
    ],
    "paddle": [
        *cases(
            two_groups(
                "RMSProp(0.125, 0.75, 0.0625, 0.5, parameters=GROUPS)", "'rho': 0.5, 'centered': True, 'momentum': 0.25"
            ),
            two_groups(
                f"RMSProp(0.125, 0.75, 0.0625, parameters=GROUPS, weight_decay=0.125, {_CLIP})",
                "'weight_decay': 0.25, 'epsilon': 0.125",
            ),
            two_groups(
                "Momentum(0.125, 0.75, GROUPS, weight_decay=0.125)",
                "'momentum': 0.5, 'use_nesterov': True, 'weight_decay': 0.25",
            ),
            f"{PADDLE}Momentum(0.125, 0.75, params, True, paddle.regularizer.L1Decay(0.125))",
            two_groups(f"SGD(0.125, GROUPS, {_CLIP})", "'grad_clip': paddle.nn.ClipGradByValue(0.25)"),
            two_groups("Adam(0.125, 0.75, 0.875, 0.0625, GROUPS, amsgrad=True)", "'beta1': 0.5, 'weight_decay': 0.25"),
            two_groups("AdamW(0.125, 0.75, 0.875, 0.0625, GROUPS, 0.125)", "'beta2': 0.5, 'weight_decay': 0.25"),
            two_groups("Adamax(0.125, 0.75, 0.875, 0.0625, GROUPS)", "'epsilon': 0.25"),
            two_groups("Adagrad(0.125, 0.0625, GROUPS)", "'initial_accumulator_value': 0.25"),
            two_groups("Adadelta(1.0, 0.0625, 0.75, GROUPS)", "'rho': 0.5"),
            two_groups("Lamb(0.125, 0.25, 0.75, 0.875, 0.0625, GROUPS)", "'lamb_weight_decay': 0.0"),
        ),
    ],
}
