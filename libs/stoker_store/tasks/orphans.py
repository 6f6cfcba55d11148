"""Orphan sweeps, which delete what a create may have made after its executor had lost the attempt.

An executor that was frozen or cut off can learn of its new object only after another executor has taken
the task over. It then queues a sweep, which deletes every object with the create token except the one
that the task really ended with.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from stoker_converge.model.tasks import Task
from stoker_store.core.database import Connection
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import KEPT_ID, RESOURCE, TASK
from stoker_store.tasks.model import Attempt, KeptObjects

_DELAY_SECONDS = 2
_TIMEOUT_SECONDS = 86_400
_FIRST_SWEEP_ID = 2**62
"""Far above the ids that a planner gives out."""


def sweep_task(create: Attempt) -> Task:
    return replace(create.task, verb="sweep_orphans", physical_id=None, detached=True)


def sweep_id(create: Attempt, write_format: int) -> int:
    """Return the `task_id` of the row for the sweep after this attempt. Format 1 needs a negative one."""
    number = create.task_id << 16 | create.number & 0xFFFF
    return -number if write_format == 1 else _FIRST_SWEEP_ID + number


async def queue_sweeps(connection: Connection, vault: Vault, creates: Sequence[Attempt]) -> None:
    def row(create: Attempt) -> tuple[object, ...]:
        task, key = sweep_task(create), (create.root_id, sweep_id(create, vault.write_format))
        return *key, create.project, task.type, task.pool, create.deadline, vault.encrypt(TASK, key, task)

    await connection.executemany(
        f"""
        INSERT INTO attempts (root_id, task_id, project, type, pool, detached, deadline, due_at, task)
        VALUES ($1, $2, $3, $4, $5, true, greatest($6, epoch()) + {_TIMEOUT_SECONDS},
                epoch() + {_DELAY_SECONDS}, $7)
        ON CONFLICT DO NOTHING
        """,
        map(row, creates),
    )


async def kept_objects(connection: Connection, vault: Vault, sweep: Attempt) -> KeptObjects:
    """Return the objects that the sweep must keep: the create's result, and the resource's object now."""
    root_id, create_id, resource_id = sweep.root_id, sweep.task.id, sweep.task.resource_id
    ((running, kept, body),) = await connection.fetch(
        """
        SELECT EXISTS (SELECT FROM attempts WHERE root_id = $1 AND task_id = $2),
               (SELECT physical_id FROM kept WHERE root_id = $1 AND task_id = $2),
               (SELECT body FROM resources WHERE root_id = $1 AND id = $3)
        """,
        root_id,
        create_id,
        resource_id,
    )
    if running:
        return "create is running"
    if kept is None:
        return "create was certain"
    resource = vault.decrypt(RESOURCE, (root_id, resource_id), body) if body else None
    if resource and resource.in_flight and resource.in_flight.verb == "create":
        return "create is running"  # A later operation is trying the same generation again.
    ids = (vault.decrypt(KEPT_ID, (root_id, create_id), kept), resource.physical_id if resource else None)
    return [id for id in ids if id is not None]
