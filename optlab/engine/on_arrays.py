"""Runs a block of steps on NumPy or CuPy arrays, with the trials side by side."""

from functools import cache, partial
from typing import Any

import numpy as np

from optlab.arrays import Array
from optlab.engine.devices import array_module, to_host
from optlab.engine.draws import draws_for, numbers_per_step, whole_pages
from optlab.engine.loop import LEAST_POWER, Job, Memory, Tick, advance
from optlab.specs.swept import Split
from optlab_schedules.curves import Curve
lazy from optlab.engine.on_gpu import as_setting, on_gpu

_NUMBERS_PER_BLOCK = 2**21


class Powers:
    """base**t by one multiplication a step, which compiled loops repeat to the bit."""

    def __init__(self) -> None:
        self.t = 0
        self.previous: dict[Any, tuple[Array, Array]] = {}
        self.current: dict[Any, tuple[Array, Array]] = {}

    def move_to(self, t: int) -> None:
        self.t, self.previous, self.current = t, self.current, {}

    def __call__(self, base: Array) -> Array:
        key = base if isinstance(base, float) else base.tobytes() if isinstance(base, np.ndarray) else (id(base),)
        if key not in self.current:
            power = self.previous[key][1] * base if key in self.previous else base**self.t
            self.current[key] = base, np.maximum(power, LEAST_POWER)  # the base is held, so its id stays its own
        return self.current[key][1]


def tabulate(curve: Curve, first: int, count: int) -> Array:
    """The curve as (step, trial), with a trial axis of 1 unless it is swept."""
    n = np.arange(first, first + count, dtype=float)[:, None]
    return np.asarray(curve(n) + np.zeros_like(n))


class ArrayEngine:
    def __init__(self, job: Job, memory: Memory) -> None:
        self.job, self.powers, self.xp = job, Powers(), array_module(job.device)
        self.placed = job if self.xp is np else on_gpu(job, self.xp)
        self.working = cache(partial(job.arithmetic, xp=self.xp))
        trials = max(job.trials, 2)  # NumPy would sum a lone column in another order
        self.memory = {
            name: self.xp.broadcast_to(self.xp.asarray(start), (*start.shape[:-1], trials)).copy()
            for name, start in memory.items()
        }

    def read(self, name: str) -> Array:
        return self.memory[name][..., : self.job.trials]

    @property
    def block(self) -> int:
        """Steps at a time: few enough to bound the tables, and to hear Ctrl-C soon."""
        job = self.job
        numbers = job.trials * (job.problem.size + 1 + numbers_per_step(job.problem))
        return whole_pages(job.problem, min(_NUMBERS_PER_BLOCK * (1 if self.xp is np else 32) // numbers, 1024))

    def run(self, first: int, count: int) -> Memory:
        """Advance the memory. Returns the history of these steps, as (sample, ..., trial)."""
        job, memory, samples = self.job, self.memory, []
        rates = [self._by_step(None if s.feedback else s.curve, first, count, 1.0) for s in job.schedules]
        momenta = [self._by_step(s.momentum, first, count, None) for s in job.schedules]
        draws = {k: np.ascontiguousarray(t) for k, t in draws_for(job.problem, job.seeds, first, count).items()}
        if job.trials > 1 and any(t.dtype.kind == "i" and t.shape[-1] > 1 for t in draws.values()):
            raise Split(job.seeds)  # trials side by side must touch the same rows
        outer = self.working(job.loss_type)
        on_device = {name: t if t.dtype.kind == "i" else outer.enter(self.xp.asarray(t)) for name, t in draws.items()}
        for i, n in enumerate(range(first, first + count)):
            self.powers.move_to(n + 1)
            now = {name: table[i] for name, table in on_device.items()}
            tick = Tick(np.float64(n), [r[i] for r in rates], [m[i] for m in momenta], now, self.powers)
            new, seen = advance(self.placed, memory, tick, self.working)
            memory |= {name: self._stored(value, memory[name]) for name, value in new.items()}
            if job.every and n % job.every == 0:
                samples.append(seen)
        return (
            {name: self._stacked([seen[name] for seen in samples], memory["best"]) for name in samples[0]}
            if samples
            else {}
        )

    def _by_step(self, curve: Curve | None, first: int, count: int, otherwise: float | None) -> Any:
        if curve is None:
            return [otherwise] * count
        table = tabulate(curve, first, count)
        return table[:, 0] if table.shape[1] == 1 else table if self.xp is np else as_setting(table, self.xp)

    def _stored(self, value: Array, old: Array) -> Array:
        value = self.xp.asarray(value, dtype=old.dtype, order="C")
        return value if value.shape == old.shape else self.xp.broadcast_to(value, old.shape).copy()

    def _stacked(self, values: list[Array], per_trial: Array) -> Array:
        stacked = to_host(self.xp.stack([self.xp.asarray(value) for value in values]))
        return np.broadcast_to(
            stacked if stacked.ndim > 1 else stacked[:, None],
            (*stacked.shape[: max(stacked.ndim - 1, 1)], *per_trial.shape),
        )
