"""The guarantees that the simulator and the chaos run check. docs/guarantees.md defines them."""

from enum import StrEnum


class Guarantee(StrEnum):
    """The name under which a failed check is reported."""

    NEVER_STUCK = "never stuck"
    RESUME_NOT_REDO = "resume, not redo"
    ONE_ACTION_AT_A_TIME = "one action at a time"
    ALWAYS_UPDATABLE = "always updatable"
    LAST_REQUEST_WINS = "the last request wins"
    STORED_DEFINITIONS = "stored definitions"
    ONE_GRAPH = "one graph"
    ONLY_COMPLETE_MEMBERS = "only complete members"
    DURABLE_REQUESTS = "durable requests"
    EXACT_ROLLBACK = "exact rollback"
    UNFINISHED_WORK = "unfinished work"
    DELETION_POLICIES = "deletion policies"
    HOOKS = "hooks"
    HIDDEN_VALUES = "hidden values"
    EXACT_PLANS = "exact plans"
    PROTECTION = "protection"
    SAFE_REPAIR = "safe repair"
    REPAIR_SETTLES = "repair settles"
    FAIRNESS = "fairness between tenants"
    NO_INTERNAL_ERROR = "no internal error"


class Violation(Exception):
    """A guarantee did not hold."""

    def __init__(self, guarantee, details):
        super().__init__(guarantee, details)
        self.guarantee, self.details = guarantee, details

    def __str__(self):
        return f"{self.guarantee}: {self.details}"
