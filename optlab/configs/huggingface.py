"""Hugging Face: the Trainer's arguments, or those of one of TRL's trainers, as a file or as a call."""

from dataclasses import replace

from optlab.configs import deepspeed
from optlab.configs.config import Config
from optlab.configs.trainer import Trainer
from optlab.specs.calls import Call, Recipe, Unknown
from optlab.specs.overrides import NoLength
from optlab.specs.request import Request
from optlab_schedules.errors import SpecError

NAME = "Hugging Face"
OWN_KEYS = ("lr_scheduler_type", "num_train_epochs", "per_device_train_batch_size", "lr_scheduler_kwargs")
SHARED_KEYS = ("learning_rate", "warmup_steps", "warmup_ratio", "max_steps", "optim")
"""The Trainer's, and many a script's too."""
SECTIONS = ("training_args", "training_arguments")
TRL_KEYS = ("use_peft", "loss_type", "max_prompt_length", "max_completion_length", "dataset_text_field", "packing")
_ENUMERATIONS = (["SchedulerType"], ["OptimizerNames"])
DEFAULT_RATES = {  # by the name of the class
    **dict.fromkeys(["TrainingArguments", "Seq2SeqTrainingArguments"], 5e-5),
    **dict.fromkeys(["SFTConfig", "GKDConfig"], 2e-5),
    **dict.fromkeys(["DPOConfig", "KTOConfig", "ORPOConfig", "CPOConfig", "GRPOConfig", "RLOOConfig"], 1e-6),
    **dict.fromkeys(["OnlineDPOConfig", "NashMDConfig", "XPOConfig", "BCOConfig"], 5e-7),
    "RewardConfig": 1e-4,
    "PRMConfig": 1e-5,
}


class Generating(Trainer):
    """TRL's trainers that sample their own batches."""

    def examples(self) -> int:
        raise self.args.gap("this trainer generates its own batches. Give the run's length with --steps N.", NoLength)


def recognises(config: Config) -> bool:
    if section(config) is not config:
        return True
    shared = [key for key in SHARED_KEYS if isinstance(config.data.get(key), str | int | float)]
    telling = len(shared) > 1 or config.has("model_name_or_path", *TRL_KEYS)
    return config.has(*OWN_KEYS) or (bool(shared) and (telling or Trainer(config).fits()))


def section(config: Config) -> Config:
    named = config.search(lambda block: is_arguments(block.get("_target_")))
    nested = [config[name] for name in SECTIONS if config.has(*(f"{name}.{k}" for k in (*OWN_KEYS, "learning_rate")))]
    return next(iter(named + nested), config)


def is_arguments(name: object) -> bool:
    path, _, short = str(name).rpartition(".")
    return short in DEFAULT_RATES and path.partition(".")[0] in ("", "transformers", "trl")


def read(config: Config) -> Recipe:
    args = section(replace(config, syntax="omegaconf"))
    args["total_episodes"].refuse("is for TRL's PPO, whose loop optlab does not follow")
    if is_arguments(name := args["_target_"].data):
        return _run(args, name)
    # A file does not say which of TRL's trainers it is for, and their default rates differ.
    return deepspeed.run(Trainer(args, learning_rate=None) if args.has(*TRL_KEYS) else Trainer(args))


def read_call(call: Call, request: Request) -> Recipe:
    if len(call.arguments) > 1:
        raise SpecError(f"{call.name} takes only output_dir by position here. Name the rest.", place=call.place)
    members = {  # of an enumeration
        key: replace(argument, value=argument.value.text.rpartition(".")[2].lower())
        for key, argument in call.keywords.items()
        if isinstance(argument.value, Unknown) and argument.value.text.split(".")[-2:-1] in _ENUMERATIONS
    }
    return _run(Config.of_call(call.given(**members), request), call.name)


def _run(args: Config, name: str) -> Recipe:
    short = name.rpartition(".")[2]
    trainer = Generating if short in ("GRPOConfig", "RLOOConfig") else Trainer
    return deepspeed.run(trainer(args, learning_rate=DEFAULT_RATES[short]))
