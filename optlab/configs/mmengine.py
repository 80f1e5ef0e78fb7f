"""MMEngine: `optim_wrapper`, `param_scheduler` and the loop of `train_cfg`, as its Runner puts them together."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from optlab.configs import lengths, updates
from optlab.configs.config import Config
from optlab.specs import registry
from optlab.specs.calls import Argument, Call, Recipe
from optlab.specs.notes import note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import Positive, Rate, Steps
from optlab_schedules.errors import brief
lazy from optlab.configs import inheritance

NAME = "MMEngine"
WRAPPERS = ("OptimWrapper", "AmpOptimWrapper", "ApexOptimWrapper")
SAMPLERS = ("DefaultSampler", "InfiniteSampler")


@dataclass(frozen=True)
class Loop:
    """Its lengths, where they are known. An iteration is a batch, which under accumulation is less than an update."""

    by_epoch: bool
    epochs: int | None
    iterations: int | None
    epoch_length: int | None
    accumulation: int

    def updates(self, iterations: int | None) -> int | None:
        return iterations and lengths.divide_up(iterations, self.accumulation)


def recognises(config: Config) -> bool:
    return config.has("param_scheduler", "optim_wrapper", "lr_config", "_base_")


def read(config: Config) -> Recipe:
    if config.has("_base_"):  # YAML or JSON; Python comes with its bases merged in
        config = Config.of(config.source, config.request, inheritance.composed(config.source, config.request, False))
    config["lr_config"].refuse("is MMCV's older form, whose hooks compute other rates. Write it as a param_scheduler")
    wrapper = config["optim_wrapper"]
    wrapper.expect_block()
    if parts := [part.path for part in wrapper.search(lambda block: "optimizer" in block) if part.path != wrapper.path]:
        raise wrapper.error(f"holds an optimizer for each part of the model ({brief(', '.join(parts))}). Keep one.")
    if not (wrapper["optimizer"].exists or config["param_scheduler"].exists):
        raise config.error("it has no optim_wrapper and no param_scheduler. Give the config that has them as bases.")
    updates.per_tensor_rates([wrapper["paramwise_cfg"], wrapper["constructor"]])
    loop, rate = _loop(config), _rate(config)
    optimizer = _optimizer(wrapper, rate) if config.request.kind != "schedule" and wrapper["optimizer"].exists else None
    schedule = _schedule(config, loop, rate) or (None if optimizer or not rate else updates.constant(rate))
    steps, per_epoch = loop.updates(loop.iterations), loop.updates(loop.epoch_length)
    scaled = rate is not None and "lr" in rate.uses
    return Recipe(optimizer, schedule, steps=steps, epochs=loop.epochs, steps_per_epoch=per_epoch, uses_lr=scaled)


def _type(block: Config, default: str = "") -> str:
    """Without the scope that MMEngine's own names may have."""
    block.expect_block()
    return str(block["type"].get(str, default)).removeprefix("mmengine.")


def _loop(config: Config) -> Loop:
    request, loop = config.request, config["train_cfg"]
    epochs, iterations = loop["max_epochs"].get(Steps), loop["max_iters"].get(Steps)
    by_epoch = loop["by_epoch"].get(bool, "Iter" not in _type(loop) and bool(epochs or not iterations))
    accumulation = config["optim_wrapper.accumulative_counts"].get(Steps, 1)
    if request.steps_per_epoch:
        epoch_length: int | None = request.steps_per_epoch * accumulation
    else:
        epoch_length = lengths.if_known(request, lambda: _epoch_length(config))
    if by_epoch:
        iterations = epochs and epoch_length and epochs * epoch_length
    return Loop(by_epoch, epochs if by_epoch else None, iterations, epoch_length, accumulation)


def _epoch_length(config: Config) -> int:
    loader = config["train_dataloader"]
    sampler = loader["sampler"]
    wrappers = loader["dataset"].search(lambda block: "dataset" in block)
    uneven = [key["type"] for key in wrappers if _type(key) != "RepeatDataset"]
    examples = lengths.examples(config, uneven + [sampler["type"]] * (_type(sampler, SAMPLERS[0]) not in SAMPLERS))
    examples *= math.prod(wrapper["times"].get(Steps, 1) for wrapper in wrappers)
    if not (size := loader["batch_size"]).exists:
        raise size.gap(f"is missing. Give it with --set {size.path}=N, or give --steps-per-epoch N.", NoLength)
    batch, processes = size.get(Steps), lengths.processes(config.request)
    drop_last = loader.first("batch_sampler.drop_last", "drop_last").get(bool, False)
    count = lengths.batches(lengths.divide_up(examples, processes), batch, drop_last)
    return lengths.counted(config, count, examples=examples, batch=batch, processes=processes)


