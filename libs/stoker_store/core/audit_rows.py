"""Reads the rows of the audit trail, for the API's list and for the reaper's outbox."""

import json
from datetime import UTC, datetime

from asyncpg import Record

from stoker_runtime.audit import AuditRecord


def audit_record(row: Record) -> AuditRecord:
    """Return the record in a row that has all columns of `audit_records`."""
    return {
        "id": str(row["id"]),
        "time": f"{datetime.fromtimestamp(row['at'], UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        "project": row["project"],
        "action": row["action"],
        "outcome": row["outcome"],
        "user": row["username"],
        "user_project": row["user_project"],
        "roles": row["roles"],
        "authentication": row["authentication"],
        "token_id": row["token_id"],
        "address": row["address"],
        "user_agent": row["user_agent"],
        "request_id": row["request_id"],
        "stack_id": row["stack_id"],
        "stack_name": row["stack_name"],
        "root_id": row["root_stack_id"],
        "root_name": row["root_stack_name"],
        "details": json.loads(row["details"]),
    }
