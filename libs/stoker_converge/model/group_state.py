"""What the engine stores about a group: its members, its size, and the progress of a rolling update."""

import copy

from msgspec import Struct, field


class RollingPlan(Struct, kw_only=True):
    """The steps of one rolling update. Half-updated members no longer tell the plan, so it is stored."""

    traversal: int = field(name="traversal")
    final_names: list[str] = field(name="final_names")
    """The members that the group has at the end."""
    remove_first: list[str] = field(name="remove_first")
    """Unwanted members that are not in service, and so are removed before the first batch."""
    batches: list[list[str]] = field(name="batches")
    adding_batches: int = field(name="adding_batches")
    """How many of the first batches add members. The other batches update members."""
    pause_seconds: float = field(name="pause_seconds")
    remove_last: list[str] = field(name="remove_last")
    """Unwanted members that stay in service until the last batch is done."""
    extra: list[str] = field(name="extra")
    """The members that were added only to keep `min_in_service`."""
    batches_done: int = field(name="batches_done", default=0)
    failed_names: list[str] = field(name="failed_names", default_factory=list)
    """In a rollback: the members that have failed so far. Any other operation stops at its first failure."""


class BatchPause(Struct, frozen=True, kw_only=True):
    """The pause before a batch. Its end is stored, so a new planner neither skips nor restarts it."""

    traversal: int = field(name="traversal")
    batch: int = field(name="batch")
    until: float = field(name="until")


class Withdrawal(Struct, frozen=True, kw_only=True):
    """Records that the group's dependents have stopped using a batch's members, which are drained."""

    traversal: int = field(name="traversal")
    names: list[str] = field(name="names")


class EarlierMembers(Struct, frozen=True, kw_only=True):
    """What a group had before an update changed its members, and what a rollback returns it to."""

    names: list[str] = field(name="names")
    removed_names: list[str] = field(name="removed_names")
    capacity: int = field(name="capacity")


class GroupState(Struct, kw_only=True):
    """The members and size of a group."""

    names: list[str] | None = field(name="names", default=None)
    """The members that it should have: by number or, if their names are random, oldest first.
    None until the group has chosen its members."""
    published: list[int] | None = field(name="published", default=None)
    """The rows that its attributes show. None until the group first publishes."""
    removed_names: list[str] = field(name="removed_names", default_factory=list)
    """The names that `removal_policies` has removed, and that are not used again."""
    desired_capacity: int | None = field(name="desired_capacity", default=None)
    """The desired capacity in the properties at the last update."""
    capacity: int = field(name="capacity", default=0)
    """The size that an update keeps, unless the properties give a desired capacity."""
    cooldown_until: float = field(name="cooldown_until", default=0)
    rolling: RollingPlan | None = field(name="rolling", default=None)
    pause: BatchPause | None = field(name="pause", default=None)
    withdrawal: Withdrawal | None = field(name="withdrawal", default=None)
    earlier: EarlierMembers | None = field(name="earlier", default=None)
    """Set from the first update that changes its members until an update or a rollback completes."""

    def clone(self) -> "GroupState":
        clone = copy.copy(self)
        clone.rolling = self.rolling and copy.copy(self.rolling)
        return clone
