"""A stored operation: the work that a tree is doing, in a form that another planner can resume."""

from typing import NamedTuple, TypeAlias

from msgspec import Struct, field

from stoker_converge.model.snapshots import SnapshotEntries
from stoker_converge.model.terms import Action, CleanupPolicy, Values


class Converge(Struct, frozen=True, kw_only=True, tag="converge"):
    """Bring a stack to a revision. Create, update, adopt, restore and most rollbacks do this."""

    revision: int | None = field(name="revision")
    """None: the stack's settled binding, to which a nested stack rolls back."""
    repair_drift: bool = field(name="repair_drift", default=False)
    """Read the real objects, and compare the template with those instead of the stored properties."""
    adopt: Values | None = field(name="adopt", default=None)
    """The resources of an export, whose objects are taken over instead of created."""
    restore: SnapshotEntries | None = field(name="restore", default=None)


class UndoCreate(Struct, frozen=True, kw_only=True, tag="undo_create"):
    """Roll back a create or an adopt: remove every resource, and keep the empty stack."""

    abandon: bool = field(name="abandon")
    """Forget the objects instead of deleting them."""


class Destroy(Struct, frozen=True, kw_only=True, tag="destroy"):
    """Delete a stack and its resources."""

    abandon: bool = field(name="abandon")
    """Forget the objects instead of deleting them."""


class ActOnEach(Struct, frozen=True, kw_only=True, tag="act_on_each"):
    """Run the operation's action (check, suspend, resume or snapshot) on each resource."""

    snapshot_id: str | None = field(name="snapshot_id", default=None)
    """For a snapshot: the row that receives the result."""


class Scale(Struct, frozen=True, kw_only=True, tag="scale"):
    """Bring a group to the members that a scaling policy has chosen."""

    group_id: int = field(name="group_id")
    cooldown_seconds: float = field(name="cooldown_seconds")


class CleanUp(Struct, frozen=True, kw_only=True, tag="clean_up"):
    """Delete, in the background, the retired rows that a completed update left."""


class Repair(Struct, frozen=True, kw_only=True, tag="repair"):
    """Return drifted resources to their stored definitions, and update their dependents."""

    paths: list[str] = field(name="paths")
    """Keys of `RepairState.targets`."""


Goal: TypeAlias = Converge | UndoCreate | Destroy | ActOnEach | Scale | CleanUp | Repair


class Operation(Struct, kw_only=True):
    """One request's work on a stack, or a background job."""

    goal: Goal = field(name="goal")
    action: Action = field(name="action")
    """The action that the stack shows meanwhile."""
    stack_id: str = field(name="stack_id")
    number: int = field(name="number")
    """The number of the command that requested it."""
    timeout_seconds: float = field(name="timeout_seconds")
    rollback_on_failure: bool = field(name="rollback_on_failure", default=False)
    trace: str | None = field(name="trace", default=None)
    traversal: int = field(name="traversal", default=0)
    """Given when the operation starts. Rows record it, so a restarted workflow can skip finished work."""
    deadline: float = field(name="deadline", default=0)
    began_empty: bool = field(name="began_empty", default=False)
    """The tree had no resources when the operation started, so its rollback may delete them all."""

    @property
    def is_background(self) -> bool:
        return isinstance(self.goal, Scale | CleanUp | Repair)

    @property
    def is_repair(self) -> bool:
        return isinstance(self.goal, Repair)

    @property
    def changes_definition(self) -> bool:
        """Whether it brings the stack to another definition, as a create, an update or a rollback does."""
        return isinstance(self.goal, Converge | UndoCreate)

    @property
    def abandons(self) -> bool:
        return isinstance(self.goal, UndoCreate | Destroy) and self.goal.abandon

    @property
    def revision(self) -> int | None:
        """The revision that it applies, if it names one."""
        return self.goal.revision if isinstance(self.goal, Converge) else None


class PlannedDeletion(NamedTuple):
    """What a dry run predicts for a row that the operation will delete."""

    replaced: bool
    """A new generation takes its place."""
    cleanup: CleanupPolicy
    for_unknown_value: bool
    """It is replaced because of a value that is known only once another resource has changed."""
