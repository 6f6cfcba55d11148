"""Records requests in the audit trail, and lists the trail."""

from datetime import UTC, datetime

from stoker_api.auth import Caller
from stoker_api.errors import BadRequest, Forbidden
from stoker_api.schemas.queries import AuditQuery
from stoker_api.schemas.responses.audit import AuditListResponse
from stoker_runtime.audit import AuditedStack, AuditEntry, AuditOutcome, Details
from stoker_store.api import audit
from stoker_store.api.stacks import StackView
from stoker_store.core.database import Connection, Database


async def record(
    connection: Connection,
    caller: Caller,
    action: str,
    *,
    stack: StackView | AuditedStack | None = None,
    details: Details | None = None,
    outcome: AuditOutcome = "accepted",
) -> None:
    """Record that the caller did `action`, such as `stack.update`. Use the connection of the change itself.

    The project's readers see `details`, so give only names, ids and counts.
    """
    entry = AuditEntry(
        project=caller.project,
        action=action,
        actor=caller.actor,
        source=caller.source,
        outcome=outcome,
        stack=AuditedStack(id=stack.id, name=stack.name, root_id=stack.root_id) if stack else None,
        details=details or {},
    )
    await audit.add_record(connection, entry)


async def list_records(database: Database, caller: Caller, query: AuditQuery) -> AuditListResponse:
    """Return one page of the records that match the query, newest first."""
    if query.global_tenant and not caller.has_role("admin"):
        raise Forbidden("Only an admin may list the audit records of all projects.")
    wanted = audit.AuditFilter(
        project=None if query.global_tenant else caller.project,
        stack=query.stack,
        user=query.user,
        action=query.action,
        outcome=query.outcome,
        since=_seconds(query.since),
        until=_seconds(query.until),
    )
    async with database.connection() as connection:
        found = await audit.list_records(connection, wanted, marker=query.marker, limit=query.limit + 1)
    if found is None:
        raise BadRequest(f"The marker {query.marker} is not the id of a record in this list.")
    page = found[: query.limit]
    return {"records": page, "next_marker": page[-1]["id"] if len(found) > len(page) else None}


def _seconds(time: datetime | None) -> float | None:
    """Return a time as seconds since the epoch. A time without a zone is in UTC."""
    return None if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()
