"""Pauses a resource at a hook until a user clears it. Heat's client matches these reasons exactly."""

from stoker_converge.loop import Future
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree
from stoker_converge.walk import Gate, Walk


async def pause_at(walk: Walk, gate: Gate, row: Resource, hook: str) -> None:
    tree = walk.tree
    if walk.dry or row.hooks.get(hook, walk.traversal) == walk.traversal:
        return
    if row.hook != hook:
        row.hook = hook
        tree.save(row)
        action = hook.partition("-")[2].upper()
        tree.announce(row, row.action, row.status, f"{action} paused until Hook {hook} is cleared")
    await tree.hook_waits.setdefault(row.id, Future())
    gate.check()


def clear(tree: Tree, row: Resource, hook: str, traversal: int) -> None:
    if row.hook == hook:
        row.hook, row.hooks = None, row.hooks | {hook: traversal}
        tree.save(row)
        tree.announce(row, row.action, row.status, f"Hook {hook} is cleared")
        if waiting := tree.hook_waits.pop(row.id, None):
            waiting.set(None)


def forget_pauses(tree: Tree) -> None:
    """Their traversal has ended; the next one pauses again when it gets there."""
    tree.hook_waits.clear()
    for row in list(tree.paused.values()):
        row.hook = None
        tree.save(row)
