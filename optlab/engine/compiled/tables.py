"""The part of a graph that does not depend on the parameters. NumPy works it out, as (step, element, trial) tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from optlab.engine.compiled.expressions import LIBRARY, ON_HOST_ONLY, ROUNDINGS, concrete
from optlab.engine.compiled.graph import Node
from optlab.engine.rounding import dtype_named

_SLOW = {"divide", "sqrt", "reciprocal"}


def few(trials: int) -> int:
    """Up to so many kinds of trial, looking a value up is quicker than working it out for each."""
    return trials // 128


@dataclass
class Tables:
    """For `count` steps from `first`, and some of the trials. An axis along which nothing changes has length 1."""

    first: int = 0
    count: int = 1
    trials: Any = slice(None)
    known: dict[Node, NDArray[Any]] = field(default_factory=dict)

    def __getitem__(self, node: Node) -> NDArray[Any]:
        if node not in self.known:
            self.known[node] = np.asarray(self._compute(node), concrete(node.dtype))
        return self.known[node]

    def _compute(self, node: Node) -> Any:
        match node.op:
            case "table":
                return node.data(self.first, self.count, self.trials)
            case "literal":
                return np.full((1, 1, 1), node.data)
            case "call":
                return node.data(self[node.args[0]][:, 0], self.trials)[:, None]
        args = [self[arg] for arg in node.args]
        match node.op:
            case "cast":
                return args[0]
            case op if op in ROUNDINGS:
                return args[0].astype(dtype_named(ROUNDINGS[op][1]))
            case "gather":
                return args[0][:, node.data]
            case "concat":
                steps, trials = (max(arg.shape[axis] for arg in args) for axis in (0, 2))
                return np.concat([np.broadcast_to(arg, (steps, arg.shape[1], trials)) for arg in args], axis=1)
        return getattr(np, node.op)(*args)


@dataclass(frozen=True, eq=False)
class Kinds:
    """Trials sorted into those for which a table is the same."""

    of_trial: NDArray[np.intp]
    examples: NDArray[np.intp]


class Placement:
    """Decides which nodes are tables, and which the kernel computes.

    What varies with only the step or only the trial is a table. What varies with both is cheaper in the kernel, as
    `rate[trial] * shape[step]` is; unless it is slow and has few kinds of trial, or calls a library function. Those
    are always left to NumPy, so that their last bit does not depend on the neighbouring trials.
    """

    def __init__(self, trials: int) -> None:
        self.trials = trials
        self._decided: dict[Node, bool] = {}
        self._below: dict[Node, tuple[frozenset[Node], bool]] = {}
        self._kinds: dict[frozenset[Node], Kinds] = {}

    def is_table(self, node: Node) -> bool:
        if node.live or not (node.by_step and node.by_trial):
            return not node.live
        if node not in self._decided:
            forced = node.op == "table" or node.op in LIBRARY | ON_HOST_ONLY
            self._decided[node] = forced or (self._survey(node)[1] and self._adds_no_kinds(node))
        return self._decided[node]

    def _adds_no_kinds(self, node: Node) -> bool:
        count = len(self.kinds(node).examples)
        return count <= few(self.trials) and all(
            len(self.kinds(arg).examples) == count for arg in node.args if arg.by_trial
        )

    def _survey(self, node: Node) -> tuple[frozenset[Node], bool]:
        """The nodes that bring in the trial, and whether anything slow is done for each step and trial."""
        if node not in self._below:
            below = [self._survey(arg) for arg in node.args if arg.by_trial]
            own = {node} if node.op == "table" or (node.op == "call" and node.data.swept) else set()
            slow = node.by_step and (node.op in _SLOW or node.op in LIBRARY or node.op in ON_HOST_ONLY)
            self._below[node] = frozenset(own.union(*(leaves for leaves, _ in below))), slow or any(s for _, s in below)
        return self._below[node]

    def kinds(self, node: Node) -> Kinds:
        leaves = self._survey(node)[0]
        if leaves not in self._kinds:
            of_trial = examples = np.zeros(1, np.intp)
            for leaf in leaves:
                labels = np.unique(leaf.data.labels, return_inverse=True)[1]
                _, examples, of_trial = np.unique(
                    of_trial * self.trials + labels, return_index=True, return_inverse=True
                )
            self._kinds[leaves] = Kinds(of_trial, examples)
        return self._kinds[leaves]
