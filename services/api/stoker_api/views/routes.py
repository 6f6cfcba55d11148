"""The routes. In every answer, a path leads from the stack that was asked about."""

import asyncio
from typing import Annotated, Final, Literal

from fastapi import APIRouter, Path, Query
from starlette.responses import Response

from stoker_api.changes import stored_revision
from stoker_api.deps import PROJECT, STACK, Admin, Count, Ctx, Reader, StartedStack, ThisStack
from stoker_api.errors import NotFound
from stoker_api.replies import reply
from stoker_api.views import timeline, why
from stoker_api.views.graph import below, needs_by_path, rows_under, shown_under
from stoker_api.work import comparing
from stoker_converge.messages import Event
from stoker_hot.values import JsonMap
from stoker_store import views
from stoker_store.api.stacks import StackView, count_stacks, list_stacks
from stoker_store.database import Connection

Limit = Annotated[int, Query(ge=1, le=100_000)]

_EVENTS_PER_PAGE: Final = 2000
_OWN_EVENTS: Final = 400
"""Enough for about a hundred operations."""
_REASONS_SHOWN: Final = 20
_REAPS_SHOWN: Final = 20
_WORKING_SERVICES: Final = ("planner", "executor", "reaper")

router = APIRouter(tags=["views"])


def _rooted(rows: list[JsonMap], stack: StackView) -> list[JsonMap]:
    return [{**row, "path": below(row["path"], stack.path)} for row in rows] if stack.path else rows


def _events_under(events: list[Event], stack: StackView) -> list[Event]:
    kept = []
    for event in events:
        if (path := below(event.path, stack.path)) or (path == "" and event.stack_id == stack.id):
            event.path = path
            kept.append(event)
    return kept


async def _operations(connection: Connection, stack: StackView) -> list[timeline.Operation]:
    return timeline.operations(await views.own_events(connection, stack.id, stack.name, _OWN_EVENTS))


@router.get(PROJECT + "/overview")
async def overview(
    ctx: Ctx,
    caller: Reader,
    search: str = "",
    status: Literal["IN_PROGRESS", "COMPLETE", "FAILED"] | None = None,
    limit: Limit = 100,
) -> Response:
    """The newest stacks with `search` in their name or a tag, and how many there are."""
    wanted = views.Search(project=caller.project, words=search, states=[status] if status else [])
    async with ctx.db.connection() as connection:
        count = await count_stacks(connection, wanted)
    stacks = [
        {"id": s.id, "name": s.name, "status": s.state, "reason": s.reason, "tags": s.tags or [],
         "changed_at": s.updated_at or s.created_at}
        async for page in list_stacks(ctx.db, wanted, limit=limit)
        for s in page
    ]  # fmt: skip
    return reply({"stacks": stacks, "count": count})


@router.get(STACK + "/graph")
async def graph(ctx: Ctx, stack: StartedStack) -> Response:
    """Every resource under the stack, with its status and the neighbours that it depends on."""
    async with ctx.db.connection() as connection:
        rows = await views.nodes(connection, stack.root_id)
    about = {"id": stack.id, "name": stack.name, "status": stack.state}
    return reply({"stack": about, "nodes": _rooted(shown_under(rows, stack.id), stack)})


@router.get(STACK + "/progress")
async def progress(
    ctx: Ctx, stack: ThisStack, after: Count = None, limit: Limit = _EVENTS_PER_PAGE
) -> Response:
    """The stack's status, and its events from `after` on. Once `more` is false, the two agree.

    With no `after` there are no events, and `began_after` is where its latest operation's begin.
    """
    last = stack.sequence if after is None else min(stack.sequence, after + min(limit, _EVENTS_PER_PAGE))
    answer: JsonMap = {"status": stack.state, "reason": stack.reason, "events": [], "waiting": 0}
    async with ctx.db.connection() as connection:
        if after is None:
            known = await _operations(connection, stack) if stack.unread_seconds is None else []
            answer["began_after"] = known[-1].first_sequence - 1 if known else last
        elif after < last:
            answer["events"] = _events_under(
                await views.events_between(connection, stack.root_id, after, last), stack
            )
        if stack.status == "IN_PROGRESS":
            answer["waiting"] = await views.count_unstarted(connection, stack.root_id)
    return reply({**answer, "sequence": max(last, after or 0), "more": last < stack.sequence})


