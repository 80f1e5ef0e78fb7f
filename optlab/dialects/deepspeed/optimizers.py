"""`deepspeed.ops.adam`, which a config's Adam and AdamW become. Both compute half precision in float32."""

from dataclasses import replace
from typing import Annotated, Unpack

from optlab.dialects.optlab.base import Betas
from optlab.dialects.torch import optimizers as torch
from optlab.optimizers import Optimizer
from optlab.rules.adam import Adam
from optlab.rules.decay import coupled, decoupled
from optlab.specs.parameters import FixedRate, Ignored, NonNegative, Params, Refused
from optlab.specs.registry import dialect

PATH = "deepspeed.ops.adam."

type NoAmsgrad = Annotated[bool, Refused("DeepSpeed's own Adam has no AMSGrad")]


@dialect(PATH + "FusedAdam")
def fused_adam(
    params: Params = None,
    lr: FixedRate = 1e-3,
    bias_correction: bool = True,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    adam_w_mode: bool = True,
    weight_decay: NonNegative = 0.0,
    amsgrad: NoAmsgrad = False,
    set_grad_none: Ignored = True,
    **clips: Unpack[torch.Clips],
) -> Optimizer:
    """torch's AdamW despite its name, unless adam_w_mode=False. The bias correction can be turned off."""
    rule = Adam(*betas, eps, bias_correction="both" if bias_correction else "none")
    with_decay = decoupled if adam_w_mode else coupled
    return replace(torch.adam(None, lr, fused=True, **clips), rule=with_decay(rule, weight_decay))


@dialect(PATH + "DeepSpeedCPUAdam")
def cpu_adam(
    model_params: Params = None,
    lr: FixedRate = 1e-3,
    bias_correction: bool = True,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    amsgrad: NoAmsgrad = False,
    adamw_mode: bool = True,
    fp32_optimizer_states: bool = True,
    **clips: Unpack[torch.Clips],
) -> Optimizer:
    """As FusedAdam, with the arguments in another order, and float32 slots by default."""
    built = fused_adam(None, lr, bias_correction, betas, eps, adamw_mode, weight_decay, **clips)
    return replace(built, precision=replace(built.precision, widens_state=fp32_optimizer_states))
