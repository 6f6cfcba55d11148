"""The rows of one tree in memory, with the indexes that keep a step's cost to the edges it touches.

A row's fields are replaced and never changed in place, so a shallow copy of it is a safe snapshot.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping

from stoker_converge.journal import MAX_REASON_CHARS, EventKind, Journal
from stoker_converge.loop import Future
from stoker_converge.masking import Secrets
from stoker_converge.messages import Outcome, create_token
from stoker_converge.rows import Action, Progress, Resource, Stack, Status
from stoker_hot.schema import Catalog
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.values import Json


class Tree:
    def __init__(
        self,
        progress: Progress,
        stacks: Iterable[Stack],
        resources: Iterable[Resource],
        libraries: Mapping[int, TemplateSet],
        catalog: Catalog,
    ) -> None:
        self.progress, self.libraries, self.catalog = progress, libraries, catalog
        self.journal = Journal(progress)
        self.stacks = {stack.id: stack for stack in stacks}
        self.root = self.stacks[progress.root_id]
        self.secrets = Secrets(text for stack in self.stacks.values() for text in stack.secrets)
        self.rows: dict[int, Resource] = {}
        self.names: dict[str, dict[str, list[Resource]]] = {id: {} for id in self.stacks}
        """By stack and name, the generations from the oldest."""
        self.owners: dict[str, Resource] = {}
        self.users: dict[int, set[int]] = {}
        """The rows that require or hold each row."""
        self.retired: dict[int, Resource] = {}
        self.running: dict[int, Resource] = {}
        self.opened: dict[int, Resource] = {}
        """Nested stacks and groups that are in progress."""
        self.failed: dict[int, Resource] = {}
        self.paused: dict[int, Resource] = {}
        self.holding: dict[int, Resource] = {}
        self.outcomes: dict[int, Future[Outcome]] = {}
        self.hook_waits: dict[int, Future[None]] = {}
        self.locks: dict[object, Future[None]] = {}
        self.published: dict[int, dict[str, Json]] = {}
        """For each group, the attributes that have been computed since it last published."""
        self.scopes: dict[str, dict[int, Scope]] = {}
        self.revision_counts: dict[int, int] = {}
        """How many bindings use each revision."""
        for stack in self.stacks.values():
            self._count_revisions(stack, 1)
        for row in sorted(resources, key=lambda row: row.id):
            self._enter(row)

    def clone(self) -> "Tree":
        stacks, rows = map(copy.copy, self.stacks.values()), map(copy.copy, self.rows.values())
        return Tree(copy.copy(self.progress), stacks, rows, self.libraries, self.catalog)

    @property
    def now(self) -> float:
        return self.journal.now

    def next_id(self) -> int:
        self.progress.last_id += 1
        return self.progress.last_id

    def token(self, number: int) -> str:
        return create_token(self.progress.root_id, number)

    def identity(self, stack: Stack) -> StackIdentity:
        return StackIdentity(stack.id, stack.name, self.progress.project)

    # Reading

    def generations(self, stack_id: str, name: str) -> list[Resource]:
        return self.names[stack_id].get(name, [])

    def current(self, stack_id: str, name: str) -> Resource | None:
        for row in reversed(self.generations(stack_id, name)):
            if not row.retired:
                return row
        return None

    def members(self, stack_id: str) -> list[Resource]:
        return [row for rows in self.names[stack_id].values() for row in rows]

    def subtree(self, rows: Iterable[Resource]) -> Iterator[Resource]:
        """These rows and all that are inside them, parents first."""
        for row in rows:
            yield row
            if row.nested_id:
                yield from self.subtree(self.members(row.nested_id))

    def ancestors(self, row: Resource) -> Iterator[Resource]:
        while owner := self.owners.get(row.stack_id):
            yield (row := owner)

    def existing(self, ids: Iterable[int]) -> list[Resource]:
        """Edges to deleted rows are left in place, which saves a write for each of their users."""
        return [self.rows[id] for id in ids if id in self.rows]

    # Writing

    def _enter(self, row: Resource) -> None:
        self.rows[row.id] = row
        self.names[row.stack_id].setdefault(row.name, []).append(row)
        for id in (*row.requires, *row.held):
            self.users.setdefault(id, set()).add(row.id)
        self._index(row)

    def _index(self, row: Resource, present: bool = True) -> None:
        for index, belongs in (
            (self.retired, row.retired),
            (self.running, row.pending),
            (self.opened, row.nested_id and row.status == "IN_PROGRESS"),
            (self.failed, row.status == "FAILED"),
            (self.paused, row.hook),
            (self.holding, row.held),
        ):
            if belongs and present:
                index[row.id] = row
            elif index:
                index.pop(row.id, None)
        if row.nested_id:
            self.owners[row.nested_id] = row

    def add(self, stack: Stack, name: str, type: str, resolved_type: str) -> Resource:
        path = f"{stack.path}.{name}" if stack.path else name
        row = Resource(self.next_id(), stack.id, name, path, type, resolved_type, self.now)
        self._enter(row)
        self.journal.add(row)
        return row

    def save(self, row: Resource) -> None:
        self._index(row)
        self.journal.save(row)

    def remove(self, row: Resource) -> None:
        self._link(row, [], [])
        self._index(row, present=False)
        del self.rows[row.id]
        self.users.pop(row.id, None)
        self.published.pop(row.id, None)
        names = self.names[row.stack_id]
        names[row.name] = [other for other in names[row.name] if other is not row]
        if not names[row.name]:
            del names[row.name]
        self.journal.remove(row)
        if row.nested_id:
            self.bind(self.stacks.pop(row.nested_id), {})
            del self.names[row.nested_id], self.owners[row.nested_id]

    def _link(self, row: Resource, requires: list[int], held: list[int]) -> None:
        for id in (*row.requires, *row.held):
            if id in self.users:
                self.users[id].discard(row.id)
        row.requires, row.held = requires, held
        for id in (*requires, *held):
            self.users.setdefault(id, set()).add(row.id)

    def also_require(self, row: Resource, ids: list[int]) -> None:
        """An action starts: until it succeeds, the object may use the old rows or the new."""
        if ids != row.requires:
            self._link(row, [id for id in dict.fromkeys(row.requires + ids) if id in self.rows], row.held)

    def require(self, row: Resource, ids: list[int]) -> None:
        """The row has moved on to these. What it used before is held until its own users have too."""
        if ids != row.requires:
            wanted = set(ids)
            before = dict.fromkeys(row.held + row.requires)
            self._link(row, ids, [id for id in before if id not in wanted and id in self.rows])

    def bypass(self, row: Resource) -> None:
        """The row goes before its users have moved on, so they take over its edges, for the values that
        they got through it."""
        for user in self.existing(sorted(self.users.get(row.id, ()))):
            direct = row.requires if row.id in user.requires else []
            requires = [id for id in dict.fromkeys(user.requires + direct) if id != user.id]
            known = {user.id, *requires}
            held = [id for id in dict.fromkeys(user.held + row.requires + row.held) if id not in known]
            if (requires, held) != (user.requires, user.held):
                self._link(user, requires, held)
                self.save(user)

    def release_held(self) -> None:
        for row in list(self.holding.values()):
            stored = self.existing(row.held)
            self._link(row, row.requires, [])
            self._index(row)
            if stored:
                self.journal.save(row)

    def add_stack(self, owner: Resource) -> Stack:
        parent, id = self.stacks[owner.stack_id], self.token(owner.id)
        name = f"{parent.name[:180]}-{_plain(owner.name)[:60]}-{id[-12:]}"
        stack = self.stacks[id] = Stack(
            id, name, parent.id, owner.name, owner.path, parent.depth + 1, self.now
        )
        self.names[id] = {}
        owner.nested_id = owner.physical_id = id
        self.save(owner)
        return stack

    def bind(self, stack: Stack, bindings: dict[str, Json]) -> None:
        self._count_revisions(stack, -1)
        stack.bindings = bindings
        self._count_revisions(stack, 1)
        scopes = self.scopes.pop(stack.id, {})
        if bindings:
            self.scopes[stack.id] = {key: scope for key, scope in scopes.items() if str(key) in bindings}
        self.journal.save_stack(stack)

    def _count_revisions(self, stack: Stack, change: int) -> None:
        for binding in stack.bindings.values():
            revision = binding["revision"]
            self.revision_counts[revision] = self.revision_counts.get(revision, 0) + change
            if not self.revision_counts[revision]:
                del self.revision_counts[revision]

    # Status

    def announce(
        self,
        row: Resource,
        action: Action,
        status: Status,
        reason: str,
        kind: EventKind = "resource",
        attempt: int | None = None,
    ) -> None:
        """An event about a resource, which leaves its status as it is."""
        self.journal.event(kind, self.stacks[row.stack_id], row, (action, status), reason, attempt)

    def set_status(
        self,
        row: Resource,
        action: Action,
        status: Status,
        reason: str,
        kind: EventKind = "resource",
        attempt: int | None = None,
    ) -> None:
        row.action, row.status, row.reason, row.updated_at = (
            action,
            status,
            reason[:MAX_REASON_CHARS],
            self.now,
        )
        self.save(row)
        self.announce(row, action, status, reason, kind, attempt)

    def set_stack_status(self, stack: Stack, action: Action, status: Status, reason: str) -> None:
        stack.action, stack.status, stack.reason = action, status, reason[:MAX_REASON_CHARS]
        if action not in ("CREATE", "ADOPT") and status == "IN_PROGRESS":
            stack.updated_at = self.now
        if (action, status) == ("DELETE", "COMPLETE"):
            stack.deleted_at = self.now
        self.journal.save_stack(stack)
        self.journal.event("stack", stack, None, (action, status), reason)

    def scrub(self, text: str, row: Resource | None = None) -> str:
        """Masks hidden values in words that a provider or a function wrote."""
        nearby = [row, *self.existing(row.requires)] if row else []
        return self.secrets.scrub(text, self.catalog, nearby)


def _plain(name: str) -> str:
    """A resource may have any name, but a stack's name is part of its URL."""
    return "".join(char if char.isascii() and (char.isalnum() or char in "_.-") else "_" for char in name)
