"""An optimizer: a rule, its rate, and what happens to a gradient before and after."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np

from optlab.arrays import Shape
from optlab.rules.parts import Part
from optlab.rules.rule import Rule, Slot, Transform
from optlab_schedules import Schedule
from optlab_schedules.curves import Constant, Curve
lazy from optlab.counts import counted, share
lazy from optlab.engine import stepping
lazy from optlab.engine.stepping import State, Tensors
lazy from optlab.groups import Group, assign


@dataclass(frozen=True)
class Sparse:
    """What a sparse gradient means."""

    absent: Literal["zero", "skip", "refuse"] = "zero"
    """Rows that it leaves out get a zero gradient, or stay as they are, slots included; or it is not taken at all."""
    repeats: Literal["sum", "square_first", "in_turn", "refuse"] = "sum"
    """With "square_first" they are summed too, but a second moment gets the sum of their squares."""
    required: bool = False
    """A dense gradient is refused."""
    clips_listed: bool = False
    """Clips see the values as listed, before repeated rows are summed."""


@dataclass(frozen=True)
class Precision:
    """The types that an update works in. None is the parameter's own."""

    state: str | None = None
    compute: str | None = None
    master: str | None = None
    """The slot that holds a float32 copy of a half-precision parameter, which the update then works on."""
    widens_half: bool = False
    """A half-precision update is computed in float32, and rounded only when it is stored."""
    widens_state: bool = False
    """The slots of a half-precision parameter are float32."""
    rounds_settings: bool = True
    """In half precision, settings are rounded to it too. Otherwise they are applied in float32."""


