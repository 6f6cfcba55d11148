"""Reads the audit trail's outbox for publishing, in a fixed order for each project.

Transactions commit in any order, so a writer cannot number its record without making the project's other
writers wait. A reaper numbers the committed records instead, and commits the numbers before it publishes.
It numbers a project's next page only when the bus has acknowledged the previous page. So the order holds,
and a repeated record is identical, even if two reapers publish the same page.
"""

from stoker_runtime.audit import NumberedRecord
from stoker_store.core.audit_rows import audit_record
from stoker_store.core.database import Connection


async def waiting_projects(connection: Connection, after: str | None, limit: int) -> list[str]:
    """Return the projects after this one that have unpublished records, with one index look-up for each."""
    rows = await connection.fetch(
        f"""
        WITH RECURSIVE found(project) AS (
            SELECT min(project) FROM audit_outbox WHERE project {">=" if after is None else ">"} $1
            UNION ALL
            SELECT (SELECT min(project) FROM audit_outbox WHERE project > found.project)
            FROM found WHERE project IS NOT NULL)
        SELECT project FROM found WHERE project IS NOT NULL LIMIT $2
        """,
        after or "",
        limit,
    )
    return [row[0] for row in rows]


async def claim_page(
    connection: Connection, project: str, *, limit: int, claim_seconds: float
) -> list[NumberedRecord]:
    """Return the project's next records, or none if another reaper has claimed them. Needs a transaction."""
    last_sequence = await connection.fetchval(
        """
        INSERT INTO audit_streams AS s (project, claimed_until) VALUES ($1, epoch() + $2)
        ON CONFLICT (project) DO UPDATE SET claimed_until = epoch() + $2 WHERE s.claimed_until < epoch()
        RETURNING last_sequence
        """,
        project,
        claim_seconds,
    )
    if last_sequence is None:
        return []
    if page := await _numbered_records(connection, project):
        return page
    await connection.execute(
        """
        WITH page AS (
            SELECT ARRAY(SELECT number FROM audit_outbox WHERE project = $1 ORDER BY number LIMIT $3) numbers
        ), numbered AS (
            UPDATE audit_outbox SET sequence = $2::bigint + array_position((SELECT numbers FROM page), number)
            WHERE number = ANY((SELECT numbers FROM page)::bigint[]) RETURNING sequence
        )
        UPDATE audit_streams SET last_sequence = coalesce((SELECT max(sequence) FROM numbered), $2),
            claimed_until = CASE WHEN EXISTS (SELECT FROM numbered) THEN claimed_until ELSE 0 END
        WHERE project = $1
        """,
        project,
        last_sequence,
        limit,
    )
    return await _numbered_records(connection, project)


async def mark_published(connection: Connection, project: str, sequence: int) -> None:
    """Remove the project's records up to this sequence number from the outbox, and end the claim."""
    await connection.execute(
        """
        WITH published AS (DELETE FROM audit_outbox WHERE project = $1 AND sequence <= $2)
        UPDATE audit_streams SET claimed_until = 0 WHERE project = $1 AND last_sequence = $2
        """,
        project,
        sequence,
    )


async def lag_seconds(connection: Connection) -> float:
    """Return how long the oldest unpublished record has waited, or 0 if there is none."""
    waited = await connection.fetchval(
        "SELECT epoch() - at FROM audit_records"
        " WHERE id = (SELECT record_id FROM audit_outbox ORDER BY number LIMIT 1)"
    )
    return max(float(waited or 0), 0)


async def _numbered_records(connection: Connection, project: str) -> list[NumberedRecord]:
    rows = await connection.fetch(
        """
        SELECT o.sequence, r.* FROM audit_outbox o,
            LATERAL (SELECT * FROM audit_records WHERE id = o.record_id LIMIT 1) r
        WHERE o.project = $1 AND o.sequence IS NOT NULL ORDER BY o.sequence
        """,
        project,
    )
    return [NumberedRecord(row["sequence"], audit_record(row)) for row in rows]
