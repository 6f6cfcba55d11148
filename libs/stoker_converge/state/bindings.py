"""Keeps a stack's bindings, from which its resources' definitions can be evaluated again.

A failed update leaves some resources at the new template and others at the old one. So a stack keeps each
binding (a revision with its parameter values) until all its resources have reached a later binding.
"""

from stoker_converge.model.rows import Binding, Resource, Stack
from stoker_converge.state.tree import Tree
from stoker_hot.stack.scope import Scope
from stoker_hot.values import same


def latest_key(stack: Stack) -> int:
    """Return the key of the stack's newest binding, or 0 if it has none."""
    return max(stack.bindings, default=0)


def oldest_revision(stack: Stack) -> int:
    return stack.bindings[min(stack.bindings)].revision


def key_of(tree: Tree, row: Resource) -> int:
    """Return the key of the binding that the row has reached.

    An unchanged row is not written, so the row may have reached a later binding than the one it stores.
    """
    return max(row.binding, tree.stacks[row.stack_id].settled_binding)


def bind(tree: Tree, stack: Stack, scope: Scope, revision: int) -> int:
    """Make the scope the stack's newest binding, and return that binding's key."""
    binding, key = Binding(revision=revision, scope=scope.to_binding()), latest_key(stack)
    latest = stack.bindings.get(key)
    if not (latest and latest.revision == revision and same(latest.scope, binding.scope)):
        key = tree.next_id()
        used = {stack.settled_binding, *(row.binding for row in tree.members(stack.id))}
        kept = {old: stored for old, stored in stack.bindings.items() if old in used}
        tree.set_bindings(stack, kept | {key: binding})
    tree.scopes.setdefault(stack.id, {})[key] = scope
    stack.secrets = list(dict.fromkeys((*stack.secrets, *scope.secrets)))
    stack.revision, stack.template_file, stack.description = revision, scope.template_file, scope.description
    stack.parameters = scope.masked_parameters()
    tree.memory.count_stack(stack)
    tree.recorder.save_stack(stack)
    return key


def settle(tree: Tree, stack: Stack, key: int) -> None:
    """Record that all the stack's resources have reached this binding, and drop the other bindings."""
    stack.settled_binding = key
    if stack.depth:  # An update of its parent finishes what an operation on this stack left.
        stack.unfinished, stack.rolled_back = None, False
    tree.set_bindings(stack, {key: stack.bindings[key]})
    if stack.secrets:  # A password that was rotated must not be kept for good.
        stack.secrets = list(stored_scope(tree, stack, key).secrets)


def stored_scope(tree: Tree, stack: Stack, key: int) -> Scope:
    """Return the scope in which the definitions of a stored binding are evaluated."""
    binding, scopes = stack.bindings[key], tree.scopes.setdefault(stack.id, {})
    if key not in scopes:
        scopes[key] = Scope.from_binding(
            tree.templates[binding.revision], binding.scope, tree.identity(stack)
        )
    return scopes[key]
