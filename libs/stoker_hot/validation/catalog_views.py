"""Builds the views of resource types and template versions that Heat's API returns."""

from typing import Final

from stoker_hot.expressions.versions import HEAT_CFN_VERSION_KEY, HOT_VERSION_KEY, VERSIONS, VERSIONS_BY_NAME
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.template.parameters import CFN_TYPES
from stoker_hot.validation.heat_views import cfn_constraint_keys
from stoker_hot.validation.type_mappings import PARAMETER_TYPES
from stoker_hot.values import UNKNOWN, JsonMap

_SHOW_ATTRIBUTE: Final = Attribute("map", "All that is known of the resource.")
_GENERATED_VERSION: Final = "2016-10-14"


def type_schema(schema: TypeSchema, with_description: bool = False) -> JsonMap:
    """Describe a resource type's properties and attributes."""
    attributes = {**schema.attributes, "show": _SHOW_ATTRIBUTE}
    status = {"message": None, "version": None, "previous_status": None}
    view: JsonMap = {
        "resource_type": schema.name,
        "properties": {name: _property_view(field) for name, field in schema.properties.items()},
        "attributes": {
            name: {"description": attribute.description}
            | ({} if attribute.kind == "any" else {"type": attribute.kind})
            for name, attribute in attributes.items()
        },
        "support_status": {"status": "DEPRECATED" if schema.deprecated else "SUPPORTED", **status},
    }
    return view | ({"description": schema.description} if with_description else {})


def _property_view(field: Property) -> JsonMap:
    inner = {"*": field.item} if field.item else field.fields
    optional = {
        "description": field.description or None,
        "default": field.default,
        "constraints": list(field.constraints) or None,
        "schema": {name: _property_view(child) for name, child in inner.items()} if inner else None,
    }
    return {
        "type": field.kind,
        "required": field.required,
        "update_allowed": field.on_change == "in_place",
        "immutable": field.on_change == "refuse",
        **{key: value for key, value in optional.items() if value is not None},
    }


def generated_template(schema: TypeSchema, syntax: str = "cfn") -> JsonMap:
    """Return a template that wraps a type, with a parameter for each property and an output for each
    attribute.
    """
    cfn = syntax == "cfn"
    version = VERSIONS_BY_NAME[
        f"{HEAT_CFN_VERSION_KEY}.2012-12-12" if cfn else f"{HOT_VERSION_KEY}.{_GENERATED_VERSION}"
    ]
    keyword, name = version.keyword, schema.name.rpartition(":")[2]
    get_param, get_attr = ("Ref", "Fn::GetAtt") if cfn else ("get_param", "get_attr")
    outputs = {
        key: {keyword("description"): attribute.description, keyword("value"): {get_attr: [name, key]}}
        for key, attribute in {**schema.attributes, "show": _SHOW_ATTRIBUTE}.items()
    }
    if not cfn:
        outputs["OS::stack_id"] = {"value": {"get_resource": name}}
    fields = _usable_properties(schema)
    properties = {key: {get_param: key} for key in fields}
    return {
        version.key: version.date,
        keyword("description"): f"A template that wraps {schema.name}",
        keyword("parameters"): {key: _parameter_for(field, cfn=cfn) for key, field in fields.items()},
        keyword("resources"): {name: {keyword("type"): schema.name, keyword("properties"): properties}},
        keyword("outputs"): outputs,
    }


def _usable_properties(schema: TypeSchema) -> dict[str, Property]:
    """Return a type's properties, without those that its `check` refuses whatever their values are.

    Such a property is recognised because leaving it out reduces the number of problems.
    """

    def count_problems(without: str | None) -> int:
        given = {name: UNKNOWN for name in schema.properties if name != without}
        return len(list(schema.check(given))) if schema.check else 0

    baseline = count_problems(None)
    fields = schema.properties.items()
    return {
        name: field
        for name, field in fields
        if not baseline or field.required or count_problems(name) >= baseline
    }


def _parameter_for(field: Property, *, cfn: bool) -> JsonMap:
    """Return the declaration of a parameter that supplies a property."""
    kind = PARAMETER_TYPES.get(field.kind, "string" if isinstance(field.default, str) else "json")
    if field.item and field.item.kind in ("map", "list"):
        kind = "json"
    parameter: JsonMap = {"type": kind, "description": field.description}
    if field.default is not None:
        parameter["default"] = field.default
    portable = [rule for rule in field.constraints if not rule.keys() & {"custom_constraint", "modulo"}]
    if not cfn:
        return parameter | ({"constraints": portable} if portable else {})
    parameter["type"] = next(name for name, hot_type in CFN_TYPES.items() if hot_type == kind)
    rules = {key: rule for constraint in portable for key, rule in cfn_constraint_keys(constraint).items()}
    return {key.title(): value for key, value in parameter.items()} | rules


def template_versions() -> list[JsonMap]:
    """List every template version with its aliases."""
    return [
        {
            "version": f"{version.key}.{version.date}",
            "type": "cfn" if version.cfn else "hot",
            "aliases": [f"{version.key}.{version.alias}"] if version.alias else [],
        }
        for version in VERSIONS
    ]


def template_functions(version: str, with_conditions: bool = False) -> list[JsonMap] | None:
    """List the functions of a version, or return None if there is no such version."""
    if (found := VERSIONS_BY_NAME.get(version)) is None:
        return None
    table = {**(found.condition_functions if with_conditions else {}), **found.functions}
    return [
        {"functions": name, "description": function.summary} for name, function in table.items() if function
    ]
