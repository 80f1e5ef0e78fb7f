"""Seeded random calls of any registered optimizer, drawn from its signature, and inputs to run them on."""

import math
import random
from typing import Literal, get_args, get_origin

import numpy as np

import optlab
from optlab.specs import registry
from optlab.specs.parameters import Parameters, Refused, Role
from optlab.specs.signatures import REQUIRED

MATRICES = {"tall": (3, 2), "wide": (2, 3)}
TENSORS = {**MATRICES, "bias": (2,)}


def between(low, high):
    return lambda rng: float(f"{rng.uniform(low, high):.3g}")


def one_of(*values):
    return lambda rng: rng.choice(values)


def pair(first, second):
    return lambda rng: (first(rng), second(rng))


class Code(str):
    __repr__ = str.__str__


# Far from the defaults, so that a setting in the wrong place shows. A number that is not listed is a small one.
SMALL, BETA = between(0.02, 0.2), between(0.5, 0.9)
DRAWS = {
    "b1 b2 b3 beta1 beta2 beta3 beta_1 beta_2 adam_b1 adam_b2 adam_beta_1 adam_beta_2 beta rho alpha": BETA,
    "momentum ema_momentum decay decay_rate": BETA,
    "betas adam_betas": pair(BETA, BETA),
    "etas": pair(BETA, between(1.1, 1.5)),
    "step_sizes": pair(between(0.01, 0.03), between(0.1, 0.2)),
    "beta2_decay beta_2_decay lr_power learning_rate_power": between(-0.9, -0.3),
    "d clip_threshold clipping_threshold": between(1.0, 1.2),
    "threshold": between(4.1, 5.0),
    "clipnorm global_clipnorm clipvalue clip_grad_norm_ clip_grad_value_ clip_norm clip_value": between(0.3, 1.0),
    "ns_steps warmup_steps t0 gradient_accumulation_steps ema_overwrite_frequency every_k_schedule": one_of(2, 3),
    "min_dim_size_to_factor": one_of(2, 3),
    "decay_offset": one_of(-3),
    "loss_scale_factor estim_lr_coef d_coef": one_of(4.0, 8.0),
    "ns_coefficients": one_of((1.875, -1.25, 0.375)),
    "ns_coeffs": one_of((1.875, -1.25, 0.375), [(2.0, -1.5, 0.5), (1.875, -1.25, 0.375)], "standard"),
    "muon_a": one_of(3.3),
    "muon_b": one_of(-4.7),
    "muon_c": one_of(2.0),
    "adjust_lr_fn": one_of("original", "match_rms_adamw", "spectral_unclamped"),
    "exclude_layers exclude_from_weight_decay exclude_from_layer_adaptation include_in_weight_decay": one_of(["wide"]),
    "mask weight_decay_mask trust_ratio_mask": one_of({"tall": True, "wide": False, "bias": True}),
    "opt optimizer": one_of(Code("optax.chain(optax.clip(0.5), optax.adamw(optax.linear_schedule(0.1, 0.02, 4)))")),
    "grad_clip": one_of(Code("paddle.nn.ClipGradByGlobalNorm(0.5)")),
    "ema": one_of(Code("garden.ema(0.8)")),
}
DRAWS = {name: draw for names, draw in DRAWS.items() for name in names.split()}
LEFT_AT_DEFAULT = {
    "mu_dtype",
    "accumulator_dtype",
    "dtype_momentum",
    "beta1_power",
    "beta2_power",
    "fused",
    "update_slots",
}
LINKS = (
    "optax.clip(0.3)",
    "optax.clip_by_global_norm(0.5)",
    "optax.clip_by_block_rms(0.4)",
    "optax.add_decayed_weights(0.2)",
    "optax.add_decayed_weights(optax.linear_schedule(0.3, 0.1, 4), {'tall': False, 'wide': True, 'bias': True})",
    "optax.scale_by_adam(0.7, 0.8, 0.05)",
    "optax.scale_by_rms(0.8, 0.05)",
    "optax.scale_by_trust_ratio()",
    "optax.trace(0.6)",
    "optax.trace(0.5, nesterov=True)",
    "optax.scale(0.7)",
    "optax.scale_by_schedule(optax.linear_schedule(1.0, 0.25, 4))",
)
DESCENTS = (
    "optax.scale(-0.1)",
    "optax.scale_by_learning_rate(0.1)",
    "optax.scale_by_schedule(lambda n: -0.1 / (n + 1))",
    "optax.lion(0.05)",
    "optax.rmsprop(0.05, eps=0.1, momentum=0.5)",
    "optax.adafactor(0.1, 2)",
    "optax.contrib.prodigy(estim_lr0=0.01)",
    "optax.MultiSteps(optax.adam(0.1), 2)",
)
SCHEDULES = {
    "optax": Code("optax.linear_schedule(0.125, 0.03125, 4)"),
    "keras": Code("keras.optimizers.schedules.PolynomialDecay(0.125, 4, 0.03125)"),
}


