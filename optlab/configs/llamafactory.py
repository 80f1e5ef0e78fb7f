"""LLaMA-Factory: the Trainer, with its own data handling and defaults for warmup-stable-decay."""

from dataclasses import replace
from typing import Any

from optlab.configs import deepspeed
from optlab.configs.config import Config
from optlab.configs.trainer import Trainer
from optlab.specs.calls import Recipe
from optlab.specs.notes import note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import Steps

NAME = "LLaMA-Factory"


class LlamaFactory(Trainer):
    uneven_keys = ("loraplus_lr_ratio", "use_galore", "use_apollo", "use_badam", "use_adam_mini", "use_muon")
    obstacles = (*Trainer.obstacles, "neat_packing")

    def examples(self) -> int:
        if self.args["stage"].data == "pt" and not self.args["packing"].exists:
            raise self.args["stage"].gap("is pt, which packs the examples. Give the length with --steps N.", NoLength)
        examples, cap = super().examples(), self.args["max_samples"]
        if examples > cap.get(Steps, examples):
            if "," in str(self.args["dataset"].data):
                raise cap.gap(f"caps each data set. Count what is left, and add --set {cap.path}=None.", NoLength)
            examples = cap.get(Steps)
        return self.without(self.args["val_size"], examples)

    def scheduler_options(self) -> dict[str, Any]:
        options, stages = super().scheduler_options(), {"num_stable_steps", "num_decay_steps"}
        if self.kind() != "warmup_stable_decay" or stages <= options.keys():
            return options
        rest = self.total() - self.warmup()
        note("LLaMA-Factory's stages default to one third stable and two thirds decay, of what follows the warmup")
        return {"num_stable_steps": rest // 3, "num_decay_steps": rest - rest // 3} | options


def recognises(config: Config) -> bool:
    telling = config.has("finetuning_type", "cutoff_len") or (config.has("stage") and config.has("template"))
    return telling and not config.has("base_model")


def read(config: Config) -> Recipe:
    if config.has("train_dataset", "lr_scheduler_config"):
        raise config.error(
            "this is for LLaMA-Factory's v1 trainer, which optlab does not follow. Write the call instead."
        )
    if not config.has("do_train", "stage", "learning_rate") and not config.request.stack:
        raise config.error("this config of LLaMA-Factory's trains nothing. Give the one for training.")
    if config["stage"].data == "ppo":
        raise config["stage"].error("is ppo, whose loop optlab does not follow. Write its scheduler as a call.")
    for key in ("use_mca", "use_megatron_bridge"):
        config[key].refuse("hands the schedule to Megatron")
    return deepspeed.run(LlamaFactory(replace(config, syntax="omegaconf")))
