"""The schedules that can be recovered from a log: a ramp and then a decay, each a formula in named numbers.

The formula is what is fitted. It is also the spec, unless a call spells the same thing more briefly.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from optlab.specs.recipes import read_expression
from optlab.specs.request import Request
from optlab_schedules.curves import Array
from optlab_schedules.formulas import Formula

type Values = Mapping[str, float]

COUNTS = ("steps", "warmup", "hold", "period", "turn", "scale")
NUMBERS = ("growth", "power", "bend", "lr", "top", "gamma", *COUNTS, "start", "end")
"""In the order in which they are rounded."""

RAMPS = {
    "linear": "max(start + (lr - start) * n / warmup, 0)",
    "cosine": "start + (lr - start) * (1 - math.cos(math.pi * n / warmup)) / 2",
    "power": "start + (lr - start) * (n / warmup) ** bend",
    "logarithmic": "start + (lr - start) * math.log(max(n, 1)) / math.log(warmup)",
}
SHAPES = {"linear": "(1 - {})", "cosine": "(1 + math.cos(math.pi * {})) / 2", "sqrt": "(1 - math.sqrt({}))"}


def _fall(shape: str, begin: str = "warmup", stop: str = "steps", high: str = "lr", low: str = "end") -> str:
    progress = f"min((n - {begin}) / ({stop} - {begin}), 1)"
    return f"{low} + ({high} - {low}) * " + SHAPES[shape].format(progress)


def _three_phases(shape: str, turn: str) -> str:
    return f"{_fall(shape, stop=turn, low='start')} if n < {turn} else {_fall(shape, begin=turn, high='start')}"


def _cycles(begin: str, length: str) -> str:
    """The log says which `cycle` a row is in. The last term is 0 as long as the row does lie in that cycle."""
    place = f"(n - warmup - {begin})"
    return (
        f"end + (lr - end) * gamma ** cycle * {SHAPES['cosine'].format(f'{place} / {length}')}"
        f" + lr * (min({place}, 0) + max({place} + 0.01 - {length}, 0)) / 100"
    )


DECAYS = {
    "constant": "lr",
    "linear": _fall("linear"),
    "cosine": _fall("cosine"),
    "exponential": "lr * gamma ** (n - warmup)",
    "inverse_sqrt": "lr * math.sqrt(max(warmup, 1) / max(n, 1))",
    "polynomial": _fall("linear") + " ** power",
    **{f"wsd {shape}": f"lr if n < hold else {_fall(shape, 'hold')}" for shape in SHAPES},
    **{f"three {shape}": _three_phases(shape, "(2 * warmup)") for shape in ("cosine", "linear")},
    "uneven three": _three_phases("linear", "turn"),
    "floored exponential": "max(lr * gamma ** (n - warmup), end)",
    "slow inverse_sqrt": "lr * math.sqrt(scale / (n - warmup + scale))",
    "late inverse_sqrt": "lr * math.sqrt(hold / max(n, hold))",
    "floored inverse_sqrt": "max(lr * math.sqrt(max(warmup, 1) / max(n, 1)), end)",
    "unheld cosine": "end + (lr - end) * " + SHAPES["cosine"].format("(n - warmup) / (steps - warmup)"),
    "early cosine": _fall("cosine", "0", high="top"),
    "early polynomial": _fall("linear", "0", high="top") + " ** power",
    "early exponential": "top * gamma ** n",
    "restarts": _cycles("period * cycle", "period"),
    "growing restarts": _cycles("period * (growth ** cycle - 1) / (growth - 1)", "(period * growth ** cycle)"),
    "step": "lr * gamma ** cycle",
    "levels": "cycle + 0 * lr",
}
"""An early decay counts from step 0, under the warmup, as in Model Garden and timm."""


@dataclass(frozen=True, eq=False)
class Family:
    ramp: str | None
    decay: str
    cycle: Callable[[Array], Array] | None = None
    """From logged steps to the cycle, stair or level that each is on."""
    stairs: str = ""
    """The argument of `step` that says where it drops."""
    spelt: str = ""
    """The decay as a spec has it, if not as it is fitted."""

    def text(self, decay: str) -> str:
        return f"{RAMPS[self.ramp]} if n < warmup else {decay}" if self.ramp else _without_warmup(decay)

    @property
    def formula(self) -> Formula:
        """Of `n`, `cycle` and the family's numbers."""
        return _read(self.text(DECAYS[self.decay]))

    def specs(self, values: Values, last: float) -> Iterator[str]:
        """Ways to write it, the clearest first. Not all need be right: each is held to the log."""
        start, warmup = values.get("start", 0), values.get("warmup", 0)
        if self.ramp in (None, "linear") and not start:
            yield from self._calls(values, last)
        if self.decay in (self.ramp, f"three {self.ramp}") and 0 < values["end"] < start:
            yield _one_cycle(values, self.ramp == "linear", self.decay != self.ramp)
        if (self.ramp, self.decay) == ("linear", "cosine") and start > 0:
            arguments = ", ".join(number(values[name]) for name in ("start", "lr", "warmup", "steps", "end"))
            yield f"optax.warmup_cosine_decay_schedule({arguments})"
        if "restarts" not in self.decay:
            yield f"lambda n: {_filled(self.text(self.spelt or DECAYS[self.decay]), values)}"
        elif self.ramp:
            ramp = f"lambda n: {_filled(RAMPS[self.ramp], values)}"
            for call in self._calls({**values, "warmup": 0}, last - warmup):
                yield f"optax.join_schedules([{ramp}, {call}], [{number(warmup)}])"

    def _calls(self, values: Values, last: float) -> Iterator[str]:
        """In optlab's own names."""
        kind, _, shape = self.decay.removeprefix("floored ").removeprefix("growing ").partition(" ")
        usual = {"warmup": 0, "end": 0, "growth": 1, "gamma": 1 if kind == "restarts" else None}
        names = "lr", "warmup", "end", "steps", "power", "growth", "gamma"
        given = ", ".join(f"{n}={number(values[n])}" for n in names if n in values and values[n] != usual.get(n))
        if kind == "wsd":
            named = f", shape={shape!r}" * (shape != "linear")
            yield f"wsd({given}, decay={number(values['steps'] - values['hold'])}{named})"
        elif kind == "restarts":
            yield f"restarts({given}, period={number(values['period'])})"
            end = values.get("warmup", 0)
            for cycles in range(1, 200):  # equal shares of a run need not be whole
                end += values["period"] * min(values.get("growth", 1), 30) ** (cycles - 1)
                if values["period"] <= end - values.get("warmup", 0) and last / 1.5 <= end <= 20 * last:
                    yield f"restarts({given}, steps={round(end)}, cycles={cycles})"
        elif kind == "step":
            yield from [f"step({given}, {self.stairs})"] if self.stairs else []
        elif kind != "levels" and not shape:
            yield f"{kind}({given})"