def _rate(config: Config) -> Argument | None:
    request, written, scaling = config.request, config["optim_wrapper.optimizer.lr"], config["auto_scale_lr"]
    if not scaling["enable"].get(bool):
        if scaling.exists:
            note("auto_scale_lr is off; if the run had --auto-scale-lr, give --set auto_scale_lr.enable=True")
        return written.argument if written.exists else None
    needed = (scaling["base_batch_size"], config["train_dataloader.batch_size"], *[written] * (request.lr is None))
    for key in (key for key in needed if not key.exists):
        raise key.gap(f"is missing, and auto_scale_lr needs it. Give it with --set {key.path}=VALUE.")
    if request.processes is None:
        raise scaling.gap("scales the rate by the batch of all processes. Give their number with --processes N.")
    factor = request.processes * needed[1].get(Steps) / needed[0].get(Steps)
    note(f"auto_scale_lr multiplies the rate by {factor:g}")
    rate = written.get(Rate) if request.lr is None else request.lr
    return Argument(rate * factor, written.place, written.path, frozenset({"lr"}))


def _schedule(config: Config, loop: Loop, rate: Argument | None) -> Call | None:
    hook = config["default_hooks.param_scheduler"]
    if "param_scheduler" in config["default_hooks"].written and _type(hook) != "ParamSchedulerHook":
        raise hook.error("is not ParamSchedulerHook, so other code sets the rate, which optlab cannot see.")
    listed = config["param_scheduler"]
    blocks = listed.elements()
    if config.request.kind == "schedule":  # those of other settings leave the rate alone
        blocks = [block for block in blocks if block["param_name"].get(str, "lr") in ("lr", "momentum")]
    if not (members := [_member(block, loop, rate) for block in blocks]):
        note("there is no param_scheduler, so the rate is constant")
        return None
    given: dict[str, Any] = {"schedulers": members, "max_epochs": loop.epochs, "max_iters": loop.iterations}
    if any("Momentum" in member.name or "param_name" in member.keywords for member in members):
        given["momentum"] = config["optim_wrapper.optimizer"].first("momentum", "betas.0").value
    if loop.accumulation == 1:
        return Call("mmengine.param_scheduler", place=listed.place).given(**given, runner=True)
    if loop.iterations is None and config.request.steps:
        given["max_iters"] = config.request.steps * loop.accumulation
    call = Call("mmengine.accumulating", place=listed.place)
    return call.given(**given, accumulative_counts=loop.accumulation, epoch_length=loop.epoch_length)


def _member(block: Config, loop: Loop, rate: Argument | None) -> Call:
    kind = _type(block)
    if "." in kind or not registry.find(name := f"mmengine.optim.{kind}", "schedule"):
        raise block["type"].error(f"is {brief(kind) or 'missing'}, and must be one of MMEngine's own schedulers.")
    if not loop.by_epoch and block["by_epoch"].get(bool, True) and not block["convert_to_iter_based"].on:
        raise block.error("counts epochs, but the loop counts iterations, so it never advances. Write by_epoch=False.")
    call = block.call(name, "type", "_scope_")
    return call.given(optimizer=updates.holding(rate)) if rate else call


def _optimizer(wrapper: Config, rate: Argument | None) -> Call | None:
    if _type(wrapper, WRAPPERS[0]) not in WRAPPERS:
        raise wrapper["type"].error(f"is {brief(_type(wrapper))}, which optlab does not compute. Write OptimWrapper.")
    block, clip = wrapper["optimizer"], wrapper["clip_grad"]
    kind = _type(block)
    if "." in kind or not registry.find(name := f"torch.optim.{kind}", "optimizer"):
        raise block["type"].error(
            f"is {brief(kind) or 'missing'}, which is none of torch's. Choose one with --set {block.path}.type=AdamW."
        )
    call = block.call(name, "type", "_scope_").given(**({"lr": rate} if rate else {}))
    clip.expect_block(["type", "max_norm", "norm_type", "clip_value", "error_if_nonfinite", "foreach"])
    if clip["norm_type"].get(float, 2) != 2:
        clip["norm_type"].refuse("is not 2, and optlab clips only by that norm")
    by = clip["type"].get(Literal["norm", "value"], "norm")
    return updates.clipped(call, clip["max_norm" if by == "norm" else "clip_value"].get(Positive), by)
