"""Functions that read the stack: its parameters, resources, files and parent."""

from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, Miss, listing, show
from stoker_hot.expressions.functions.base import MANY, Function, text
from stoker_hot.expressions.paths import select_path
from stoker_hot.values import UNKNOWN, Json

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

_FACADE: Final = ("metadata", "deletion_policy", "update_policy")


def _get_param(argument: Json, on: "Evaluation") -> Json:
    name, path = (argument[0], argument[1:]) if isinstance(argument, list) and argument else (argument, ())
    if name is UNKNOWN:
        return UNKNOWN
    values = on.scope.parameters
    if text(name, "the name of a parameter") not in values:
        hint: str | Miss = Miss(name, values, on.scope.template.version.word("parameters"))
        if name in on.scope.template.resources:
            hint = "That is a resource: use get_resource."
        message = f"this template has no parameter {show(name)}"
        raise Fault(message, hint=hint, certain=True, kind="UserParameterMissing")
    return select_path(values[name], path, missing="", numerals=True) if path else values[name]


def _get_resource(argument: Json, on: "Evaluation") -> Json:
    return on.facts.reference(on.resource(argument))


def _get_attr(argument: Json, on: "Evaluation") -> Json:
    if argument[0] is UNKNOWN:
        return UNKNOWN
    name = on.resource(argument[0])
    if len(argument) == 1:
        return on.facts.attributes(name)
    if any(item is UNKNOWN for item in argument):
        return UNKNOWN
    return on.facts.attribute(name, text(argument[1], "the name of an attribute"), argument[2:])


def _get_attr_then_select(argument: Json, on: "Evaluation") -> Json:
    return select_path(_get_attr(argument[:2], on), argument[2:])


def _get_file(argument: Json, on: "Evaluation") -> str:
    library = on.scope.library
    return library.bundle.files[library.find_file(text(argument, "the file's name"), on.scope.base_file)]


def _facade(argument: Json, on: "Evaluation") -> Json:
    names = {on.scope.template.version.word(name): name for name in _FACADE}
    names |= {name.title().replace("_", ""): name for name in _FACADE}
    if not isinstance(argument, str) or argument not in names:
        raise Fault(f"the argument must be one of {listing(names)}", certain=True)
    if on.scope.facade is None:
        raise Fault("only a nested template has a parent resource to read")
    return select_path(on.scope.facade, [names[argument]])


def _find_in_map(argument: Json, on: "Evaluation") -> Json:
    value = on.scope.template.mappings
    for key in argument:
        name = key if isinstance(key, str) else show(key)
        if not isinstance(value, dict) or name not in value:
            hint = Miss(str(key), value) if isinstance(value, dict) else ""
            raise Fault(f"the mappings have no {show(key)} there", hint=hint)
        value = value[name]
    return value


def _yaql(argument: Json, on: "Evaluation") -> Json:
    from stoker_hot.expressions.functions import yaql_sandbox

    if argument["expression"] is UNKNOWN:
        return UNKNOWN
    statement = yaql_sandbox.parse(text(argument["expression"], "the expression"), on.meter)
    data = argument.get("data", {})
    return yaql_sandbox.run(statement, data, on.meter) if on.meter.admit(data) else UNKNOWN


GET_PARAM: Final = Function(
    _get_param,
    "A parameter's value, or a part of it; a path that leads nowhere gives an empty string.",
    "NAME or [NAME, KEY, ...]",
    needs="nothing",
)
GET_RESOURCE: Final = Function(_get_resource, "A resource's id.", "NAME", role="resource")
GET_ATTR: Final = Function(
    _get_attr,
    "A resource's attribute, a part of it, or with no attribute all of them.",
    "[RESOURCE, ATTRIBUTE, KEY, ...]",
    (1, MANY),
    needs="nothing",
    role="attribute",
)
GET_ATTR_ONE: Final = GET_ATTR._replace(items=(2, MANY), summary="A resource's attribute, or a part of it.")
GET_ATTR_THEN_SELECT: Final = GET_ATTR_ONE._replace(run=_get_attr_then_select)
CFN_GET_ATTR: Final = GET_ATTR._replace(
    items=(2, 2), summary="A resource's attribute.", usage="[RESOURCE, ATTRIBUTE]"
)
REF: Final = GET_PARAM._replace(summary="A resource's id, or a parameter's value.", usage="NAME", role="ref")
REF_PARAM: Final = GET_PARAM._replace(summary="A parameter's value.", usage="NAME")
GET_FILE: Final = Function(_get_file, "The text of a file that was sent with the template.", "PATH")
FACADE: Final = Function(
    _facade,
    "A part of the resource that this template implements.",
    "metadata, deletion_policy or update_policy",
)
CFN_FACADE: Final = FACADE._replace(usage="Metadata, DeletionPolicy or UpdatePolicy")
FIND_IN_MAP: Final = Function(_find_in_map, "A value from `Mappings`.", "[MAP, KEY, KEY]", (3, 3))
GET_AZS: Final = Function(lambda argument, on: ["nova"], "The default availability zone, as a list.", '""')
YAQL: Final = Function(
    _yaql,
    "Evaluates a YAQL expression, in which `$.data` is the data.",
    "{expression: TEXT, data: VALUE}",
    keys=("expression",),
    optional=("data",),
    needs="nothing",
)
IF: Final = Function(
    lambda argument, on: argument[1] if on.truth(argument[0]) else argument[2],
    "One of two values. Only that one is evaluated, and only it makes dependencies.",
    "[CONDITION, IF_TRUE, IF_FALSE]",
    (3, 3),
    role="if",
)
IF_OPTIONAL: Final = IF._replace(
    items=(2, 3), summary=f"{IF.summary} With no third argument, a false condition leaves the item out."
)
