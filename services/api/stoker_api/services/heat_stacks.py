"""Reaches the stacks that Heat still holds during a move."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Final, cast
from urllib.parse import urlencode

from stoker_api.auth import Caller
from stoker_api.errors import BadRequest, Unavailable
from stoker_api.links import Links, segment
from stoker_api.schemas.responses.stacks import StackSummary
from stoker_api.services.context import ApiContext
from stoker_api.services.heat_client import HeatAnswer
from stoker_hot.values import Json, JsonMap
from stoker_store.api import imports, stacks

_KEYS_WITH_LINKS: Final = ("stack", "stacks", "resource", "resources", "event", "events")
_ROOT_URL: Final = re.compile(r"^https?://[^/]+(/[^?]*?)??(?=/v1/)")
_PROJECT_IN_URL: Final = re.compile(r"/v1/([^/]+)/stacks/")
_NOT_PASSED_ON: Final = ("limit", "marker", "with_count", "global_tenant", "sort_keys", "sort_dir")


def can_reach(context: ApiContext, caller: Caller) -> bool:
    """Return whether Heat is asked for this caller. Stoker's own tokens are never sent to it."""
    return context.heat is not None and caller.has_cloud_token


async def send(
    context: ApiContext, caller: Caller, method: str, target: str, body: bytes = b""
) -> HeatAnswer:
    """Send a request to Heat with the caller's token."""
    assert context.heat is not None and caller.has_cloud_token
    return await context.heat.send(caller.token, method, target, body)


async def is_held_here(context: ApiContext, caller: Caller, name_or_id: str) -> bool:
    """Return whether Stoker answers for the stack with this name or id.

    A copy that was given up has the id of the stack that Heat still holds, so it does not count.
    """
    async with context.db.connection() as connection:
        project = await stacks.project_of(connection, name_or_id) if caller.has_role("admin") else None
        if stack := await stacks.by_id(connection, project or caller.project, name_or_id):
            return stack.deleted_at is None or stack.import_state not in ("copied", "abandoned")
        return await stacks.by_name(connection, caller.project, name_or_id) is not None


async def copy_of(context: ApiContext, caller: Caller, origin: str) -> imports.Import | None:
    """Return the stack that has taken the place of Heat's stack with this id, if the caller may see it."""
    async with context.db.connection() as connection:
        copy = await imports.by_origin(connection, origin)
    return copy if copy and (copy.project == caller.project or caller.has_role("admin")) else None


async def has_name(context: ApiContext, caller: Caller, name: str) -> bool:
    """Return whether Heat holds a root of this name in the caller's project, which has not moved."""
    if not can_reach(context, caller):
        return False
    found = await list_stacks(context, caller, Links(""), [("name", name)])
    return any(stack["stack_name"] == name for stack in found)


async def list_stacks(
    context: ApiContext,
    caller: Caller,
    links: Links,
    query: Sequence[tuple[str, str]] = (),
    *,
    all_projects: bool = False,
    in_detail: bool = False,
) -> list[StackSummary]:
    """Return all of Heat's stacks that match the query's filters, except those that have moved."""
    filters = [(key, value) for key, value in query if key not in _NOT_PASSED_ON]
    if not all_projects and all(key != "tenant" for key, _ in filters):
        filters.append(("tenant", caller.project))  # Heat shows an admin the stacks of all projects.
    path = f"/v1/{segment(caller.project)}/stacks{'/detail' if in_detail else ''}"
    answer = await send(context, caller, "GET", f"{path}?{urlencode(filters, errors='replace')}")
    if answer.status == 400:
        raise BadRequest("Heat, which still holds some stacks, refuses this query.")
    body = await with_own_links(answer, links) if answer.status == 200 else None
    if not isinstance(body, dict) or not isinstance(body.get("stacks"), list):
        raise Unavailable(
            f"Heat, which still holds some stacks, gave no list of them (status {answer.status})."
        )
    listed: list[JsonMap] = body["stacks"]
    async with context.db.connection() as connection:
        moved = await imports.moved_among(connection, [stack["id"] for stack in listed])
    while nested := {stack["id"] for stack in listed if stack.get("parent") in moved} - moved:
        moved |= nested
    kept = []
    for stack in listed:
        project = stack.pop("project", None) or _project_in_link(stack)
        if stack["id"] not in moved and (all_projects or project == caller.project):
            kept.append(stack | {"in_heat": True} | ({"project": project} if all_projects else {}))
    return cast(list[StackSummary], kept)


def _project_in_link(stack: JsonMap) -> str:
    match = _PROJECT_IN_URL.search(stack["links"][0]["href"])
    return match[1] if match else ""


def own_url(url: str, links: Links) -> str:
    """Return one of Heat's URLs with Stoker's root URL in place of Heat's."""
    return _ROOT_URL.sub(lambda _: links.root, url)


async def with_own_links(answer: HeatAnswer, links: Links) -> Json:
    """Return an answer's JSON with its `links` pointing at Stoker, or None if it is not JSON.

    URLs in other places, such as outputs, are left as they are.
    """

    def parse() -> Json:
        try:
            body = json.loads(answer.body)
        except (ValueError, RecursionError):
            return None
        if isinstance(body, dict):
            values = [body, *(body.get(key) for key in _KEYS_WITH_LINKS)]
            for item in (
                each for value in values for each in (value if isinstance(value, list) else [value])
            ):
                _point_links_here(item, links)
        return body

    return await asyncio.to_thread(parse)


def _point_links_here(item: Json, links: Links) -> None:
    if isinstance(item, dict) and isinstance(item.get("links"), list):
        for link in item["links"]:
            if isinstance(link, dict) and isinstance(link.get("href"), str):
                link["href"] = own_url(link["href"], links)
