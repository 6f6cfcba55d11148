"""Each kind of operation, from its start to its end. Telling one again does only what is left."""

from stoker_converge import bindings, cleanup, containers, forward, lifecycle
from stoker_converge.groups import scaling
from stoker_converge.groups.shapes import is_group
from stoker_converge.loop import Halted
from stoker_converge.readers import Following
from stoker_converge.rows import Stack
from stoker_converge.walk import Context, Walk
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.scope import Scope


async def tell(walk: Walk) -> None:
    operation, tree = walk.operation, walk.tree
    try:
        stack = tree.stacks.get(operation.stack_id)
        if stack is None:
            if operation.kind != "delete":
                raise TemplateError("the nested stack no longer exists")
        elif operation.kind == "delete" or operation.revision == 0:
            await _delete(walk, stack)
        elif operation.kind == "converge":
            await _converge(walk, stack)
        elif operation.kind == "scale":
            await scaling.scale(walk, tree.rows[operation.options["group"]], forward.visit)
        elif operation.kind == "tidy":
            await _tidy(walk)
        else:
            await lifecycle.each_resource(walk, stack)
        walk.finished = True
    except TemplateError as error:
        walk.errors.append(("", tree.scrub(str(error))))
        walk.gate.closed = True
    except Halted:
        walk.gate.closed = True


async def _delete(walk: Walk, stack: Stack) -> None:
    tree, owner = walk.tree, walk.tree.owners.get(stack.id)
    await cleanup.Deletion(tree, [owner] if owner else tree.members(stack.id)).run(walk, walk.gate)
    if owner is None:
        stack.outputs, stack.settled = {}, 0
        tree.bind(stack, {})


async def _converge(walk: Walk, stack: Stack) -> None:
    tree, operation, owner = walk.tree, walk.operation, walk.tree.owners.get(stack.id)
    if owner and is_group(owner.resolved_type):
        raise TemplateError(
            f"the members of {owner.path} come from its properties; update its parent instead"
        )
    context = Context(walk.gate, owner.cleanup if owner else "deferred", adopt=operation.options.get("adopt"))
    if operation.revision is None:
        stored = bindings.stored_place(tree, stack, stack.settled or bindings.latest(stack), context)
        scope, revision = stored.scope, stored.revision
    else:
        scope, revision = (
            Scope.for_root(tree.libraries[operation.revision], tree.identity(stack)),
            operation.revision,
        )
    place = bindings.enter(tree, stack, scope, revision, context)
    if owner:
        containers.begin(walk, owner, "UPDATE", "Its nested stack was sent an update")
    await forward.walk_stack(walk, place)
    stuck: set[int] = set()
    if owner:
        containers.complete(walk, owner, "All that it holds is complete")
        following = Following(walk, Context(walk.gate, batch=owner.id, following=True), forward.visit)
        await following.run(owner)
        stuck = following.stuck
    if not walk.dry:
        await lifecycle.read_live_attributes(walk, stack)
    await _clean_up(walk, stack, stuck)


async def _clean_up(walk: Walk, stack: Stack, stuck: set[int]) -> None:
    """Deletes what the walk has left behind, but for what may wait until the stack has reported."""
    tree = walk.tree
    walk.gate.check()
    rows = list(tree.retired.values())
    if stack.depth:
        inside = {row.id for row in tree.subtree(tree.members(stack.id))}
        rows = [row for row in rows if row.id in inside or row.retired == walk.traversal]
    deletion = cleanup.Deletion(tree, rows)
    if stack.depth:
        deletion.spare_what_is_in_use(stuck)
    elif not walk.dry:
        deletion.spare_what_is_used_by(
            {id for id, row in deletion.doomed.items() if row.cleanup == "background"}
        )
    await deletion.run(walk, walk.gate)
    if not (tree.retired or stack.depth):
        tree.release_held()


async def _tidy(walk: Walk) -> None:
    """A scaling may run beside this, so only what was retired before it began is taken."""
    tree = walk.tree
    rows = [row for row in tree.retired.values() if row.retired < walk.traversal]
    await cleanup.Deletion(tree, rows).run(walk, walk.gate)
    if not tree.retired:
        tree.release_held()
