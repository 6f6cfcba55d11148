"""The functions that read the stack (parameters, resources, files and the parent), plus `if` and `yaql`."""

from collections.abc import Iterable
from typing import Final

from stoker_hot.diagnostics.errors import Fault, UnknownName, quoted
from stoker_hot.expressions.context import EvaluationContext
from stoker_hot.expressions.functions.base import MANY, Function, require_string
from stoker_hot.expressions.paths import select_path
from stoker_hot.marks import Marks, marks_at, merged
from stoker_hot.values import UNKNOWN, Json


def _get_param(argument: Json, context: EvaluationContext) -> Json:
    name, path = (argument[0], argument[1:]) if isinstance(argument, list) and argument else (argument, ())
    if name is UNKNOWN:
        return UNKNOWN
    value = context.parameter(require_string(name, "the name of a parameter"))
    return select_path(value, path, missing="", numeric_strings=True) if path else value


def _get_resource(argument: Json, context: EvaluationContext) -> Json:
    return context.resolver.reference(context.require_resource(argument))


def _get_attr(argument: Json, context: EvaluationContext) -> Json:
    if argument[0] is UNKNOWN:
        return UNKNOWN
    name = context.require_resource(argument[0])
    if len(argument) == 1:
        return context.resolver.attributes(name)
    if any(item is UNKNOWN for item in argument):
        return UNKNOWN
    return context.resolver.attribute(
        name, require_string(argument[1], "the name of an attribute"), argument[2:]
    )


def _get_attr_then_select(argument: Json, context: EvaluationContext) -> Json:
    """Read the whole attribute, and then apply the path, as version 2013-05-23 does."""
    return select_path(_get_attr(argument[:2], context), argument[2:])


def _get_file(argument: Json, context: EvaluationContext) -> str:
    return context.file_text(require_string(argument, "the file's name"))


def _resource_facade(argument: Json, context: EvaluationContext) -> Json:
    return context.parent_resource_field(argument)


def _find_in_map(argument: Json, context: EvaluationContext) -> Json:
    value = context.mappings()
    for key in argument:
        name = key if isinstance(key, str) else quoted(key)
        if not isinstance(value, dict) or name not in value:
            hint = UnknownName(str(key), value) if isinstance(value, dict) else ""
            raise Fault(f"there is no key {quoted(key)} at this level of Mappings", hint=hint)
        value = value[name]
    return value


def _yaql(argument: Json, context: EvaluationContext) -> Json:
    """Evaluate a yaql expression. The syntax is checked even when the data is unknown."""
    from stoker_hot.expressions.functions import yaql_sandbox

    if argument["expression"] is UNKNOWN:
        return UNKNOWN
    statement = yaql_sandbox.parse(require_string(argument["expression"], "the expression"), context.meter)
    data = argument.get("data", {})
    return yaql_sandbox.run(statement, data, context.meter) if context.meter.count_value(data) else UNKNOWN


def _parameter_marks(arguments: list[Json], context: EvaluationContext) -> Marks:
    return marks_at(context.parameter_marks(), arguments)


def _reference_marks(arguments: list[Json], context: EvaluationContext) -> Marks:
    return any(map(context.resolver.reference_marks, _possible_resources(arguments[0], context)))


def _attribute_marks(arguments: list[Json], context: EvaluationContext) -> Marks:
    names = _possible_resources(arguments[0], context)
    return merged(*(context.resolver.attribute_marks(name, arguments[1:]) for name in names))


def _possible_resources(name: Json, context: EvaluationContext) -> Iterable[str]:
    return [name] if isinstance(name, str) else context.resource_names()


GET_PARAM: Final = Function(
    _get_param,
    "A parameter's value, or a part of it; a path that leads nowhere gives an empty string.",
    "NAME or [NAME, KEY, ...]",
    needs_known="nothing",
    source_marks=_parameter_marks,
)
GET_RESOURCE: Final = Function(
    _get_resource, "A resource's id.", "NAME", role="resource", source_marks=_reference_marks
)
GET_ATTR: Final = Function(
    _get_attr,
    "A resource's attribute, a part of it, or with no attribute all of them.",
    "[RESOURCE, ATTRIBUTE, KEY, ...]",
    item_count=(1, MANY),
    needs_known="nothing",
    role="attribute",
    source_marks=_attribute_marks,
)
GET_ATTR_ONE: Final = GET_ATTR._replace(
    item_count=(2, MANY), summary="A resource's attribute, or a part of it."
)
GET_ATTR_THEN_SELECT: Final = GET_ATTR_ONE._replace(run=_get_attr_then_select)
CFN_GET_ATTR: Final = GET_ATTR._replace(
    item_count=(2, 2), summary="A resource's attribute.", usage="[RESOURCE, ATTRIBUTE]"
)
REF: Final = GET_PARAM._replace(summary="A resource's id, or a parameter's value.", usage="NAME", role="ref")
REF_PARAM: Final = GET_PARAM._replace(summary="A parameter's value.", usage="NAME")
GET_FILE: Final = Function(
    _get_file, "The text of a file that was sent with the template.", "PATH", role="file"
)
FACADE: Final = Function(
    _resource_facade,
    "A part of the resource that this template implements.",
    "metadata, deletion_policy or update_policy",
    source_marks=lambda arguments, context: bool(context.parent_resource_marks()),
)
CFN_FACADE: Final = FACADE._replace(usage="Metadata, DeletionPolicy or UpdatePolicy")
FIND_IN_MAP: Final = Function(_find_in_map, "A value from `Mappings`.", "[MAP, KEY, KEY]", item_count=(3, 3))
GET_AZS: Final = Function(
    lambda argument, context: ["nova"], "The default availability zone, as a list.", '""'
)
YAQL: Final = Function(
    _yaql,
    "Evaluates a YAQL expression, in which `$.data` is the data.",
    "{expression: TEXT, data: VALUE}",
    keys=("expression",),
    optional_keys=("data",),
    needs_known="nothing",
    quotes_freely=True,
)
IF: Final = Function(
    lambda argument, context: argument[1] if context.truth(argument[0]) else argument[2],
    "One of two values. Only that one is evaluated, and only it makes dependencies.",
    "[CONDITION, IF_TRUE, IF_FALSE]",
    item_count=(3, 3),
    role="if",
)
IF_OPTIONAL: Final = IF._replace(
    item_count=(2, 3), summary=f"{IF.summary} With no third argument, a false condition leaves the item out."
)
