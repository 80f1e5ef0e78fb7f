"""Runs a job's whole loop in one kernel."""

from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.arrays import Array
from optlab.engine.compiled.graph import SETTING, Node, Recording, Tape, Unrecordable, Value
from optlab.engine.compiled.layout import ARGUMENTS, Layout
from optlab.engine.compiled.lifting import Drawn, RunningPower, Traced, step_numbers
from optlab.engine.compiled.passes import StepWriter
from optlab.engine.compiled.tables import Kinds, Placement, Tables, few
from optlab.engine.compiled.targets import Cores, target_for
from optlab.engine.devices import array_module, to_host
from optlab.engine.draws import draws_for, whole_pages
from optlab.engine.loop import LEAST_POWER, Job, Memory, Tick, advance

MAX_TENSORS = 64
MAX_LINES = 3000
MAX_ROWS_PER_THREAD = 2048
_NUMBERS_PER_BLOCK = 2**20
_WORK_PER_BLOCK = 2**29


class Recorded:
    """One pass through the loop, as a graph."""

    def __init__(self, job: Job, memory: Memory, threads: int | None = 1) -> None:
        if len(job.members) > MAX_TENSORS:
            raise Unrecordable("so many tensors")
        self.tape = tape = Tape()
        self.inputs = {name: tape.input(name, array.shape[:-1], array.dtype.name) for name, array in memory.items()}
        self.updates: dict[Node, Node] = {}
        self._powers: dict[Node, Value] = {}
        self.n = n = tape.table(step_numbers, (), by_step=True, by_trial=False)
        at_step = cache(lambda curve_id: Traced(tape, curves[curve_id])(n))
        curves = {id(curve): curve for s in job.schedules for curve in (s.curve, s.momentum) if curve is not None}
        rates = [1.0 if s.feedback else at_step(id(s.curve)) for s in job.schedules]
        momenta = [None if s.momentum is None else at_step(id(s.momentum)) for s in job.schedules]
        tick = Tick(n, rates, momenta, self._draws(job, threads), self._power)
        new, seen = advance(job, dict(self.inputs), tick, lambda dtype: Recording(tape, job.arithmetic(dtype)))
        for name, old in self.inputs.items():
            value = tape.lift(new[name]).astype(memory[name].dtype)
            self.updates[old.node] = (value if value.dims == old.dims else value.broadcast(old.dims)).node
        self.seen = {name: tape.lift(value) for name, value in seen.items()}

    def _draws(self, job: Job, threads: int | None) -> dict[str, Value]:
        samples = draws_for(job.problem, job.seeds[:1], 0, 1)
        if any(sample.dtype.kind != "f" for sample in samples.values()):
            raise Unrecordable("row indices")
        several, latest, draws = bool((job.seeds != job.seeds[0]).any()), {}, {}  # type: ignore[var-annotated]
        for name, sample in samples.items():
            source = Drawn(job.problem, job.seeds, name, threads, latest)
            table = self.tape.table(source, sample.shape[1:-1], by_step=True, by_trial=several)
            draws[name] = table.astype(job.loss_type)
        return draws

    def _power(self, base: Any) -> Any:
        value = self.tape.lift(base)
        node = value.node
        if node.by_step or node.live:
            return value ** (self.n + 1)
        if node not in self._powers:
            running = RunningPower(Tables()[node].ravel())
            if len(running.distinct) <= max(few(len(running.labels)), 1):
                self._powers[node] = self.tape.table(running, (), by_step=True, by_trial=node.by_trial)
            else:
                before = self.tape.input(len(self.updates), (), SETTING)
                self._powers[node] = self.tape.elementwise("maximum", before * value, LEAST_POWER)
                self.updates[before.node] = self._powers[node].node
        return self._powers[node]


def _width(job: Job) -> int:
    """How many trials go side by side: few enough to stay in the cache. With one, elements fill the lanes instead."""
    footprint = job.problem.footprint
    if job.trials <= 4 or footprint > 2**15:
        return 1
    return 64 if footprint <= 128 else 32


