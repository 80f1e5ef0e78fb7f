"""Lightning's CLI, and what its Trainer does with an optimizer and a scheduler, whoever builds them."""

from dataclasses import replace
from typing import Literal

from optlab.configs import lengths, targets, updates
from optlab.configs.config import Config
from optlab.specs.calls import Recipe
from optlab.specs.notes import note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import NonNegative, Steps
from optlab_schedules.schedule import Unit

NAME = "Lightning"
CHANGE_THE_RATE = ("StochasticWeightAveraging", "LearningRateFinder", "BackboneFinetuning")
BATCH_KEYS = ("batch_size", "train_batch_size", "dataloaders.train.batch_size", "train_dataloader.batch_size")


def recognises(config: Config) -> bool:
    if config.search(lambda block: "class_path" in block):
        return True
    return config.has("fit.trainer", "seed_everything") and not config.search(targets.target)


def read(config: Config) -> Recipe:
    config = replace(config, syntax="omegaconf")
    run = config["fit"] if config.has("fit") else config
    for key in (key for key in run.written if key.startswith(("trainer.", "optimizer.", "lr_scheduler."))):
        raise run.child(key).error("is a dotted key. Write it as nested blocks, as --print_config does.")
    optimizer, scheduler = targets.choose(run)
    bare = {key: run[key] for key in ("optimizer", "lr_scheduler") if isinstance(run[key].data, str)}
    return fit(run, optimizer or bare.get("optimizer"), scheduler or bare.get("lr_scheduler"), "epoch")


def fit(run: Config, optimizer: Config | None, scheduler: Config | None, usual: Unit) -> Recipe:
    """`usual` is what advances the scheduler if no key says."""
    trainer = _arguments(run.first("trainer", "pl_trainer", "lightning.trainer"))
    trainer["auto_lr_find"].refuse("replaces the rate with one found by trial")
    for callback in _callbacks(run, trainer, *CHANGE_THE_RATE):
        callback.refuse("is a callback that changes the rate, which optlab does not compute")
    built, schedule = targets.calls(run, optimizer, scheduler)
    epochs, limit = lengths.limit(trainer["max_epochs"]), lengths.limit(trainer["max_steps"])
    per_epoch = run.request.steps_per_epoch or lengths.if_known(run.request, lambda: _per_epoch(run, trainer))
    steps = min(limit, epochs * per_epoch) if limit and epochs and per_epoch else limit
    only_epochs = epochs and not (steps or run.request.steps or built)  # a constant rate can be shown on either axis
    unit = _unit(scheduler, usual) if scheduler else "epoch" if only_epochs else "step"
    clip = trainer["gradient_clip_algorithm"].get(Literal["norm", "value"], "norm")
    built = built and updates.clipped(built, trainer["gradient_clip_val"].get(NonNegative), clip)
    return Recipe(built, schedule, steps=steps, epochs=epochs, steps_per_epoch=per_epoch, unit=unit)


def _arguments(block: Config) -> Config:
    return block["init_args"] if "class_path" in block.written else block


def _callbacks(run: Config, trainer: Config, *names: str) -> list[Config]:
    lists = (trainer["callbacks"], run["callbacks"])
    return [found for each in lists for found in each.search(lambda block: targets.target(block).endswith(names))]


def _unit(scheduler: Config, usual: Unit) -> Unit:
    around = targets.neighbours(scheduler)
    for holder in (scheduler["init_args"], *around):
        if (key := holder.first(*targets.CLOCK_KEYS)).data in ("step", "epoch"):
            if holder["frequency"].get(Steps, 1) != 1:
                holder["frequency"].refuse("skips steps of the scheduler, which optlab does not compute")
            return "step" if key.data == "step" else "epoch"
    if not scheduler.request.stepped:
        this, other = ("epoch", "update") if usual == "epoch" else ("update", "epoch")
        note(f"the scheduler is taken to step once per {this}; if the code says otherwise, give --stepped {other}")
    return usual


def _per_epoch(run: Config, trainer: Config) -> int:
    uneven = _callbacks(run, trainer, "GradientAccumulationScheduler", "BatchSizeFinder")
    examples = lengths.examples(run, [*uneven, trainer["overfit_batches"], trainer["fast_dev_run"]])
    data = _arguments(run.first("data", "datamodule"))
    if not (size := data.first(*BATCH_KEYS)).exists:
        raise size.gap(f"is missing. Give it with --set {size.path}=N, or give --steps-per-epoch N.", NoLength)
    processes, accumulation = _processes(trainer), trainer["accumulate_grad_batches"].get(Steps, 1)
    share = lengths.divide_up(examples, processes)
    each = lengths.batches(share, size.get(Steps), (size.parent or data)["drop_last"].get(bool, False))
    limit = trainer["limit_train_batches"]
    if limit.exists:  # a whole number counts batches, and a float is a share
        each = min(each, limit.get(Steps)) if isinstance(limit.value, int) else int(each * limit.get(NonNegative))
    factors = {"examples": examples, "batch": size.get(Steps), "accumulation": accumulation, "processes": processes}
    return lengths.counted(run, lengths.divide_up(each, accumulation), **factors)


def _processes(trainer: Config) -> int:
    devices = trainer["devices"].value
    if isinstance(devices, str) and "," in devices:
        devices = devices.strip(", ").split(",")
    count = len(devices) if isinstance(devices, list) else devices
    if trainer.request.processes or not isinstance(count, int) or count < 1:
        return lengths.processes(trainer.request)
    return int(count * trainer["num_nodes"].get(Steps, 1))
