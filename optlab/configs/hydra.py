"""Hydra: a composed config whose optimizer and scheduler are built from `_target_`."""

import re
from dataclasses import replace

from optlab.configs import huggingface, lengths, lightning, targets, updates
from optlab.configs.config import Config
from optlab.specs.calls import Recipe
from optlab_schedules.schedule import Unit

NAME = "Hydra"


def recognises(config: Config) -> bool:
    return bool(config.search(lambda block: "_target_" in block)) or isinstance(config.data.get("defaults"), list)


def _require_composed(config: Config) -> None:
    entries = config.data.get("defaults")
    if isinstance(entries, list) and not all(re.search(r"_self_|hydra/", str(entry)) for entry in entries):
        config["defaults"].refuse(
            "brings in other files, so this one is incomplete. Read the run's composed .hydra/config.yaml"
        )


def read(config: Config) -> Recipe:
    config = replace(config, syntax="omegaconf")
    _require_composed(config)
    flat = config.has(*huggingface.OWN_KEYS) and not any(targets.find(config).values())
    if flat or huggingface.section(config) is not config:
        return huggingface.read(config)
    optimizer, scheduler = targets.choose(config)
    recipe = lightning.fit(config, optimizer, scheduler, _likely_unit(config, scheduler) if scheduler else "step")
    recipe = replace(recipe, epochs=recipe.epochs or lengths.limit(config.first("epochs", "max_epochs", "num_epochs")))
    if recipe.optimizer:
        for key in (key for key in config.written if re.search(r"clip_?grad|grad\w*_clip|max_grad_norm", key)):
            config.child(key).refuse("is applied by the project's own code, which optlab cannot see")
        updates.per_tensor_rates([config["layer_decay"]])
    return recipe


def _likely_unit(config: Config, scheduler: Config) -> Unit:
    """The code decides. The hints are the scheduler's class, what its lengths refer to, and the trainer."""
    references = " ".join(re.findall(r"\$\{[^}]{0,200}", str(scheduler.data))).lower()
    per_update = re.search(r"OneCycleLR|CyclicLR|with_warmup|get_scheduler", targets.target(scheduler.data))
    if per_update or re.search(r"step|iter", references):
        return "step"
    by_epoch = config.has("trainer.max_epochs") or config.search(lambda block: "lightning" in targets.target(block))
    return "epoch" if "epoch" in references or by_epoch else "step"
