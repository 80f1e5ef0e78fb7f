"""torchtune: components, and the recipe that gives the scheduler its length."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from optlab.configs import lengths, targets, updates
from optlab.configs.config import Config
from optlab.specs.calls import Recipe
from optlab.specs.parameters import NonNegative, Steps

NAME = "torchtune"


def recognises(config: Config) -> bool:
    return bool(config.search(lambda block: "_component_" in block))


def read(config: Config) -> Recipe:
    config, request = replace(config, syntax="omegaconf"), config.request
    optimizer, scheduler = (config[key] if config[key].data else None for key in ("optimizer", "lr_scheduler"))
    built, schedule = targets.calls(config, optimizer, scheduler)
    per_epoch = partial(_per_epoch, config)

    def total() -> int:
        factors: list[Callable[[], int]] = [per_epoch, partial(_epochs, config)]
        return request.steps or math.prod(request.overrides.gather(factors))

    if scheduler and schedule:
        scheduler["num_training_steps"].no_effect("the recipe works it out from the data")
        schedule = schedule.given(num_training_steps=total())
    limit = config["clip_grad_norm"]
    if built and limit.data not in ("inf", math.inf):  # which only logs the norm
        built = updates.clipped(built, limit.get(NonNegative))
    steps, each = lengths.if_known(request, total), lengths.if_known(request, per_epoch)
    return Recipe(built, schedule, steps=steps, steps_per_epoch=each)


def _epochs(config: Config) -> int:
    if not config["epochs"].exists:
        raise config["epochs"].gap("is missing. Give it with --set epochs=N, or give --steps N.")
    return int(config["epochs"].get(Steps))


def _per_epoch(config: Config) -> int:
    count, cap = config.request.steps_per_epoch, config["max_steps_per_epoch"].get(Steps)
    if count is None:
        packed = [dataset["packed"] for dataset in config["dataset"].elements()]
        examples = lengths.examples(config, [*packed, config["ppo_epochs"]])
        if not (size := config["batch_size"]).exists:
            raise size.gap("is missing. Give it with --set batch_size=N, or give --steps N.")
        batch, processes = size.get(Steps), lengths.processes(config.request)
        accumulation = config["gradient_accumulation_steps"].get(Steps, 1)
        factors = {"examples": examples, "batch": batch, "accumulation": accumulation, "processes": processes}
        count = lengths.counted(config, lengths.divide_up(examples, processes) // batch // accumulation, **factors)
    return int(min(count, cap or count))