@router.get(STACK + "/why")
async def explain(ctx: Ctx, stack: StartedStack) -> Response:
    """The resources that failed, the first first, and what each running or paused one waits for."""
    async with ctx.db.transaction(snapshot=True) as connection:
        rows = _rooted(rows_under(await views.unsettled_nodes(connection, stack.root_id), stack.id), stack)
        causes, holding = why.causes(rows), why.holding(rows)
        failed_at = await views.last_failures(connection, stack.root_id) if len(causes) > 1 else {}
        waits = holding[:_REASONS_SHOWN]
        attempts = await views.pending_attempts(
            connection, ctx.db.vault, stack.root_id, [row["id"] for row in waits]
        )
        own = (
            await views.own_events(connection, stack.id, stack.name, 4) if stack.action == "ROLLBACK" else []
        )
        needed = _WORKING_SERVICES if stack.status == "IN_PROGRESS" else ()
        live = await views.live_services(connection) if needed else {}
    causes.sort(key=lambda row: failed_at.get(row["id"], 0))
    return reply(
        {
            "status": stack.state,
            "reason": stack.reason,
            "rolled_back_after": why.undone(own),
            "sequence": stack.sequence,
            "causes": causes[:_REASONS_SHOWN],
            "cause_count": len(causes),
            "waits": [why.explained(row, attempts.get(row["id"])) for row in waits],
            "wait_count": len(holding),
            "unstarted": sum(row["status"].startswith("INIT") and not row["retired"] for row in rows),
            "missing_services": [service for service in needed if service not in live],
        }
    )


@router.get(STACK + "/timeline")
async def operation_timeline(
    ctx: Ctx, stack: StartedStack, operation: Count = None, limit: Limit = 200
) -> Response:
    """One operation, by default the latest, as bars of attempts. Of many, it gives the most telling."""
    async with ctx.db.transaction(snapshot=True) as connection:
        known = await _operations(connection, stack)
        chosen = next((each for each in reversed(known) if operation in (None, each.number)), None)
        if chosen is None:
            if operation is not None:
                raise NotFound(f"The stack has no recent operation numbered {operation}.")
            return reply({"operation": None, "operations": [], "bars": [], "bar_count": 0, "until": None})
        events = await views.operation_events(connection, stack.root_id, chosen.number, chosen.first_sequence)
        rows = await views.nodes(connection, stack.root_id)
        until = chosen.ended_at or await views.now(connection)

    def chart() -> JsonMap:
        bars = timeline.bars(_events_under(events, stack))
        for bar in timeline.critical_path(bars, needs_by_path(_rooted(shown_under(rows, stack.id), stack))):
            bar.critical = True
        end = max([until, *(bar.attempts[-1].ended_at or until for bar in bars)])
        return {"bars": timeline.most_telling(bars, limit, end), "bar_count": len(bars), "until": end}

    return reply({"operation": chosen, "operations": known, **await asyncio.to_thread(chart)})


@router.get(STACK + "/revisions/{number}/diff")
async def revision_diff(ctx: Ctx, stack: ThisStack, number: Annotated[int, Path(ge=1, lt=2**31)]) -> Response:
    """What a revision changed from the one sent to the same stack before it. Hidden values are masked."""
    new = await stored_revision(ctx, stack, number)
    async with ctx.db.connection() as connection:
        before = await views.revision_before(connection, stack.root_id, new.revision.about.stack_id, number)
    old = await stored_revision(ctx, stack, before) if before else None
    return reply(await ctx.workers.run(stack.project, comparing.revisions, old, new))


@router.get(PROJECT + "/cluster")
async def cluster(ctx: Ctx, _: Admin) -> Response:
    """For operators: live services, executors with their leases and load, queues, and recent reaps."""
    async with ctx.db.transaction(snapshot=True) as connection:
        live = await views.live_services(connection)
        return reply(
            {
                "services": {name: live.get(name, 0) for name in ("api", *_WORKING_SERVICES)},
                "executors": await views.executors(connection),
                "queues": await views.queues(connection),
                "reaps": await views.recent_reaps(connection, _REAPS_SHOWN),
            }
        )