class CompiledEngine:
    def __init__(self, job: Job, memory: Memory, threads: int | None) -> None:
        self.job, self.xp = job, array_module(job.device)
        self.recorded = recorded = Recorded(job, memory, threads)
        if self.xp is not np and recorded.tape.halves:
            raise Unrecordable("half precision on a GPU")
        target, self.placement = target_for(self.xp, threads), Placement(job.trials)
        self.width = _width(job) if isinstance(target, Cores) else 1
        seen = [value.node for value in recorded.seen.values()]
        self.layout = layout = Layout(recorded.updates, target.syntax, self.width)
        tile = layout.tile(StepWriter(layout, self.placement).write(recorded.updates, seen))
        if self.xp is not np and layout.used["b8"] + layout.used["b4"] > MAX_ROWS_PER_THREAD:
            raise Unrecordable("a problem too large for one thread")
        if len(tile) > MAX_LINES:
            raise Unrecordable("a kernel that would take very long to compile")
        self.launch = target.compile(ARGUMENTS, layout.buffers(), tile)
        self._arrange(memory)

    def _arrange(self, memory: Memory) -> None:
        """Lay the trials out in whole tiles, with those of one kind together."""
        layout, trials, xp = self.layout, self.job.trials, self.xp
        self.kinds = [self.placement.kinds(node) for node in layout.varied]
        order = np.lexsort([kinds.of_trial for kinds in self.kinds]) if self.kinds else slice(trials)
        self.lane_of = order if isinstance(order, slice) else np.argsort(order)
        self.lanes, self.constants, self.stride = trials + -trials % self.width, Tables(), 0
        parts = [self._start(node, memory) for node in layout.loaded]
        for node, kinds in zip(layout.varied, self.kinds, strict=True):
            parts.append(self.stride + node.size * kinds.of_trial[None])
            self.stride += node.size * len(kinds.examples)
        edges = list(accumulate(map(len, parts), initial=0))
        self.first_row = dict(zip(layout.loaded, edges, strict=False))
        self.state = xp.empty((edges[-1], self.lanes))
        for part, (top, bottom) in zip(parts, pairwise(edges), strict=True):
            self.state[top:bottom, :trials] = xp.asarray(part if part.shape[1] == 1 else part[:, order])
        self.state[:, trials:] = self.state[:, trials - 1 : trials]
        self.fixed = {table: self._shared(table, self.constants) for table in ("fixed8", "fixed4")}
        self.positions = xp.asarray(np.array(layout.positions, np.int64))
        self.history_rows = sum(value.node.size for value in self.recorded.seen.values())

    def _start(self, node: Node, memory: Memory) -> NDArray[Any]:
        if node.op != "input":
            return np.asarray(self.constants[node][0])
        if node.data not in memory:
            return np.ones((1, 1))  # a running power
        return np.asarray(memory[node.data].reshape(node.size, -1))

    def _shared(self, table: str, tables: Tables) -> Any:
        dtype = np.float32 if table.endswith("4") else np.float64
        parts = [tables[node][..., 0] for node, (home, _) in self.layout.offsets.items() if home == table]
        return self.xp.asarray(np.concat(parts or [np.zeros((1, 1))], axis=1, dtype=dtype).ravel())

    def _varied(self, first: int, count: int) -> Any:
        tables: dict[Kinds, Tables] = {kinds: Tables(first, count, kinds.examples) for kinds in self.kinds}
        parts = []
        for node, kinds in zip(self.layout.varied, self.kinds, strict=True):
            table = np.broadcast_to(tables[kinds][node], (count, node.size, len(kinds.examples)))
            parts.append(table.swapaxes(1, 2).reshape(count, -1))
        return self.xp.asarray(np.concat(parts or [np.zeros((1, 1))], axis=1, dtype=float).ravel())

    @property
    def block(self) -> int:
        """Steps at a time: few enough to bound the tables, and to hear Ctrl-C soon."""
        used = self.layout.used
        numbers = used["step8"] + used["step4"] + self.stride + self.history_rows * self.lanes + 16
        products = sum(np.prod(node.data) for node in self.recorded.tape.nodes.values() if node.op == "matmul")
        work = self.lanes * (used["b8"] + used["b4"] + int(products) // 8) // (1 if self.xp is np else 64)
        return whole_pages(self.job.problem, min(_NUMBERS_PER_BLOCK // numbers, _WORK_PER_BLOCK // max(work, 1)))

    def run(self, first: int, count: int) -> Memory:
        """Returns the history of these steps, as (sample, ..., trial)."""
        lanes, tables = self.lanes, Tables(first, count, slice(1), dict(self.constants.known))
        history = self.xp.empty(count * self.history_rows * lanes)
        arguments = {
            "zero": 0,
            "steps": count,
            "width": self.width,
            "trials": lanes,
            "stride": self.stride,
            "state": self.state.ravel(),
            **self.fixed,
        }
        arguments |= {table: self._shared(table, tables) for table in ("step8", "step4")}
        arguments |= {"varied": self._varied(first, count), "history": history, "positions": self.positions}
        self.launch(lanes // self.width, *(arguments[name] for name in ARGUMENTS))
        if not self.job.every:
            return {}
        samples = to_host(history.reshape(count, -1, lanes)[-first % self.job.every :: self.job.every])
        named, top = {}, 0
        for name, value in self.recorded.seen.items():
            named[name] = np.copy(self._by_trial(samples, top, value), order="C")
            top += value.node.size
        return named

    def read(self, name: str) -> Array:
        value = self.recorded.inputs[name]
        return self._by_trial(self.state, self.first_row[value.node], value)

    def _by_trial(self, rows: Array, top: int, value: Value) -> Array:
        """A value's rows in its own shape, with the trials back in their order."""
        part = rows[..., top : top + value.node.size, self.lane_of]
        return part.reshape(*rows.shape[:-2], *value.dims, self.job.trials)
