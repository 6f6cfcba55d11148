"""Works out which parts of a resource's fields are sensitive."""

from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.expressions.nodes import ExpressionNode, marks_of
from stoker_hot.marks import Marks, declared_marks, fitted, map_marks, merged, renamed
from stoker_hot.schema import Property, TypeSchema
from stoker_hot.stack.evaluation import Evaluation, EvaluationScope
from stoker_hot.stack.stack_types import STACK_TYPES, StackProperties, compiled, template_file
from stoker_hot.template.template import ResourceDeclaration, Template
from stoker_hot.values import Json, JsonMap

MEMBER_PROPERTIES: Final = ("resource_def", "resource")
"""The properties in which the group types take the definition of their members."""
_CHAIN_TYPE: Final = "OS::Heat::ResourceChain"
_MAY_DECLARE: Final[dict[str, tuple[TypeSchema, bool]]] = {}
"""A cache by name, because a schema is not hashable."""


class FieldMarks(NamedTuple):
    """The marks of the fields of a resource that are stored and shown."""

    properties: Marks = False
    metadata: Marks = False
    external_id: Marks = False


NO_FIELD_MARKS: Final = FieldMarks()


def field_marks(
    declaration: ResourceDeclaration,
    implementation: TypeSchema | str | None,
    properties: JsonMap,
    evaluation: Evaluation,
    inherited: FieldMarks,
) -> FieldMarks:
    """Return the marks of a resource that has these evaluated properties.

    `implementation` is the type's schema, or the key of its template file. `inherited` has the marks of a
    group member's fields, which the group has already evaluated.
    """
    fields = declaration.fields
    is_constant = not any(isinstance(field, ExpressionNode) for field in fields.values())
    if is_constant and inherited == NO_FIELD_MARKS and not _may_declare(implementation):
        return NO_FIELD_MARKS
    written = merged(marks_of(fields.get("properties"), evaluation), inherited.properties)
    if written and isinstance(implementation, TypeSchema):
        written = renamed(written, implementation.properties)
    declared = _sensitive_inputs(implementation, properties, evaluation.scope)
    return FieldMarks(
        fitted(merged(written, declared), properties),
        merged(marks_of(fields.get("metadata"), evaluation), inherited.metadata),
        bool(marks_of(fields.get("external_id"), evaluation)),
    )


def _sensitive_inputs(
    implementation: TypeSchema | str | None, properties: Json, scope: EvaluationScope
) -> Marks:
    """Return the marks of the properties that their receiver declares sensitive or hidden.

    The receiver is the resource's type, its nested template, or the members of its group.
    """
    if implementation is None or not isinstance(properties, dict) or not _may_declare(implementation):
        return False
    if isinstance(implementation, str):
        return _hidden_parameters(scope.template_set.template(implementation))
    marks = declared_marks(properties, implementation.properties)
    if (keys := STACK_TYPES.get(implementation.name)) and isinstance(
        text := properties.get(keys.template), str
    ):
        try:
            file = template_file(implementation.name, text, scope.template_set, scope.base_file)
        except Fault:  # The stack reports this when it is opened.
            return marks
        hidden = _hidden_parameters(compiled(file, text, scope.template_set))
        return merged(marks, map_marks([(keys.parameters, hidden)]))
    if implementation.name == _CHAIN_TYPE and isinstance(types := properties.get("resources"), list):
        shared = properties.get("resource_properties")
        names = dict.fromkeys(name for name in types if isinstance(name, str))
        return map_marks(
            [("resource_properties", merged(*(_member_inputs(n, shared, scope) for n in names)))]
        )
    for key in MEMBER_PROPERTIES:
        if isinstance(member := properties.get(key), dict) and isinstance(member.get("type"), str):
            inside = _member_inputs(member["type"], member.get("properties"), scope)
            marks = merged(marks, inside and {key: {"properties": inside}})
    return marks


def _may_declare(implementation: TypeSchema | str | None) -> bool:
    """Return whether `_sensitive_inputs` can find anything for this type. For most types it cannot."""
    if not isinstance(implementation, TypeSchema):
        return implementation is not None
    if (known := _MAY_DECLARE.get(implementation.name)) is None or known[0] is not implementation:
        is_container = implementation.name in (*STACK_TYPES, _CHAIN_TYPE) or any(
            key in implementation.properties for key in MEMBER_PROPERTIES
        )
        answer = is_container or any(map(_has_sensitive_part, implementation.properties.values()))
        known = _MAY_DECLARE[implementation.name] = implementation, answer
    return known[1]


def _has_sensitive_part(field: Property) -> bool:
    inner = [*(field.fields or {}).values(), *([field.item] if field.item else [])]
    return field.sensitive or any(map(_has_sensitive_part, inner))


def _member_inputs(type_name: str, properties: Json, scope: EvaluationScope) -> Marks:
    try:
        if (target := scope.registry.find(type_name, "")) is None:
            return False
        file = target.file and scope.template_set.find_file(target.file, scope.base_file)
    except Fault:  # The member reports this when it is defined.
        return False
    return _sensitive_inputs(file or target.schema, properties, scope)


def _hidden_parameters(template: Template) -> Marks:
    return map_marks((name, parameter.hidden) for name, parameter in template.parameters.items())


def nested_input_marks(marks: FieldMarks, keys: StackProperties | None) -> JsonMap:
    """Return the marks of what a container passes to its nested stack: `parameters` and `facade`.

    `keys` is None for a template resource, whose properties are the parameters.
    """
    parameters = marks.properties
    if isinstance(parameters, dict) and keys:
        parameters = parameters.get(keys.template, False) or parameters.get(keys.parameters)
    return map_marks([("parameters", parameters), ("facade", bool(marks.metadata))]) or {}