@cache
def _read(text: str) -> Formula:
    names = [name for name in NUMBERS if re.search(rf"\b{name}\b", text)]
    formula: Formula = read_expression(f"lambda n, cycle, {', '.join(names)}: {text}", Request("schedule"))[0]
    return formula


def _without_warmup(text: str) -> str:
    return text.replace(" - warmup", "").replace("max(warmup, 1)", "1")


def number(value: float) -> str:
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e16 else f"{value:.12g}"


def _filled(text: str, values: Values) -> str:
    """The formula with its numbers in place, and without the terms that they make idle."""
    if values.get("start", 0) >= 0:
        text = text.replace(RAMPS["linear"], "start + (lr - start) * n / warmup")
    text = re.sub(r"\w+", lambda word: number(values[word[0]]) if word[0] in values else word[0], text)
    text = re.sub(r"(?<![\w.-])0 \+ \(([\w.+-]+) - 0\)", r"\1", text)
    text = re.sub(r"\((\d+) - (\d+)\)", lambda pair: str(int(pair[1]) - int(pair[2])), text)
    return re.sub(r"\((n|\d+)( - 0)?\) ?(?=[/,])", r"\1 ", text).replace(" ,", ",")


def _one_cycle(values: Values, linear: bool, three_phase: bool) -> str:
    """torch counts one update less in each phase."""
    total, start = values["steps"] + 1, values["start"]
    return (
        f"torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr={number(values['lr'])}, total_steps={number(total)}, "
        f"pct_start={(values['warmup'] + 1) / total:.8g}, div_factor={values['lr'] / start:.7g}, "
        f"final_div_factor={start / values['end']:.6g}"
        + ", anneal_strategy='linear'" * linear
        + ", three_phase=True" * three_phase
        + ")"
    )
