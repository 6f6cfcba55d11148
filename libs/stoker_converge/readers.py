"""Brings the readers of a group up to date with what it publishes, from their stored definitions.

The forward walk reaches those readers only after the group is done, so during a rolling update they
still have the template that they were last given. A scaling has no other template at all.
"""

from stoker_converge import actions, frames
from stoker_converge.bindings import binding_of, stored_place
from stoker_converge.facts import RowFacts
from stoker_converge.groups.shapes import is_group
from stoker_converge.publish import has_a_value, is_sound, republish
from stoker_converge.rows import Resource, Stack
from stoker_converge.tree import Tree
from stoker_converge.walk import Context, Walk
from stoker_hot.diagnostics.errors import TemplateError


def _users(tree: Tree, used: Resource) -> list[Resource]:
    """A delete leaves no edges, so what `delete_first` has replaced is known to its users by name only."""
    users = [user for user in tree.existing(sorted(tree.users.get(used.id, ()))) if used.id in user.requires]
    if used.cleanup == "delete_first" and used.replaces and used.replaces not in tree.rows:
        users += [row for row in tree.members(used.stack_id) if row.started and used.name in row.depends_on]
    return users


def _readers(tree: Tree, source: Resource) -> dict[str, list[str]]:
    """The neighbours that use it, directly or not, each with the names that it comes after."""
    found: dict[str, list[str]] = {}
    seen, unseen = {source.id}, [source]
    while unseen:
        used = unseen.pop()
        for user in _users(tree, used):
            # The users of a reader that was replaced on the way may not have moved to the new one yet.
            if (user.interim or not user.retired) and user.name != source.name:
                found.setdefault(user.name, []).append(used.name)
                for row in tree.generations(user.stack_id, user.name):
                    if row.id not in seen and (row is user or row.interim):
                        seen.add(row.id)
                        unseen.append(row)
    return found


def _stored_facts(tree: Tree, reader: Resource) -> RowFacts:
    """The generations that the reader uses, not those that a later template has put in their place."""
    binding = binding_of(tree, reader)
    used = {row.name: row for row in tree.existing(reader.requires)}

    def find(name: str) -> Resource | None:
        current, stored = tree.current(reader.stack_id, name), used.get(name)
        if stored is None or (
            current and is_sound(current) and (stored.interim or binding_of(tree, current) == binding)
        ):
            return current
        return stored

    return RowFacts(tree, find)


class Following:
    def __init__(self, walk: Walk, context: Context, visit: frames.Visit) -> None:
        self.walk, self.context, self.visit = walk, context, visit
        self.stuck: set[int] = set()
        """The readers that could not follow, and so may still use what was withdrawn."""

    async def run(self, source: Resource) -> None:
        """Updates the readers in its stack, then that stack's outputs, and so on up to the root."""
        tree = self.walk.tree
        for row in (source, *tree.ancestors(source)):
            stack, owner = tree.stacks[row.stack_id], tree.owners.get(row.stack_id)
            try:
                if not (owner and is_group(owner.resolved_type)):
                    await self._in_stack(stack, _readers(tree, row))
            finally:
                if not self.walk.loop.closed:
                    republish(tree, stack)

    async def _in_stack(self, stack: Stack, readers: dict[str, list[str]]) -> None:
        async def follow(name: str) -> None:
            await self.walk.lock((stack.id, name))
            try:
                reader = self.walk.tree.current(stack.id, name)
                if reader and not await self._follow(stack, reader):
                    self.stuck.add(reader.id)
            finally:
                self.walk.unlock((stack.id, name))

        await self.walk.loop.graph(readers, follow)

    async def _follow(self, stack: Stack, reader: Resource) -> bool:
        walk, tree = self.walk, self.walk.tree
        if reader.name in walk.claimed.get(stack.id, ()):
            return reader.id in walk.passed
        await actions.idle(tree, reader)
        # A user's update may be the very cure for a reader that its stored definition breaks.
        lenient = walk.operation.kind != "scale"
        if reader.id not in tree.rows or reader.action in ("DELETE", "SUSPEND"):
            return False
        if lenient and not is_sound(reader) and reader.acted != walk.traversal:
            return False
        place = stored_place(tree, stack, binding_of(tree, reader), self.context)
        definition = (await frames.definitions(walk, place.scope)).get(reader.name)
        # The row may have changed during that wait, which mypy cannot know.
        if reader.id not in tree.rows or reader.action == "DELETE":  # type: ignore[comparison-overlap]
            return False
        facts = _stored_facts(tree, reader)
        if definition is None or not all(has_a_value(facts.find(name)) for name in definition.requires):
            return False
        if lenient:
            try:
                frames.want_of(walk, place, definition, facts)
            except TemplateError:
                return False
        await self.visit(walk, place, definition, facts, ())
        return True
