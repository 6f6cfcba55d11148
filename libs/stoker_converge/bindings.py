"""A stack's bindings: the stored definitions of its resources.

An update that fails leaves some resources at the new template and others at the old. So a stack keeps
each binding (a revision and parameter values) until all its resources have reached a later one.
"""

from stoker_converge.rows import Resource, Stack
from stoker_converge.tree import Tree
from stoker_converge.walk import Context, Place
from stoker_hot.stack.scope import Scope
from stoker_hot.values import same


def latest(stack: Stack) -> int:
    return max(map(int, stack.bindings), default=0)


def oldest_revision(stack: Stack) -> int:
    return int(stack.bindings[min(stack.bindings, key=int)]["revision"])


def binding_of(tree: Tree, row: Resource) -> int:
    """An unchanged row is not written, so it may have reached a later binding than it says."""
    return max(row.defined, tree.stacks[row.stack_id].settled)


def enter(tree: Tree, stack: Stack, scope: Scope, revision: int, context: Context) -> Place:
    binding, key = {"revision": revision, "scope": scope.to_binding()}, latest(stack)
    if not (key and same(stack.bindings[str(key)], binding)):
        key = tree.next_id()
        used = {stack.settled, *(row.defined for row in tree.members(stack.id))}
        kept = {old: stored for old, stored in stack.bindings.items() if int(old) in used}
        tree.bind(stack, kept | {str(key): binding})
    tree.scopes.setdefault(stack.id, {})[key] = scope
    stack.secrets = list(dict.fromkeys((*stack.secrets, *scope.secrets)))
    tree.secrets.add(scope.secrets)
    stack.revision, stack.template_file, stack.description = revision, scope.template_file, scope.description
    shown = scope.masked_parameters()
    # A hidden value is still hidden in a child that does not say so.
    stack.parameters = (
        {name: tree.secrets.scrub(text) for name, text in shown.items()} if stack.depth else shown
    )
    tree.journal.save_stack(stack)
    return Place(stack, scope, revision, key, context)


def settle(tree: Tree, place: Place) -> None:
    stack, key = place.stack, str(place.binding)
    stack.settled = place.binding
    tree.bind(stack, {key: stack.bindings[key]})


def stored_place(tree: Tree, stack: Stack, key: int, context: Context) -> Place:
    binding, scopes = stack.bindings[str(key)], tree.scopes.setdefault(stack.id, {})
    if key not in scopes:
        scopes[key] = Scope.from_binding(
            tree.libraries[binding["revision"]], binding["scope"], tree.identity(stack)
        )
    return Place(stack, scopes[key], binding["revision"], key, context)
