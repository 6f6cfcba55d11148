"""Resources as a client sees them: of the generations with one name, the current one, else the newest."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from typing import Final

from stoker_converge.rows import Resource
from stoker_store.api.paging import Where, pages
from stoker_store.api.stacks import StackView, within
from stoker_store.codec import name_text, resource_from, text
from stoker_store.database import Connection, Database
from stoker_store.vault import Vault

_SHOWN: Final = """(x.retired = 0 OR NOT EXISTS (
    SELECT FROM resources other WHERE other.stack_id = x.stack_id AND other.name = x.name
        AND (other.retired = 0 OR other.id > x.id)
))"""


@dataclass(frozen=True, slots=True, kw_only=True)
class ResourceFilter:
    depth: int = 0
    names: Sequence[str] = ()
    states: Sequence[str] = ()
    actions: Sequence[str] = ()
    types: Sequence[str] = ()
    """Each matches any type whose name contains it."""
    ids: Sequence[str] = ()
    physical_ids: Sequence[str] = ()


async def list_resources(
    database: Database, stack: StackView, wanted: ResourceFilter
) -> AsyncIterator[list[Resource]]:
    where = within(Where().add("x.root_id = {}", stack.root_id), "x.stack_id", stack, wanted.depth).add(
        _SHOWN
    )
    where.among("x.name", [name_text(name) for name in wanted.names])
    where.among("x.action", [action.upper() for action in wanted.actions])
    where.among("x.id::text", wanted.ids)
    where.among("x.physical_id", wanted.physical_ids)
    where.state("x.action", "x.status", wanted.states)
    if wanted.types:
        part = "EXISTS (SELECT FROM unnest({}::text[]) part WHERE strpos(x.type, part) > 0)"
        where.add(part, [text(name) for name in wanted.types])
    keys = ["x.id"] if wanted.depth else ["x.name", "x.id"]
    async for rows in pages(database, "x.body", "resources x", where, keys):
        yield [resource_from(database.vault, row[0]) for row in rows]


async def find_resource(connection: Connection, vault: Vault, stack_id: str, path: str) -> Resource | None:
    """By name, or by a path from this stack. A name may hold dots, so the longest is tried first."""
    prefixes = [path[:at] for at, character in enumerate(path[:2000]) if character == "."]
    rows = await connection.fetch(
        f"SELECT body FROM resources x WHERE stack_id = $1 AND name = ANY($2::text[]) AND {_SHOWN}"
        " ORDER BY length(name) DESC",
        stack_id,
        [name_text(name) for name in (path, *prefixes)],
    )
    for row in rows:
        resource = resource_from(vault, row[0])
        if resource.name == path:
            return resource
        rest = path[len(resource.name) + 1 :]
        if resource.nested_id and (found := await find_resource(connection, vault, resource.nested_id, rest)):
            return found
    return None


async def by_physical_id(connection: Connection, vault: Vault, stack_id: str, id: str) -> list[Resource]:
    """At most two, which is enough to tell that the id is ambiguous."""
    rows = await connection.fetch(
        "SELECT body FROM resources x WHERE hashtext(physical_id) = hashtext($2) AND physical_id = $2"
        f" AND stack_id = $1 AND {_SHOWN} LIMIT 2",
        stack_id,
        text(id),
    )
    return [resource_from(vault, row[0]) for row in rows]


async def holder_of(connection: Connection, root_id: str, physical_id: str) -> int | None:
    """The id of the tree's newest row with this physical id."""
    ids = await connection.fetch(
        "SELECT id FROM resources"
        " WHERE hashtext(physical_id) = hashtext($2) AND physical_id = $2 AND root_id = $1",
        root_id,
        text(physical_id),
    )
    return max((row[0] for row in ids), default=None)


async def by_number(
    connection: Connection, vault: Vault, root_id: str, id: int
) -> tuple[str, Resource] | None:
    """One generation, with its project."""
    row = await connection.fetchrow(
        "SELECT r.project, x.body FROM resources x JOIN roots r ON r.id = x.root_id"
        " WHERE x.root_id = $1 AND x.id = $2",
        root_id,
        id,
    )
    return None if row is None else (row[0], resource_from(vault, row[1]))


async def stuck_generation(connection: Connection, resource: Resource) -> int | None:
    """The oldest generation with this one's name whose delete has failed."""
    id: int | None = await connection.fetchval(
        "SELECT min(id) FROM resources"
        " WHERE stack_id = $1 AND name = $2 AND action = 'DELETE' AND status = 'FAILED'",
        resource.stack_id,
        name_text(resource.name),
    )
    return id


async def users_in(connection: Connection, stack_ids: Collection[str]) -> dict[str, dict[str, list[str]]]:
    """For each stack, and each name in it, the neighbours that depend on it."""
    rows = await connection.fetch(
        "SELECT stack_id, name, depends_on FROM resources"
        " WHERE stack_id = ANY($1::text[]) AND retired = 0 AND depends_on <> '[]'",
        list(stack_ids),
    )
    users: dict[str, dict[str, list[str]]] = {id: defaultdict(list) for id in stack_ids}
    for stack_id, name, depends_on in rows:
        for used in json.loads(depends_on):
            users[stack_id][used].append(name)
    return users
