"""Axolotl: the Trainer under other names, with its own length, warmup and curves."""

import math

from optlab.configs import deepspeed, huggingface, lengths, updates
from optlab.configs.config import Config
from optlab.configs.trainer import Trainer
from optlab.specs.calls import Call, Recipe
from optlab.specs.notes import note
from optlab.specs.overrides import NoLength
from optlab.specs.parameters import Count, Fraction, NonNegative, Steps

NAME = "Axolotl"
COSINE_KEYS = ("cosine_min_lr_ratio", "cosine_constant_lr_ratio", "lr_quadratic_warmup")
JAGGED_KEYS = ("jagged_restart_steps", "jagged_restart_warmup_steps", "jagged_restart_anneal_steps")
OWN_KEYS = ("base_model", "sequence_len", "sample_packing", "val_set_size", *COSINE_KEYS, *JAGGED_KEYS)
SHARED_KEYS = ("lr_scheduler", "optimizer", "num_epochs", "micro_batch_size")
"""Axolotl's, and many a script's too."""


class Axolotl(Trainer):
    spellings = frozendict(
        lr_scheduler_type="lr_scheduler",
        num_train_epochs="num_epochs",
        per_device_train_batch_size="micro_batch_size",
        optim="optimizer",
    )
    own_schedulers = ("one_cycle", "rex")
    own_keys = (*COSINE_KEYS, *JAGGED_KEYS)
    uneven_keys = ("lr_groups", "embedding_lr", "embedding_lr_scale", "loraplus_lr_ratio")
    obstacles = ("sample_packing", "pretraining_dataset", "streaming", "auto_find_batch_size")

    def looks_relevant(self, key: str) -> bool:
        return super().looks_relevant(key) or key in ("relora_steps", "optim")

    def unknown_key(self, key: Config, hint: str) -> None:
        if key.path.startswith("relora_"):
            key.refuse("is from an older Axolotl, which now has jagged_restart_steps and its companions")
        if not (self.args.has(*OWN_KEYS) or self.request.stack):
            key.refuse(
                "is no key of Axolotl's, so this may be a script's own config. If it is Axolotl's, give --stack axolotl"
            )
        ours = self.spellings.get(key.path)
        key.no_effect(f"Axolotl does not read it{f'; its key is {ours}' if ours else ''}")

    def examples(self) -> int:
        if self.generates:
            raise self.args["rl"].gap("generates its own batches. Give the run's length with --steps N.", NoLength)
        return self.without(self.args["val_set_size"], super().examples())

    @property
    def generates(self) -> bool:
        return self.args["rl"].data in ("grpo", "ebft")

    def from_epochs(self) -> int:
        """Rounded once for the whole run, not in each epoch."""
        if self.request.steps_per_epoch:
            return super().from_epochs()
        examples, processes = self.examples(), lengths.processes(self.request)
        batch = self["per_device_train_batch_size"] * self["gradient_accumulation_steps"]
        batch = self.args["batch_size"].get(Steps, batch)
        total = math.ceil(examples * min(self.epochs(), 2**53) / (batch * processes))
        if total < 1:
            raise self.args["val_set_size"].error("leaves no example to train on. Check --dataset-size.")
        note(f"the run is {total} updates (examples {examples}, batch {batch}, processes {processes})")
        return int(total)

    def warmup(self) -> int:
        steps, ratio = self.key("warmup_steps"), self.key("warmup_ratio")
        if steps.on and ratio.on and steps.place != "--set":
            raise ratio.error("and warmup_steps are both given, which Axolotl refuses. Keep one.")
        if steps.exists:
            ratio.no_effect("warmup_steps is given too, and wins")
            warmup = super().warmup() if steps.on else 0
            if 0 < steps.get(NonNegative) < 1:
                return int(warmup)
        elif self.generates:
            return int(math.ceil(ratio.get(Fraction, 0.03) * self.total()))  # noqa: RUF046 - a swept value
        elif ratio.exists:
            warmup = int(ratio.get(Fraction) * self._warmup_base()) if ratio.on else 0
        else:
            warmup = min(int(0.03 * self._warmup_base()), 100)
            note(f"with no warmup key, Axolotl warms up for 3% of the run, at most 100 updates: here {warmup}")
        return 2 if warmup == 1 else int(warmup)

    def _warmup_base(self) -> int:
        """What a share is taken of. That is not `max_steps` where the epochs end sooner, or in preference training."""
        if self["max_steps"] <= 0 or self.args.first("pretraining_dataset", "streaming").on:
            return self.total()
        if self.args["rl"].on:
            if not (self.request.dataset_size or self.request.steps_per_epoch):
                raise self.args["rl"].gap(
                    "takes the warmup as a share of the epochs, not of max_steps. "
                    "Give --dataset-size N and --processes N, or --set warmup_steps=N."
                )
            return self.from_epochs()
        epochs = lengths.if_known(self.request, self.from_epochs)
        if epochs is None:
            note("the epochs are assumed to last for max_steps; if they do not, Axolotl's warmup is shorter")
        return min(self.total(), epochs or self.total())

    def schedule(self) -> Call:
        if self.args["rl"].on:
            for name in ("lr_quadratic_warmup", *JAGGED_KEYS):
                self.args[name].no_effect("Axolotl's preference and RL trainers do not get it")
        call, used = self._curve()
        if period := not self.args["rl"].on and self._count("jagged_restart_steps"):
            used += ("cosine_min_lr_ratio",)
            call = Call("axolotl.JaggedLRRestartScheduler", place=call.place).given(
                optimizer=updates.holding(self.rate()),
                inner_schedule=call,
                jagged_restart_steps=period,
                jagged_restart_warmup_steps=self._count("jagged_restart_warmup_steps") or 10,
                jagged_restart_anneal_steps=self._count("jagged_restart_anneal_steps") or 1,
                min_lr_scale=self.args["cosine_min_lr_ratio"].get(Fraction) or 0.001,
            )
        for name in (name for name in (*COSINE_KEYS, "lr_scheduler_kwargs") if name not in used):
            self.args[name].no_effect(_UNUSED[name])
        return call

    def _count(self, key: str) -> int:
        return int(self.args[key].get(Count | bool, 0))

    def _curve(self) -> tuple[Call, tuple[str, ...]]:
        """The scheduler, and the optional keys that went into it."""
        self.check_gaps()
        kind, floor = self.kind(), self.args["cosine_min_lr_ratio"].get(Fraction, 0)
        flat_from = self.args["cosine_constant_lr_ratio"].get(Fraction, 0)
        quadratic = self.args["lr_quadratic_warmup"].get(bool) and not self.args["rl"].on
        if kind not in ("one_cycle", "rex") and not (kind == "cosine" and (quadratic or floor)):
            return super().schedule(), ("lr_scheduler_kwargs",)
        rate, warmup, total = self.rate(), self.warmup(), self.total()

        def call(name: str, **keywords: object) -> Call:
            return Call(name, place=self.key("lr_scheduler_type").place).given(
                optimizer=updates.holding(rate), **keywords
            )

        if kind == "one_cycle":
            options = {"pct_start": warmup / total} | self.scheduler_options()
            cycle = call("torch.optim.lr_scheduler.OneCycleLR", max_lr=rate, total_steps=total)
            return cycle.given(**options), ("lr_scheduler_kwargs",)
        if kind == "rex":
            ends = {"max_lr": rate, "min_lr": rate.value * floor}
            return call("axolotl.RexLR", **ends, total_steps=total, num_warmup_steps=warmup), COSINE_KEYS[:1]
        span = {"num_warmup_steps": warmup, "num_training_steps": total}
        if quadratic:
            return call("axolotl.get_cosine_schedule_with_quadratic_warmup", **span), COSINE_KEYS[2:]
        if flat_from:
            name = "axolotl.get_cosine_schedule_with_warmup_decay_constant"
            return call(name, **span, constant_lr_ratio=flat_from, min_lr_ratio=floor), COSINE_KEYS[:2]
        return call("axolotl.get_cosine_schedule_with_min_lr", **span, min_lr_ratio=floor), COSINE_KEYS[:1]


_UNUSED = {
    "cosine_min_lr_ratio": "it is for rex, and for cosine without lr_quadratic_warmup",
    "cosine_constant_lr_ratio": "it is for cosine with a cosine_min_lr_ratio above 0, and without lr_quadratic_warmup",
    "lr_quadratic_warmup": "it is for the cosine of supervised training",
    "lr_scheduler_kwargs": "this scheduler of Axolotl's takes none",
}


def recognises(config: Config) -> bool:
    hugging_face = config.has(*huggingface.OWN_KEYS)
    if config.has(*OWN_KEYS) and (not hugging_face or config.has(*SHARED_KEYS)):
        return True
    if not any(isinstance(config.data.get(key), str | int | float) for key in SHARED_KEYS):
        return False
    if hugging_face:
        raise config.error(
            "this has keys of both Hugging Face and Axolotl, which compute different rates. "
            "Say which with --stack huggingface or --stack axolotl."
        )
    return Axolotl(config).fits() or huggingface.recognises(config)


def read(config: Config) -> Recipe:
    defaults = {"lr_scheduler_type": "cosine", "num_train_epochs": 1.0, "per_device_train_batch_size": 1}
    return deepspeed.run(Axolotl(config, learning_rate=None, **defaults))
