"""Changes a group's members while it is in use: withdraw, update the readers, change, publish, delete."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from stoker_converge import cleanup, containers, frames, order
from stoker_converge.facts import RowFacts
from stoker_converge.groups.shapes import Shape
from stoker_converge.loop import Halted
from stoker_converge.publish import publish_members
from stoker_converge.readers import Following
from stoker_converge.rows import Resource
from stoker_converge.walk import Context, Gate, Place, Walk
from stoker_hot.stack.definitions import ResourceDefinition

FOLLOWING = "following"
"""A lock: one group's readers are updated at a time, so no delete is planned beside half an update."""


class Members:
    def __init__(self, walk: Walk, place: Place, group: Resource, shape: Shape, visit: frames.Visit) -> None:
        self.walk, self.tree, self.place = walk, walk.tree, place
        self.group, self.shape, self.visit = group, shape, visit
        self.facts = RowFacts.current(walk.tree, place.stack.id)
        self._definitions: dict[str, ResourceDefinition] = {}

    def definition(self, name: str) -> ResourceDefinition:
        if name not in self._definitions:
            self._definitions[name] = self.place.scope.define_member(name, self.shape.snippet(name))
        return self._definitions[name]

    def store(self, **data: object) -> None:
        self.group.data = self.group.data | data
        self.tree.save(self.group)

    async def plan(self, names: Sequence[str]) -> None:
        await frames.plan(self.walk, self.place, {name: self.definition(name) for name in names})

    async def walk_plainly(self, names: Sequence[str]) -> None:
        """Readers see nothing of it until the whole group is done."""
        after = {
            name: tuple(names[index - 1 : index]) if self.shape.serial else ()
            for index, name in enumerate(names)
        }
        await self.walk.loop.graph(
            after,
            lambda name: self.visit(self.walk, self.place, self.definition(name), self.facts, after[name]),
        )

    async def pause_before(self, batch: int, seconds: float) -> None:
        """Its end is stored, so a new planner neither skips it nor starts it again."""
        traversal, latest, until = self.group.data.get("pause") or (0, 0, 0)
        latest = latest if traversal == self.walk.traversal else 0
        if seconds and batch > latest:
            latest, until = batch, self.tree.now + seconds
            self.store(pause=[self.walk.traversal, latest, until])
        if seconds and batch == latest > 0:
            await self.walk.sleep_until(until)

    async def change(self, names: Sequence[str], withdraw: bool) -> None:
        """One batch. It runs to its end whatever fails, so that the readers are left with the truth."""
        failed: list[str] = []

        async def member(name: str) -> None:
            place = replace(self.place, context=self._batch_context())
            try:
                await self.visit(self.walk, place, self.definition(name), self.facts, ())
            except Halted:
                failed.append(name)
                self.place.context.gate.closed = place.context.gate.closed = True
                rows = self.tree.subtree(self.tree.generations(place.stack.id, name))
                containers.fail(self.walk, rows, "Stopped by a failure in the same member")

        with self._batch():
            mark = [self.walk.traversal, list(names)]
            if withdraw and self.group.data.get("withdrawn") != mark:
                await self._publish(withdrawn=set(names))
                self.store(withdrawn=mark)
            await self.walk.loop.each(names, member)
            await self._publish(spent=[name for name in names if name not in failed])
            if failed:
                raise Halted

    async def remove(self, names: Sequence[str]) -> None:
        leaving = set(names)
        with self._batch():
            self.store(names=[name for name in self.group.data["names"] if name not in leaving])
            await self._publish(spent=names, removed=True)

    @contextmanager
    def _batch(self) -> Iterator[None]:
        self.place.context.gate.check()
        self.walk.batches += 1
        try:
            yield
        except Halted:
            self.place.context.gate.closed = True
            raise
        finally:
            self.walk.batches -= 1

    def _batch_context(self) -> Context:
        context = self.place.context
        policy = context.cleanup if context.chosen or context.cleanup != "deferred" else "eager"
        return replace(context, gate=Gate(), cleanup=policy, batch=self.group.id)

    async def _publish(
        self, withdrawn: Collection[str] = (), spent: Sequence[str] = (), removed: bool = False
    ) -> None:
        """Shows the members to the readers, then deletes what those `spent` and the readers have left."""
        context = self._batch_context()
        policy = "eager" if context.cleanup in cleanup.EARLY else context.cleanup
        following = Following(
            self.walk, Context(Gate(), policy, batch=self.group.id, following=True), self.visit
        )
        outermost = not context.following
        if outermost:
            await self.walk.lock(FOLLOWING)
        try:
            publish_members(self.tree, self.group, withdrawn)
            await following.run(self.group)
            rows = [row for name in spent for row in self.tree.generations(self.place.stack.id, name)]
            for row in rows if removed else ():
                row.cleanup = context.cleanup
                row.interim |= context.following and not row.retired
                cleanup.retire(self.walk, row)
            deletion = self._plan_deletion(rows, following.stuck)
        finally:
            if outermost:
                self.walk.unlock(FOLLOWING)
        await deletion.run(self.walk, context.gate)

    def _plan_deletion(self, members: list[Resource], stuck: set[int]) -> cleanup.Deletion:
        tree, scaling = self.tree, self.walk.operation.kind == "scale"
        above = tree.existing(node // 2 for node in order.graph_above(tree, [order.first_node(self.group)]))
        spent = [row for row in tree.subtree(tree.existing(row.id for row in members)) if row.retired]
        spent += [row for row in above if row.retired and row.interim and not self.place.context.following]
        deletion = cleanup.Deletion(tree, [row for row in spent if scaling or row.cleanup in cleanup.EARLY])
        deletion.spare_what_is_in_use(stuck)
        return deletion
