"""Stoker's own read-only routes. Every path in a response is relative to the stack in the URL."""

from typing import Annotated, Literal

from fastapi import Query

from stoker_api.http.dependencies import (
    Admin,
    Context,
    OptionalCount,
    ReadableStack,
    Reader,
    RevisionNumber,
    SyncedReadableStack,
)
from stoker_api.http.paths import PROJECT, STACK
from stoker_api.http.responses import (
    JsonResponse,
    encoded_response,
    json_response,
)
from stoker_api.http.routing import new_router
from stoker_api.schemas.responses.definitions import RevisionDiffResponse
from stoker_api.schemas.responses.views import (
    ClusterResponse,
    ExplanationResponse,
    GraphResponse,
    OverviewResponse,
    ProgressResponse,
    TimelineResponse,
)
from stoker_api.services import definitions
from stoker_api.services.views import queries

Limit = Annotated[int, Query(ge=1, le=100_000)]

router = new_router("views")


@router.get(PROJECT + "/overview")
async def show_overview(
    context: Context,
    caller: Reader,
    search: str = "",
    status: Literal["IN_PROGRESS", "COMPLETE", "FAILED"] | None = None,
    limit: Limit = 100,
) -> JsonResponse[OverviewResponse]:
    """List the newest stacks that have `search` in their name or in a tag, and count all that match."""
    return json_response(await queries.overview(context, caller, search=search, status=status, limit=limit))


@router.get(STACK + "/graph")
async def show_graph(context: Context, stack: SyncedReadableStack) -> JsonResponse[GraphResponse]:
    """Show every resource under the stack, with its status and dependencies."""
    return json_response(await queries.graph(context, stack))


@router.get(STACK + "/progress")
async def show_progress(
    context: Context,
    stack: ReadableStack,
    after: OptionalCount = None,
    limit: Limit = queries.MAX_EVENTS_PER_PAGE,
) -> JsonResponse[ProgressResponse]:
    """Show the stack's status, and its events after the sequence number `after`.

    When `more` is false, the events have caught up with the status. Without `after` there are no events,
    and `began_after` is the value of `after` that gives the latest operation's events.
    """
    return json_response(await queries.progress(context, stack, after=after, limit=limit))


@router.get(STACK + "/why")
async def explain_stack(context: Context, stack: SyncedReadableStack) -> JsonResponse[ExplanationResponse]:
    """Show the failed resources, earliest first, and what each running or paused resource waits for."""
    return json_response(await queries.explain(context, stack))


@router.get(STACK + "/timeline")
async def show_timeline(
    context: Context, stack: SyncedReadableStack, operation: OptionalCount = None, limit: Limit = 200
) -> JsonResponse[TimelineResponse]:
    """Show one operation, by default the latest, with a bar for each action on a resource.

    If there are more than `limit` bars, failures are kept first, then the critical path, then the longest.
    """
    return json_response(await queries.operation_timeline(context, stack, number=operation, limit=limit))


@router.get(STACK + "/revisions/{number}/diff")
async def show_revision_diff(
    context: Context, stack: ReadableStack, number: RevisionNumber
) -> JsonResponse[RevisionDiffResponse]:
    """Compare a revision with the previous one that was sent to the same stack. Hidden values are masked."""
    return encoded_response(await definitions.diff_revision(context, stack, number))


@router.get(PROJECT + "/cluster")
async def show_cluster(context: Context, _: Admin) -> JsonResponse[ClusterResponse]:
    """Show an admin the live services, the executors, the queues, recent reaps and quarantined trees."""
    return json_response(await queries.cluster(context))
