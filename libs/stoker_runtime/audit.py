"""The record of the audit trail, which the store, the bus and the API share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypedDict

AuditOutcome: TypeAlias = Literal["accepted", "refused"]
Details: TypeAlias = Mapping[str, str | int | float | bool | Sequence[str] | None]
"""Names, ids and counts that describe a request. Never a secret, a template or a parameter's value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Actor:
    """Who sent a request."""

    user: str
    project: str
    """The project of the user's credentials. An admin may act in another one."""
    authentication: str
    """`token`, `identity_service`, `signed_url` or `database`."""
    roles: tuple[str, ...] = ()
    token_id: str | None = None
    """The public id of one of Stoker's own tokens. Their names need not be unique."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestSource:
    """Where a request came from."""

    address: str = ""
    user_agent: str = ""
    request_id: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditedStack:
    """The stack that a request acted on, and the root of its tree."""

    id: str
    name: str
    root_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditEntry:
    """What is to be recorded about one request."""

    project: str
    action: str
    actor: Actor
    source: RequestSource
    outcome: AuditOutcome = "accepted"
    stack: AuditedStack | None = None
    details: Details = field(default_factory=dict)


class AuditRecord(TypedDict):
    """One record of the audit trail. The keys of `details` depend on `action`."""

    id: str
    time: str
    project: str
    action: str
    outcome: AuditOutcome
    user: str
    user_project: str
    roles: list[str]
    authentication: str
    token_id: str | None
    address: str
    user_agent: str
    request_id: str
    stack_id: str | None
    stack_name: str | None
    root_id: str | None
    root_name: str | None
    details: dict[str, str | int | float | bool | list[str] | None]


class NumberedRecord(NamedTuple):
    """A record with its position in its project's stream, which counts from 1 with no gap."""

    sequence: int
    record: AuditRecord
