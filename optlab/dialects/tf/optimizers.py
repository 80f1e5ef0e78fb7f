"""`tf.raw_ops`, with or without `Resource`. Scalars go by keyword; slots come from the state, and start at zero."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypedDict, Unpack

from optlab.optimizers import Optimizer, Sparse
from optlab.rules.adagrad import Adagrad
from optlab.rules.adam import Adam
from optlab.rules.ftrl import Ftrl
from optlab.rules.sgd import SGD
from optlab.specs.parameters import Beta, FixedRate, Ignored, NonNegative, NonPositive
from optlab.specs.registry import dialect

type Op = Callable[..., Optimizer]


class Tensors(TypedDict):
    var: Ignored
    use_locking: Ignored
    name: Ignored


class DescentTensors(Tensors):
    delta: Ignored


class AdamTensors(Tensors):
    m: Ignored
    v: Ignored
    grad: Ignored


class AdagradTensors(Tensors):
    accum: Ignored
    grad: Ignored
    indices: Ignored


class FtrlTensors(AdagradTensors):
    linear: Ignored


def op(name: str) -> Callable[[Op], Op]:
    return dialect(f"tf.raw_ops.Resource{name}", f"tf.raw_ops.{name}")


def op_with_sparse_form(name: str) -> Callable[[Op], Op]:
    def add(dense: Op) -> Op:
        @wraps(dense)
        def sparse(**arguments: Any) -> Optimizer:
            return replace(dense(**arguments), sparse=Sparse("skip", "in_turn"))

        sparse.__doc__ = (
            f"{dense.__doc__} Only the listed rows change, and a repeated row is applied again, not summed."
        )
        op(f"Sparse{name}")(sparse)
        return op(name)(dense)

    return add


@op("ApplyGradientDescent")
def gradient_descent(*, alpha: FixedRate, **tensors: Unpack[DescentTensors]) -> Optimizer:
    """The rate is called alpha."""
    return Optimizer(SGD(), alpha, sparse=Sparse("skip"))


@op_with_sparse_form("ApplyAdagrad")
def adagrad(*, lr: FixedRate, update_slots: bool = True, **tensors: Unpack[AdagradTensors]) -> Optimizer:
    """Has no epsilon."""
    return adagrad_v2(lr=lr, epsilon=0.0, update_slots=update_slots)


@op_with_sparse_form("ApplyAdagradV2")
def adagrad_v2(
    *, lr: FixedRate, epsilon: NonNegative, update_slots: bool = True, **tensors: Unpack[AdagradTensors]
) -> Optimizer:
    """Epsilon is outside the root."""
    return Optimizer(Adagrad(epsilon, "outside", frozen=not update_slots), lr, {"sum": "accum"})


@op_with_sparse_form("ApplyFtrl")
def ftrl(
    *,
    lr: FixedRate,
    l1: NonNegative,
    l2: NonNegative,
    lr_power: NonPositive,
    multiply_linear_by_lr: bool = False,
    **tensors: Unpack[FtrlTensors],
) -> Optimizer:
    """Has no shrinkage."""
    return ftrl_v2(
        lr=lr, l1=l1, l2=l2, l2_shrinkage=0.0, lr_power=lr_power, multiply_linear_by_lr=multiply_linear_by_lr
    )


@op_with_sparse_form("ApplyFtrlV2")
def ftrl_v2(
    *,
    lr: FixedRate,
    l1: NonNegative,
    l2: NonNegative,
    l2_shrinkage: NonNegative,
    lr_power: NonPositive,
    multiply_linear_by_lr: bool = False,
    **tensors: Unpack[FtrlTensors],
) -> Optimizer:
    """Shrinkage enters the linear slot, and not the accumulator."""
    return Optimizer(
        Ftrl(lr_power, l1, l2, l2_shrinkage, start=0.0, linear_by_lr=multiply_linear_by_lr), lr, {"sum": "accum"}
    )


@op("ApplyAdam")
def adam(
    *,
    beta1_power: Beta | None = None,
    beta2_power: Beta | None = None,
    lr: FixedRate,
    beta1: Beta,
    beta2: Beta,
    epsilon: NonNegative,
    use_nesterov: bool = False,
    **tensors: Unpack[AdamTensors],
) -> Optimizer:
    """Epsilon is added before the bias correction. A power left out is beta^t; one that is given stays fixed."""
    rule = Adam(beta1, beta2, epsilon, "uncorrected", nesterov=use_nesterov, b1_power=beta1_power, b2_power=beta2_power)
    return Optimizer(rule, lr)