@dataclass(frozen=True)
class Optimizer:
    """One update is: `before`, then `rule` on the rows that `sparse` selects, then `after`.

    Optimizers that compute the same way are equal, whatever their names and their slots' names.
    """

    rule: Rule
    rate: Schedule | float
    """A number is kept as a constant schedule."""
    slots: Mapping[str, str] = field(default=frozendict(), compare=False)
    """The framework's names for the rule's slots. A minus sign in front says that it stores the slot negated."""
    before: tuple[Transform, ...] = ()
    after: Rule | None = None
    """Sees the whole new parameter, and no gradient: an average."""
    sparse: Sparse = Sparse()
    rate_factor: Curve | None = None
    """Multiplies whatever schedule drives the optimizer: a time decay, a group's multiplier."""
    precision: Precision = Precision()
    groups: tuple[Group, ...] = ()
    counts_skips: bool = True
    """Whether an update that skips a tensor still advances that tensor's t."""
    clips_by_group: bool = False
    """A global norm is taken over each parameter group alone."""
    loss_scale: float = 1.0
    """Gradients arrive this many times too large, which `before` undoes. A training loop multiplies its own by it."""
    count_slot: str = field(default="", compare=False)
    """The framework's name for the number of updates done, which `init` takes among the slots."""
    shared_slots: tuple[str, ...] = field(default=(), compare=False)
    """Numbers that the framework keeps once for all tensors, so that a skipped tensor's move on too."""
    stages: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    """What a chain was put together from, so that a longer chain can take it in."""
    idle_slots: tuple[str, ...] = field(default=(), compare=False)
    """Slots that the framework keeps and never uses."""
    name: str = field(default="", compare=False)
    settings: Mapping[str, Any] = field(default=frozendict(), compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)
    aggregate: Callable[[Any], Any] | None = field(default=None, repr=False)
    latest: Callable[[], Optimizer] | None = field(default=None, compare=False, repr=False)
    """Builds it anew, where an override is a callable."""

    def __post_init__(self) -> None:
        if not isinstance(self.rate, Schedule):
            vars(self).update(rate=Schedule(Constant(self.rate)))
        elif self.rate.beta2 is not None and not self.groups:
            if (rule := self.rule.with_beta2(self.rate.beta2)) is self.rule:
                vars(self).update(rate=replace(self.rate, momentum=None, beta2=None))
            vars(self).update(rule=rule)

    def init(self, params: Tensors, slots: Mapping[str, Any] | None = None, count: int = 0) -> State:
        """The state for these parameters, after `count` updates. Slots that are left out start as usual."""
        if not (isinstance(slots, Mapping) and self.count_slot in slots):
            return stepping.init(self, params, slots, count)
        count, skipped = counted(slots[self.count_slot], params, count, self.count_slot)
        others = {name: value for name, value in slots.items() if name != self.count_slot}
        return replace(stepping.init(self, params, others, count), skipped=skipped)

    def step(self, params: Tensors, grads: Tensors, state: State) -> None:
        """Apply one update in place. A gradient is an array, a SparseGrad, or None to skip its tensor."""
        behind = dict(state.skipped) if self.shared_slots and isinstance(state, State) else {}
        stepping.step(self.latest() if self.latest else self, params, grads, state)
        for name in self.shared_slots:
            share(state.slots[name], {key for key, n in state.skipped.items() if n != behind.get(key)})

    @property
    def base_schedule(self) -> Schedule:
        return cast(Schedule, self.rate)

    @property
    def schedule(self) -> Schedule:
        """The rate that each update applies."""
        base = self.base_schedule
        if self.groups:
            each = tuple(group.optimizer.schedule for group in self.groups)
            return replace(each[0], groups=each if len(each) > 1 else ())
        return base if self.rate_factor is None else replace(base, curve=base.curve * self.rate_factor)

    @property
    def skips_absent_rows(self) -> bool:
        return self.sparse.absent == "skip" or (self.sparse.absent == "zero" and self.rule.rests)

    @property
    def members(self) -> list[Optimizer]:
        """Each group's optimizer, or just this one."""
        return [group.optimizer for group in self.groups] or [self]

    def parts(self) -> list[Part]:
        """Its rules, outermost first, and its transforms. A parameter group's are its own optimizer's."""
        return [part for top in (self.rule, *self.before, self.after) if top for part in top.walk()]

    def with_parts(self, change: Callable[[Any], Any]) -> Optimizer:
        """The same, with `change` made to each of those, innermost first."""
        before = tuple(transform.rebuilt(change) for transform in self.before)
        after = self.after and self.after.rebuilt(change)
        return replace(self, rule=self.rule.rebuilt(change), before=before, after=after)

    def with_rates(self, rates: Callable[[int, Optimizer], Schedule]) -> Optimizer:
        """The same, with each group's rate replaced."""
        members = [replace(member, rate=rates(i, member)) for i, member in enumerate(self.members)]
        if not self.groups:
            return members[0]
        groups = tuple(replace(group, optimizer=member) for group, member in zip(self.groups, members, strict=True))
        return replace(self, rate=members[0].base_schedule, groups=groups)

    def for_tensors(self, names: Sequence[str], shapes: Sequence[Shape]) -> list[Optimizer]:
        """Each tensor's own optimizer, with groups and exclusion lists settled. Tensors that are alike share one."""
        homes = assign(self.groups, names) if self.groups else [0] * len(names)
        members = self.members
        tensors = list(zip(homes, names, shapes, strict=True))
        rule_of = {tensor: members[tensor[0]].rule.for_tensor(*tensor[1:]) for tensor in set(tensors)}
        rules = [rule_of[tensor] for tensor in tensors]
        distinct = {(home, id(rule)): rule for home, rule in zip(homes, rules, strict=True)}
        settled = {key: members[key[0]]._settled(rule, self.precision) for key, rule in distinct.items()}
        return [settled[home, id(rule)] for home, rule in zip(homes, rules, strict=True)]

    def _settled(self, rule: Rule, precision: Precision) -> Optimizer:
        if (momentum := self.base_schedule.momentum) is not None:
            with np.errstate(all="ignore"):  # so that it has a buffer, even if it was built without
                rule = rule.with_momentum(momentum(np.float64(0)))
        if not self.base_schedule.feedback:
            rule = rule.with_rates(self.schedule.curve)
        return replace(self, rule=rule, precision=precision)

    def slots_for(self, shape: Shape, count: int = 0) -> tuple[Slot, ...]:
        """One tensor's slots, by the rules' own names, as they start after `count` updates."""
        slots = (*self.rule.slots(shape), *(self.after.slots(shape) if self.after else ()))
        return tuple(replace(s, start=s.start(count, self._rates)) if callable(s.start) else s for s in slots)

    @property
    def _rates(self) -> Curve:
        schedule = self.schedule
        return Constant(schedule.feedback.start()["rate"]) if schedule.feedback else schedule.curve

    def stored_as(self, slot: str) -> tuple[str, bool]:
        """The framework's name for a slot, and whether it is negated."""
        name = self.slots.get(slot, slot)
        return name.removeprefix("-"), name.startswith("-")
