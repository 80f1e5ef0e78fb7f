"""What Hugging Face's Trainer makes of its arguments. The stacks built on it override the parts that they change."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

from optlab.configs import lengths, updates
from optlab.configs.config import Config
from optlab.specs import registry
from optlab.specs.calls import Argument, Call
from optlab.specs.notes import note
from optlab.specs.parameters import Beta, Fraction, NonNegative, Positive, Rate, Steps
from optlab_schedules.errors import brief, suggest
lazy from optlab.dialects.transformers.schedules import SCHEDULERS

SETTINGS: dict[str, tuple[Any, Any]] = {  # what each must be, and its default
    "learning_rate": (Rate, 5e-5),
    "lr_scheduler_type": (str, "linear"),
    "lr_scheduler_kwargs": (dict[str, Any] | str, {}),
    "warmup_steps": (NonNegative, 0),
    "warmup_ratio": (Fraction, 0),
    "max_steps": (int, -1),
    "num_train_epochs": (Positive, 3.0),
    "per_device_train_batch_size": (Steps, 8),
    "gradient_accumulation_steps": (Steps, 1),
    "dataloader_drop_last": (bool, False),
    "optim": (str, "adamw_torch_fused"),
    "optim_args": (dict[str, Any] | str, {}),
    "weight_decay": (NonNegative, 0.0),
    "adam_beta1": (Beta, 0.9),
    "adam_beta2": (Beta, 0.999),
    "adam_epsilon": (NonNegative, 1e-8),
    "max_grad_norm": (float, 1.0),
}
ENDLESS = ("constant", "constant_with_warmup", "inverse_sqrt", "reduce_lr_on_plateau", "greedy")
OPTIMIZERS = {  # each one's call, and the `optim_args` that reach it
    "adamw_torch": ("torch.optim.AdamW", ()),
    "adamw_torch_fused": ("torch.optim.AdamW", ()),
    "adafactor": ("transformers.Adafactor", ()),
    "sgd": ("torch.optim.SGD", ("momentum", "dampening", "nesterov")),
    "adagrad": ("torch.optim.Adagrad", ("lr_decay", "eps")),
    "rmsprop": ("torch.optim.RMSprop", ("momentum", "alpha", "eps", "centered")),
}
# The Trainer's own patterns. It also spares every LayerNorm module, of which `ln_1` is the usual name that they miss.
UNDECAYED = r"(?i)bias|layernorm|rmsnorm|(^|[._])norm($|\.)|(^|\.)ln(_\w+|\d*)\."
_SHAPES_THE_CURVE = re.compile(
    r"warm_?up|anneal|cooldown|^(lr|learn\w*rate|schedul|cosine_|decay|min_lr)|^(n_|num_|max_|train_)?epochs?$"
    r"|^(min|max|end|final|peak|base|start|init|initial)_(lr|learning_rate)$|^(max|num|total|train)\w*_(train_|training_)?steps?$",
    re.IGNORECASE,
)
_HOUSEKEEPING = re.compile(
    r"(logging|save|eval|report|hub|dataloader|wandb|lora)_|output_dir|seed|[bft][fp](16|32)|deepspeed|adam"
)


class Trainer:
    spellings: ClassVar[Mapping[str, str]] = {}
    """This stack's keys, by the Trainer's."""
    own_schedulers: ClassVar[tuple[str, ...]] = ()
    own_keys: ClassVar[tuple[str, ...]] = ()
    """Further keys that it knows, and that look as if they shaped the curve."""
    uneven_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that give some tensors another rate, or another optimizer."""
    obstacles: ClassVar[tuple[str, ...]] = (
        *("packing", "streaming", "auto_find_batch_size", "num_generations", "batch_size"),
        "accelerator_config.split_batches",
    )
    """Keys that make the run's length depend on more than the number of examples."""

    def __init__(self, args: Config, **defaults: Any) -> None:
        self.args, self.request, self.defaults = args, args.request, defaults

    def key(self, name: str) -> Config:
        return self.args[self.spellings.get(name, name)]

    def __getitem__(self, name: str) -> Any:
        annotation, default = SETTINGS[name]
        return self.key(name).get(annotation, self.defaults.get(name, default))

    def argument(self, name: str) -> Argument:
        return Argument(self[name], self.key(name).place, self.key(name).path, frozenset({name}))

    def together(self, *wanted: str | Callable[[], Any]) -> list[Any]:
        """Settings and other values, with one message for the gaps in all of them."""
        return self.request.overrides.gather(partial(self.__getitem__, w) if isinstance(w, str) else w for w in wanted)

    @property
    def known_keys(self) -> list[str]:
        return [*(self.spellings.get(name, name) for name in SETTINGS), *self.own_keys, *self.uneven_keys]

    def fits(self) -> bool:
        """Whether the file could be this stack's in every key. Many a script's own config has a `learning_rate` too."""
        known = self.known_keys
        return all(key in known or _HOUSEKEEPING.match(key) or self.looks_relevant(key) for key in self.args.written)

    def check_keys(self) -> None:
        """No key that looks as if it mattered is passed over in silence."""
        known = self.known_keys
        others = [key for key in self.args.written if key not in known]
        uneven = [key for key in others if key.endswith(("_lr", "_learning_rate"))]
        for key in others:
            if self.looks_relevant(key) and self.args.child(key).on:
                self.unknown_key(self.args.child(key), suggest(key, known))
        updates.per_tensor_rates([self.args.child(key) for key in (*self.uneven_keys, *uneven)])

    def looks_relevant(self, key: str) -> bool:
        return bool(_SHAPES_THE_CURVE.search(key[:100])) or key.lower().replace("-", "_") in SETTINGS

    def unknown_key(self, key: Config, hint: str) -> None:
        guess = f" ({hint.replace('Did', 'did')})" if hint.startswith("Did") else ""
        key.refuse(f"is no key of the Trainer{guess}, so what it does is in the script")

    # The run's length.

    def examples(self) -> int:
        return lengths.examples(self.args, [self.args[key] for key in self.obstacles])

    def without(self, held_out: Config, examples: int) -> int:
        """Less a validation split, which is a share or a count."""
        size = held_out.get(NonNegative, 0)
        if size:
            note(f"{held_out.path} is taken out of --dataset-size")
        return examples - (int(size) if size > 1 else math.ceil(size * examples))

    @cached_property
    def per_epoch(self) -> int:
        if self.request.steps_per_epoch:
            return self.request.steps_per_epoch
        names = ("per_device_train_batch_size", "gradient_accumulation_steps", "dataloader_drop_last")
        examples, batch, accumulation, drop = self.together(self.examples, *names)
        processes = lengths.processes(self.request)
        each = lengths.batches(lengths.batches(examples, batch, drop), processes, drop)
        factors = {"examples": examples, "batch": batch, "accumulation": accumulation, "processes": processes}
        return lengths.counted(self.args, lengths.divide_up(each, accumulation), **factors)

    def from_epochs(self) -> int:
        per_epoch, epochs = self.together(lambda: self.per_epoch, self.epochs)
        if not self.request.steps_per_epoch and self["gradient_accumulation_steps"] > 1:
            note("an epoch's last update counts even if it is short; transformers before 4.52 left that out")
        return int(math.ceil(min(epochs, 2**53) * per_epoch))  # noqa: RUF046 - a swept value

    def epochs(self) -> Any:
        if not (key := self.key("num_train_epochs")).exists:
            note(f"{key.path} is not given, so it is {self['num_train_epochs']:g}")
        return self["num_train_epochs"]

    def total(self) -> int:
        """The length that the schedule is made for."""
        if (limit := self["max_steps"]) <= 0:
            return self.request.steps or self.from_epochs()
        if self.request.steps not in (None, limit):
            note(f"the schedule is made for max_steps={limit}, whatever --steps is; --set max_steps=N changes that")
        return int(limit)

    # The schedule.

    def rate(self) -> Argument:
        key = self.key("learning_rate")
        if self.request.lr is not None:
            rate = self["learning_rate"] if "lr" in key.document.uses.get(key.path, ()) else self.request.lr
            return Argument(rate, label="lr", uses=frozenset({"lr"}))
        if not key.exists:
            if self["learning_rate"] is None:
                raise key.gap("is missing, and has no default that optlab can know. Write it, or give it with --lr.")
            note(f"learning_rate is not given, so it is {self['learning_rate']}")
        return self.argument("learning_rate")

    def warmup(self) -> int:
        steps, ratio = self["warmup_steps"], self["warmup_ratio"]
        if steps:
            self.key("warmup_ratio").no_effect("warmup_steps is given too, and wins")
        share = steps or ratio
        return int(steps) if steps >= 1 or not share else math.ceil(self.total() * share)

    def kind(self) -> str:
        key, kind = self.key("lr_scheduler_type"), self["lr_scheduler_type"]
        if kind not in (kinds := [*SCHEDULERS, *self.own_schedulers]):
            raise key.error(f"is {brief(repr(kind))}, which is no known scheduler. {suggest(kind, kinds)}")
        if not key.exists:
            note(f"{key.path} is not given, so it is {kind}")
        return str(kind)

    def scheduler_options(self) -> dict[str, Any]:
        key, options = self.key("lr_scheduler_kwargs"), self["lr_scheduler_kwargs"]
        if isinstance(options, str):  # as on a command line
            try:
                parsed = json.loads(options or "{}")
            except ValueError, RecursionError:
                parsed = options
            key = replace(key, data=parsed, syntax="plain")
        key.expect_block()
        return {name: child.get(Any) for name, child in key.items()}

    def needs_length(self) -> bool:
        return self.kind() not in ENDLESS and "num_stable_steps" not in self.scheduler_options()

    def check_gaps(self) -> None:
        """One message for all that the schedule lacks."""
        names = ("warmup_steps", "warmup_ratio") if self.kind() != "constant" else ()
        length = [self.total] if self.needs_length() else []
        self.together(self.rate, *names, *length)

    def schedule(self) -> Call:
        self.check_gaps()
        kind, options, warmup = self.kind(), self.key("lr_scheduler_kwargs"), 0
        call = Call("transformers.get_scheduler", place=self.key("lr_scheduler_type").place)
        if kind in ("constant", "reduce_lr_on_plateau", "greedy"):
            instead = "; constant_with_warmup has one" if kind == "constant" else ""
            for name in ("warmup_steps", "warmup_ratio"):
                self.key(name).no_effect(f"the scheduler {kind} has no warmup{instead}")
        else:
            warmup = self.warmup()
        if kind in ("constant", "constant_with_warmup"):
            options.no_effect(f"the scheduler {kind} takes none")
        elif given := self.scheduler_options():
            call = call.given(scheduler_specific_kwargs=Argument(given, options.place, options.path))
        if self.needs_length():
            call = call.given(num_training_steps=self.total())
        return call.given(
            name=Argument(kind, call.place, uses=frozenset({"name"})),
            optimizer=updates.holding(self.rate()),
            num_warmup_steps=warmup,
        )

    # The optimizer.

    def optimizer(self) -> Call:
        key, kind = self.key("optim"), "adafactor" if self.args["adafactor"].on else self["optim"]
        if kind not in OPTIMIZERS or not registry.find(OPTIMIZERS[kind][0], "optimizer"):
            raise key.error(
                f"is {brief(kind)}, which optlab does not compute. Choose another, as in --set {key.path}=adamw_torch."
            )
        name, takes = OPTIMIZERS[kind]
        call = Call(name, place=key.place).given(lr=self.rate(), weight_decay=self.argument("weight_decay"))
        options = self._optimizer_options()
        for unused in options.keys() - set(takes):
            replace(self.key("optim_args").child(unused), data=True).no_effect(
                f"the Trainer does not pass it to {kind}"
            )
        call = call.given(**{option: options[option] for option in takes if option in options})
        if kind.startswith("adamw"):
            call = call.given(betas=self.betas(), eps=self.argument("adam_epsilon"))
            return call.given(fused=True) if kind.endswith("fused") else call
        for setting in ("adam_beta1", "adam_beta2", "adam_epsilon"):
            self.key(setting).no_effect(f"the optimizer is {kind}")
        return call.given(scale_parameter=False, relative_step=False) if kind == "adafactor" else call

    def betas(self) -> list[float]:
        return [self["adam_beta1"], self["adam_beta2"]]

    def _optimizer_options(self) -> dict[str, Any]:
        key, options = self.key("optim_args"), self["optim_args"]
        if isinstance(options, str):
            pairs = (item.partition("=") for item in options.replace(" ", "").split(",") if item)
            key = replace(key, data={name: value for name, _, value in pairs}, syntax="plain")
        return {
            name: str(child.data).lower() in ("true", "1", "yes")
            if name in ("nesterov", "centered")
            else child.argument
            for name, child in key.items()
        }

    def clipping(self) -> Any:
        limit = self["max_grad_norm"]
        return limit if limit > 0 else None
