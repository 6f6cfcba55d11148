"""The fixed sets of words that rows, tasks and events share. Every value here is stored as it is spelt."""

from typing import Any, Literal, TypeAlias

Status: TypeAlias = Literal["IN_PROGRESS", "COMPLETE", "FAILED"]

Action: TypeAlias = Literal[
    "INIT", "CREATE", "UPDATE", "DELETE", "ROLLBACK", "CHECK", "SUSPEND", "RESUME", "ADOPT", "SNAPSHOT",
    "RESTORE", "SIGNAL",
]  # fmt: skip
"""The first half of a status as Heat's clients show it, such as CREATE in CREATE_COMPLETE."""

Verb: TypeAlias = Literal[
    "create", "update", "delete", "adopt", "read", "suspend", "resume", "snapshot", "delete_snapshot",
    "prepare_replace", "undo_prepare", "drain", "undrain", "sweep", "sweep_orphans",
]  # fmt: skip
"""What a task asks of an executor. All but the two sweeps are methods of a resource type.

`sweep` deletes the duplicates of a create that may have run twice. `sweep_orphans` deletes what a create
may have made after its executor had lost the attempt.
"""

CleanupPolicy: TypeAlias = Literal["deferred", "background", "eager", "delete_first"]
"""When a replaced or removed resource is deleted; see docs/cleanup.md."""
EARLY_POLICIES: tuple[CleanupPolicy, ...] = ("eager", "delete_first")
"""The policies that delete a retired row before the whole update has succeeded."""

DriftMode: TypeAlias = Literal["off", "report", "repair"]
"""What happens to a watched resource that has drifted; see docs/drift.md."""

Loss: TypeAlias = Literal["gone", "unhealthy"]
"""Why a read found an object unusable: it does not exist, or it exists and has failed."""

Values: TypeAlias = dict[Any, Any]
"""A JSON map from a template or a plug-in. Its keys are not checked when a stored record is decoded,
because a plug-in may have returned a number as a key."""

PropertyPath: TypeAlias = tuple[str | int, ...]
"""The keys and list indexes that lead to one value inside a resource's properties."""
