"""Derives the marks of rows from storage format 1, which did not store them.

Marks follow from the templates' expressions and need no evaluation. A row may still hold the values of any
binding of its stack, so it takes the marks of all of them.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.rows import NO_MARKS, Resource, Stack
from stoker_converge.primitives.scheduler import Scheduler
from stoker_converge.state import bindings
from stoker_converge.state.resolver import RowResolver, mark_container_attributes
from stoker_converge.state.row_marks import add_marks, inherited_marks
from stoker_converge.state.tree import Tree
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.marks import merged
from stoker_hot.stack.definitions import define_resource, marks_of_fields
from stoker_hot.stack.evaluation import Evaluation
from stoker_hot.stack.field_marks import NO_FIELD_MARKS, FieldMarks, nested_input_marks
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.stack_types import NESTED_STACK_TYPES

_EVERYTHING = FieldMarks(properties=True, metadata=True)


async def derive_marks(tree: Tree, scheduler: Scheduler) -> None:
    """Mark every row and output of the tree. If a planner dies meanwhile, the next one starts again."""
    await _mark_stack(tree, scheduler, tree.root)
    tree.root_state.marks_pending = False


async def _mark_stack(tree: Tree, scheduler: Scheduler, stack: Stack) -> None:
    """Mark the rows and outputs of a stack, and of all the stacks inside it.

    A row is visited again whenever the marks of one of its dependencies have grown.
    """
    scopes = list(_scopes(tree, stack))
    queue = deque(row for row in tree.members(stack.id) if row.started)
    queued, seen = {row.id for row in queue}, set()
    while queue:
        await scheduler.spend(1)
        queued.remove((row := queue.popleft()).id)
        if row.id not in tree.rows:
            continue
        before = row.marks
        for fields in _field_marks(tree, row, scopes):
            add_marks(tree, row, fields, tree.catalog.get(row.resolved_type))
        if row.nested_id in tree.stacks and (row.marks != before or row.id not in seen):
            await _mark_inside(tree, scheduler, row, tree.stacks[row.nested_id])
        if row.marks != before or row.id not in seen:
            dependents = tree.existing(sorted(tree.dependents.get(row.id, set()) - queued))
            again = [one for one in dependents if one.stack_id == stack.id and row.marks != NO_MARKS]
            queue.extend(again)
            queued.update(one.id for one in again)
        seen.add(row.id)
    if stack.id in tree.stacks:
        _mark_outputs(tree, stack, scopes)


def _scopes(tree: Tree, stack: Stack) -> Iterator[Scope]:
    for key in stack.bindings:
        with suppress(TemplateError):
            yield bindings.stored_scope(tree, stack, key)


def _field_marks(tree: Tree, row: Resource, scopes: list[Scope]) -> list[FieldMarks]:
    """Return the marks that each binding's definition gives the row."""
    found, resolver = [], RowResolver.of_current(tree, row.stack_id)
    for scope in scopes:
        evaluation, inherited = Evaluation(scope, resolver), NO_FIELD_MARKS
        if scope.is_group:
            definition = scope.unchecked_member(row.name, {"type": row.type}, evaluation)
            inherited = inherited_marks(tree, row.stack_id)
        elif declaration := scope.template.resources.get(row.name):
            definition = define_resource(row.name, declaration, evaluation)
        else:
            continue
        found.append(marks_of_fields(definition, row.properties, evaluation, inherited))
    # If its definition is gone, the row is about to be deleted, and anything in it may be sensitive.
    return found or [_EVERYTHING]


async def _mark_inside(tree: Tree, scheduler: Scheduler, container: Resource, stack: Stack) -> None:
    marks = container.marks or NO_MARKS
    if not is_group(container.resolved_type):
        passed = nested_input_marks(
            FieldMarks(marks.properties, marks.metadata),
            NESTED_STACK_TYPES.get(container.resolved_type),
        )
        if passed:
            stack.bindings = {
                key: replace(binding, scope=binding.scope | {"marks": passed})
                for key, binding in stack.bindings.items()
            }
            tree.scopes.pop(stack.id, None)
    await _mark_stack(tree, scheduler, stack)
    if container.id in tree.rows:
        tree.forget_group_values(container)
        mark_container_attributes(tree, container)
        tree.save(container)


def _mark_outputs(tree: Tree, stack: Stack, scopes: list[Scope]) -> None:
    """Mark the stack's outputs, and mask its parameters that have turned out to be sensitive."""
    resolver, outputs = RowResolver.of_current(tree, stack.id), dict(stack.outputs)
    for scope in scopes:
        for key in () if scope.is_group else outputs.keys() & scope.template.outputs.keys():
            if marks := merged(outputs[key].get("marks"), scope.output_marks(key, resolver)):
                outputs[key] = outputs[key] | {"marks": marks}
                if outputs[key].get("error"):  # It may quote the value.
                    outputs[key]["error"] = "it cannot be evaluated; an update of the stack will say why"
        if scope.input_marks:
            stack.secrets = list(dict.fromkeys((*stack.secrets, *scope.secrets)))
            stack.parameters = scope.masked_parameters()
    stack.outputs = outputs
    tree.recorder.save_stack(stack)
