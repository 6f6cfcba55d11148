"""The stored state of one tree of stacks. Every field is JSON-shaped; times are seconds since the epoch."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from stoker_hot.values import Json, JsonMap

Status: TypeAlias = Literal["IN_PROGRESS", "COMPLETE", "FAILED"]
Action: TypeAlias = Literal[
    "INIT", "CREATE", "UPDATE", "DELETE", "ROLLBACK", "CHECK", "SUSPEND", "RESUME", "ADOPT", "SNAPSHOT",
    "RESTORE", "SIGNAL",
]  # fmt: skip
Cleanup: TypeAlias = Literal["deferred", "background", "eager", "delete_first"]


@dataclass(slots=True)
class Resource:
    """One generation of a named resource. A replacement is a new row, and a deleted one has no row."""

    id: int
    """Unique within the tree, in order of birth."""
    stack_id: str
    name: str
    path: str
    """From the root: `web.nodes.0.server`."""
    type: str
    """As the template spells it."""
    resolved_type: str
    """The catalog's name for it, or `TEMPLATE_TYPE`."""
    created_at: float
    updated_at: float | None = None
    action: Action = "INIT"
    status: Status = "COMPLETE"
    reason: str = ""
    physical_id: str | None = None
    nested_id: str | None = None
    """The stack that holds the members of a nested stack or group."""
    retired: int = 0
    """The traversal that replaced or removed it; 0 for the current generation."""
    replaces: int | None = None

    properties: JsonMap = field(default_factory=dict)
    attributes: JsonMap = field(default_factory=dict)
    metadata: Json = None
    data: JsonMap = field(default_factory=dict)
    """The type's own state; for a group, its members and capacity."""
    drift: JsonMap | None = None
    """The properties that the last reading found different, with their real values."""
    attempted: JsonMap | None = None
    """The properties of an update that failed, on a type that is repaired instead of replaced."""
    declined: JsonMap | None = None
    """The `traversal` and `properties` of an update that its type said needs a replacement, and `why`."""
    snapshot: JsonMap | None = None
    """The properties that would restore it from its latest snapshot."""

    depends_on: list[str] = field(default_factory=list)
    """The neighbours that its latest definition names; for display only."""
    reads: list[str] = field(default_factory=list)
    """The neighbours that it has ever taken a value from, where the others only come before it."""
    requires: list[int] = field(default_factory=list)
    """The neighbouring rows that it uses: both old and new while an update runs, or after one failed."""
    held: list[int] = field(default_factory=list)
    """Rows that it has stopped using, but whose values its own users may still hold."""

    cleanup: Cleanup = "deferred"
    deletion_policy: str = "Delete"
    external: bool = False
    broken: bool = False
    """It failed for good, vanished or was marked unhealthy, so the next update replaces it."""
    orphaned: bool = False
    """An attempt to create it was cut short, so the provider may hold a twin."""
    prepared: bool = False
    """It has made way for its replacement."""
    started: bool = False
    """A create was dispatched, so an object may exist."""
    interim: bool = False
    """It was replaced only to follow a group's members, so no rollback will want it back."""
    defined: int = 0
    """The key in `Stack.bindings` of the definition that it was last written with."""
    acted: int = 0
    """The traversal that last started an action on it."""
    compared: int = 0
    """The traversal that last read its object, to repair drift."""
    refreshed: int = 0
    """The traversal that last read its live attributes."""
    hook: str | None = None
    """The hook that it is paused at."""
    hooks: JsonMap = field(default_factory=dict)
    """Its hooks, each with the traversal in which it was last cleared."""
    pending: JsonMap | None = None
    """The task in flight: its `id`, its `verb`, and what the row takes on if it succeeds."""


TEMPLATE_TYPE = "Stoker::Template"


@dataclass(slots=True)
class Stack:
    """The root, or a nested stack or group."""

    id: str
    name: str
    parent_id: str | None
    parent_resource: str | None
    path: str
    """Of the resource that owns it; empty for the root."""
    depth: int
    created_at: float
    updated_at: float | None = None
    deleted_at: float | None = None
    action: Action = "INIT"
    status: Status = "COMPLETE"
    reason: str = ""
    description: str = ""
    revision: int = 0
    """The revision whose files and environment it last took."""
    template_file: str | None = None
    """The key of its template in that revision's files; None for a revision's own template, or a group."""
    parameters: dict[str, str] = field(default_factory=dict)
    """As shown: text, with hidden values masked."""
    outputs: JsonMap = field(default_factory=dict)
    """By key: `value`, `description` and, if it is broken, `error`."""
    secrets: list[str] = field(default_factory=list)
    bindings: JsonMap = field(default_factory=dict)
    """The revisions and parameter values that its resources were defined with, under rising numbers."""
    settled: int = 0
    """The last binding that all its resources reached."""
    acted: int = 0


@dataclass(slots=True)
class Progress:
    """The counters of a tree, and what it is doing."""

    root_id: str
    project: str
    taken: int = 0
    """The number of the last command that was read."""
    sequence: int = 0
    """The number of the last event."""
    last_id: int = 0
    """Rows and tasks take their ids from this counter."""
    traversal: int = 0
    good_revision: int = 0
    """The last revision that the root reached in full."""
    operation: JsonMap | None = None
    queue: list[JsonMap] = field(default_factory=list)
    """Operations on nested stacks that wait for the current one."""
    chores: list[JsonMap] = field(default_factory=list)
    """What runs while no operation does: scalings, and a clean-up in the background."""
    untidy: bool = False
    """The root's last update has left rows for the background, whose clean-up is not running yet."""
    wake_at: float | None = None
    """When the planner must take a step even if nothing arrives."""
