"""What Heat's API says of resource types and template versions."""

from typing import Final

from stoker_hot.expressions.versions import BY_NAME, HEAT_CFN, HOT, VERSIONS
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.template.parameters import CFN_TYPES
from stoker_hot.validation.facade import PARAMETER_TYPES
from stoker_hot.validation.heat_views import cfn_rules
from stoker_hot.values import UNKNOWN, JsonMap

_SHOW: Final = Attribute("map", "All that is known of the resource.")
_GENERATED_VERSION: Final = "2016-10-14"


def type_schema(schema: TypeSchema, with_description: bool = False) -> JsonMap:
    attributes = {**schema.attributes, "show": _SHOW}
    status = {"message": None, "version": None, "previous_status": None}
    answer: JsonMap = {
        "resource_type": schema.name,
        "properties": {name: _property(it) for name, it in schema.properties.items()},
        "attributes": {
            name: {"description": it.description} | ({} if it.kind == "any" else {"type": it.kind})
            for name, it in attributes.items()
        },
        "support_status": {"status": "DEPRECATED" if schema.deprecated else "SUPPORTED", **status},
    }
    return answer | ({"description": schema.description} if with_description else {})


def _property(field: Property) -> JsonMap:
    inner = {"*": field.item} if field.item else field.fields
    optional = {
        "description": field.description or None,
        "default": field.default,
        "constraints": list(field.constraints) or None,
        "schema": {name: _property(it) for name, it in inner.items()} if inner else None,
    }
    return {
        "type": field.kind,
        "required": field.required,
        "update_allowed": field.on_change == "in_place",
        "immutable": field.on_change == "refuse",
        **{key: value for key, value in optional.items() if value is not None},
    }


def generated_template(schema: TypeSchema, syntax: str = "cfn") -> JsonMap:
    """A template that wraps the type: a parameter for each property, and an output for each attribute."""
    cfn = syntax == "cfn"
    version = BY_NAME[f"{HEAT_CFN}.2012-12-12" if cfn else f"{HOT}.{_GENERATED_VERSION}"]
    word, name = version.word, schema.name.rpartition(":")[2]
    param, attr = ("Ref", "Fn::GetAtt") if cfn else ("get_param", "get_attr")
    outputs = {
        key: {word("description"): it.description, word("value"): {attr: [name, key]}}
        for key, it in {**schema.attributes, "show": _SHOW}.items()
    }
    if not cfn:
        outputs["OS::stack_id"] = {"value": {"get_resource": name}}
    fields = _usable(schema)
    properties = {key: {param: key} for key in fields}
    return {
        version.key: version.date,
        word("description"): f"A template that wraps {schema.name}",
        word("parameters"): {key: _parameter(it, cfn) for key, it in fields.items()},
        word("resources"): {name: {word("type"): schema.name, word("properties"): properties}},
        word("outputs"): outputs,
    }


def _usable(schema: TypeSchema) -> dict[str, Property]:
    """Leaves out each property that the type refuses whatever its value is."""

    def problems(without: str | None) -> int:
        given = {name: UNKNOWN for name in schema.properties if name != without}
        return len(list(schema.check(given))) if schema.check else 0

    found = problems(None)
    fields = schema.properties.items()
    return {name: it for name, it in fields if not found or it.required or problems(name) >= found}


def _parameter(field: Property, cfn: bool) -> JsonMap:
    kind = PARAMETER_TYPES.get(field.kind, "string" if isinstance(field.default, str) else "json")
    if field.item and field.item.kind in ("map", "list"):
        kind = "json"
    parameter: JsonMap = {"type": kind, "description": field.description}
    if field.default is not None:
        parameter["default"] = field.default
    portable = [it for it in field.constraints if not it.keys() & {"custom_constraint", "modulo"}]
    if not cfn:
        return parameter | ({"constraints": portable} if portable else {})
    parameter["type"] = next(name for name, it in CFN_TYPES.items() if it == kind)
    rules = {key: rule for constraint in portable for key, rule in cfn_rules(constraint).items()}
    return {key.title(): value for key, value in parameter.items()} | rules


def template_versions() -> list[JsonMap]:
    return [
        {
            "version": f"{it.key}.{it.date}",
            "type": "cfn" if it.cfn else "hot",
            "aliases": [f"{it.key}.{it.alias}"] if it.alias else [],
        }
        for it in VERSIONS
    ]


def template_functions(version: str, with_conditions: bool = False) -> list[JsonMap] | None:
    if (found := BY_NAME.get(version)) is None:
        return None
    table = {**(found.condition_functions if with_conditions else {}), **found.functions}
    return [{"functions": name, "description": it.summary} for name, it in table.items() if it]
