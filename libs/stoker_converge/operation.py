"""What a tree is doing, in a form that can be stored and taken up by another planner."""

from dataclasses import dataclass, field, fields
from typing import Literal

from stoker_converge.rows import Action
from stoker_hot.values import JsonMap

Kind = Literal["converge", "delete", "check", "suspend", "resume", "snapshot", "scale", "tidy"]


@dataclass(slots=True)
class Operation:
    kind: Kind
    action: Action
    stack_id: str
    number: int
    """Of the command that asked for it."""
    timeout_seconds: float
    revision: int | None = None
    """The target of `converge`. None is the stack's settled definition; 0 is no resources at all."""
    rollback: bool = False
    options: JsonMap = field(default_factory=dict)
    trace: str | None = None
    traversal: int = 0
    deadline: float = 0
    from_nothing: bool = False
    """The tree had no resources when it began, so its rollback may delete them all."""

    def to_json(self) -> JsonMap:
        return {item.name: getattr(self, item.name) for item in fields(self)}