def optimizers(framework=None):
    return [entry for entry in registry.entries(framework) if entry.kind == "optimizer" and not entry.plugin]


def rate_of(entry):
    return next((name for name, p in entry.parameters.items() if p.has(Role.OPTIMIZER_RATE)), None)


def _draw(entry, parameter, rng):
    if parameter.has(Role.OPTIMIZER_RATE):
        return SCHEDULES[entry.framework] if entry.framework in SCHEDULES and rng.random() < 0.4 else SMALL(rng)
    if parameter.type is bool:
        return not parameter.default
    if get_origin(parameter.type) is Literal:
        return rng.choice(get_args(parameter.type))
    if isinstance(parameter.default, tuple) and parameter.name not in DRAWS:
        return tuple(SMALL(rng) for _ in parameter.default)
    return DRAWS.get(parameter.name, SMALL)(rng)


def _attempt(entry, rng, share, fixed):
    if entry.name == "optax.chain":
        links = [*rng.sample(LINKS, rng.randint(1, 3)), rng.choice(DESCENTS)]
        return f"optax.chain({', '.join(rng.sample(links, len(links)) if rng.random() < 0.5 else links)})"
    keywords = {}
    for name, parameter in entry.parameters.items():
        idle = parameter.has(Role.IGNORED) or parameter.mark(Parameters) or parameter.mark(Refused)
        needed = parameter.default is REQUIRED or parameter.has(Role.OPTIMIZER_RATE)
        if not idle and name not in LEFT_AT_DEFAULT and (needed or rng.random() < share):
            keywords[name] = _draw(entry, parameter, rng)
    return f"{entry.name}({', '.join(f'{name}={value!r}' for name, value in (keywords | fixed).items())})"


def random_call(entry, seed, share=0.5, **fixed):
    """A call that optlab takes, with about this share of the optional arguments set."""
    rng = random.Random(f"{entry.name}/{seed}")
    for _ in range(200):
        try:
            optlab.optimizer(spec := _attempt(entry, rng, share, fixed))
        except optlab.SpecError as error:  # some arguments exclude each other
            refusal = error
        else:
            return spec
    raise AssertionError(f"DRAWS needs a value for an argument of {spec}: {refusal}")


def shapes_for(spec):
    return MATRICES if spec.startswith("torch.optim.Muon") else TENSORS


def inputs(spec, updates=7):
    """Parameters and gradients as plain lists. They are multiples of 1/128, which every type holds exactly."""
    rng = random.Random(spec)

    def tensors():
        draws = {
            name: [rng.randint(-128, 128) / 128 for _ in range(math.prod(s))] for name, s in shapes_for(spec).items()
        }
        return {name: np.reshape(draws[name], shape).tolist() for name, shape in shapes_for(spec).items()}

    return tensors(), [tensors() for _ in range(updates)]
