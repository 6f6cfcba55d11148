"""Reads parameter declarations, and converts parameter values for nested stacks, the API and masking."""

import json
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import DocumentPath, Fault, UnknownName, comma_list, quoted
from stoker_hot.expressions.versions import TemplateVersion
from stoker_hot.template.constraints import APPLIES_TO, read_rule
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown

CFN_TYPES: Final = {
    "String": "string",
    "Number": "number",
    "CommaDelimitedList": "comma_delimited_list",
    "Json": "json",
    "Boolean": "boolean",
}
TEXT_TYPES: Final = ("string", "comma_delimited_list")
"""The parameter types that convert a number or a boolean to text."""
_CFN_BOUNDS: Final = {"range": ("MinValue", "MaxValue"), "length": ("MinLength", "MaxLength")}
_CFN_RULES: Final = {"allowed_values": "AllowedValues", "allowed_pattern": "AllowedPattern"}


class Parameter(NamedTuple):
    """A parameter's declaration, from either syntax."""

    name: str
    type: str
    """The type's name in HOT, or an empty string if the declaration is invalid."""
    path: DocumentPath
    default: Json = None
    description: Json = ""
    label: Json = None
    hidden: bool = False
    immutable: bool = False
    tags: Sequence[Json] = ()
    constraints: Sequence[JsonMap] = ()


def unknown_key_faults(
    body: JsonMap, allowed: Sequence[str], path: DocumentPath, what: str
) -> Iterator[Fault]:
    """Yield a fault for each key of `body` that is not allowed.

    `what` names such a key, as in "a section".
    """
    for key in body:
        if key not in allowed:
            message = f"{quoted(key)} is not {what}; use {comma_list(allowed)}"
            yield Fault(message, (*path, key), at_key=True, hint=UnknownName(key, allowed))


def read_parameter(name: str, body: Json, version: TemplateVersion, faults: list[Fault]) -> Parameter:
    """Read one parameter's declaration, and append its faults to `faults`."""
    path: DocumentPath = (version.keyword("parameters"), name)
    if not isinstance(body, dict):
        faults.append(Fault(f"its declaration must be a map with a type, not {quoted(body)}", path))
        return Parameter(name, "", path)
    faults += unknown_key_faults(body, version.parameter_keys, path, "a key of a parameter")
    types = CFN_TYPES if version.cfn else {kind: kind for kind in CFN_TYPES.values()}
    type_name = body.get(version.keyword("type"))
    kind = types.get(type_name, "") if isinstance(type_name, str) else ""
    if not kind:
        problem = "it has no type" if type_name is None else f"{quoted(type_name)} is not a type"
        hint = UnknownName(str(type_name), types)
        faults.append(
            Fault(f"{problem}; use {comma_list(types)}", (*path, version.keyword("type")), hint=hint)
        )
    tags = body.get("tags") or []
    if not isinstance(tags, list):
        faults.append(Fault("tags must be a list", (*path, "tags")))
    rules = _cfn_rules(body, path) if version.cfn else _hot_rules(body, path, version, faults)
    return Parameter(
        name,
        kind,
        path,
        default=body.get(version.keyword("default")),
        description=body.get(version.keyword("description")) or "",
        label=body.get(version.keyword("label")),
        hidden=str(body.get("NoEcho")).lower() == "true" if version.cfn else bool(body.get("hidden")),
        immutable=bool(body.get("immutable")),
        tags=tags,
        constraints=list(_valid_constraints(rules, kind, faults)),
    )


class _DeclaredRule(NamedTuple):
    """One constraint as a template declares it, before its argument is checked."""

    name: str
    argument: Json
    description: Json
    path: DocumentPath


def _hot_rules(
    body: JsonMap, path: DocumentPath, version: TemplateVersion, faults: list[Fault]
) -> Iterator[_DeclaredRule]:
    """Yield the rules in a HOT parameter's `constraints` list."""
    items = body.get("constraints") or []
    if not isinstance(items, list):
        faults.append(Fault("constraints must be a list", (*path, "constraints")))
        return
    names = [name for name in APPLIES_TO if name != "modulo" or version.is_hot_since("2017-02-24")]
    for index, item in enumerate(items):
        item_path = (*path, "constraints", index)
        if not isinstance(item, dict) or not item.keys() - {"description"}:
            faults.append(Fault(f"a constraint must be a map with one of {comma_list(names)}", item_path))
            continue
        present = [name for name in names if name in item]
        faults += unknown_key_faults(
            item, [*names, "description", *(["modulo"] if present else [])], item_path, "a rule"
        )
        for extra in present[1:]:
            message = f"{extra} is ignored, because the same item has {present[0]}"
            faults.append(
                Fault(message, (*item_path, extra), at_key=True, warning=True, hint="Give it its own item.")
            )
        if present:
            yield _DeclaredRule(
                present[0], item[present[0]], item.get("description"), (*item_path, present[0])
            )


def _cfn_rules(body: JsonMap, path: DocumentPath) -> Iterator[_DeclaredRule]:
    """Yield the rules of a CloudFormation parameter, under their HOT names."""
    description = body.get("ConstraintDescription")
    for name, (low, high) in _CFN_BOUNDS.items():
        if low in body or high in body:
            bounds = {"min": body.get(low), "max": body.get(high)}
            yield _DeclaredRule(name, bounds, description, (*path, low if low in body else high))
    for name, key in _CFN_RULES.items():
        if key in body:
            yield _DeclaredRule(name, body[key], description, (*path, key))


def _valid_constraints(rules: Iterator[_DeclaredRule], kind: str, faults: list[Fault]) -> Iterator[JsonMap]:
    """Yield each valid rule as a constraint, and append a fault for each invalid rule."""
    for rule in rules:
        try:
            if kind and kind not in APPLIES_TO[rule.name]:
                raise Fault(f"{rule.name} does not apply to a parameter of type {kind}")
            described = {"description": rule.description} if rule.description else {}
            yield {rule.name: read_rule(rule.name, rule.argument), **described}
        except Fault as fault:
            faults.append(fault.at(rule.path))


def from_property(kind: str, value: Json) -> Json:
    """Convert a template resource's property into input for a parameter.

    As in Heat, null becomes the type's empty value.
    """
    if value is None:
        return {"string": "", "number": 0, "boolean": False, "json": {}}.get(kind, [])
    if kind == "string" and isinstance(value, dict | list):
        raise Fault(f"it must be a string, not {quoted(value)}")
    if kind != "comma_delimited_list" or not isinstance(value, list):
        return value
    if value and all(isinstance(item, dict) for item in value):  # the form that Fn::MemberListToMap reads
        pairs = ((index, *pair) for index, item in enumerate(value) for pair in item.items())
        return (
            UNKNOWN if has_unknown(value) else [f".member.{index}.{key}={item}" for index, key, item in pairs]
        )
    return ["" if item is None else item for item in value]


def display_value(kind: str, value: Json) -> str:
    """Return a parameter's value as the string that the API shows."""
    if has_unknown(value):
        return ""
    if kind == "comma_delimited_list":
        return ",".join(value)
    return json.dumps(value) if kind == "json" else str(value)
