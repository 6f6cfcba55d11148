"""The response body of the audit trail."""

from typing import TypedDict

from stoker_runtime.audit import AuditRecord


class AuditListResponse(TypedDict):
    """One page of records, newest first. `next_marker` is the next page's `marker`, or null at the end."""

    records: list[AuditRecord]
    next_marker: str | None
