"""Parameters: how they are declared, and how a given value becomes theirs."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, Miss, Path, listing, show
from stoker_hot.expressions.conversions import to_number, to_truth
from stoker_hot.syntax.document import finite
from stoker_hot.template.constraints import APPLIES_TO, read_rule
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown

if TYPE_CHECKING:
    from stoker_hot.expressions.versions import Version

CFN_TYPES: Final = {
    "String": "string",
    "Number": "number",
    "CommaDelimitedList": "comma_delimited_list",
    "Json": "json",
    "Boolean": "boolean",
}
_CFN_BOUNDS: Final = {"range": ("MinValue", "MaxValue"), "length": ("MinLength", "MaxLength")}
_CFN_RULES: Final = {"allowed_values": "AllowedValues", "allowed_pattern": "AllowedPattern"}


class Parameter(NamedTuple):
    name: str
    type: str
    """As HOT names it; empty if the declaration is broken."""
    path: Path
    default: Json = None
    description: Json = ""
    label: Json = None
    hidden: bool = False
    immutable: bool = False
    tags: Sequence[Json] = ()
    constraints: Sequence[JsonMap] = ()


def unknown_keys(body: JsonMap, allowed: Sequence[str], path: Path, what: str) -> Iterator[Fault]:
    for key in body:
        if key not in allowed:
            message = f"{show(key)} is not {what}; use {listing(allowed)}"
            yield Fault(message, (*path, key), at_key=True, hint=Miss(key, allowed))


def declare(name: str, body: Json, version: "Version", faults: list[Fault]) -> Parameter:
    path: Path = (version.word("parameters"), name)
    if not isinstance(body, dict):
        faults.append(Fault(f"its declaration must be a map with a type, not {show(body)}", path))
        return Parameter(name, "", path)
    faults += unknown_keys(body, version.parameter_keys, path, "a key of a parameter")
    types = CFN_TYPES if version.cfn else {kind: kind for kind in CFN_TYPES.values()}
    written = body.get(version.word("type"))
    kind = types.get(written, "") if isinstance(written, str) else ""
    if not kind:
        problem = "it has no type" if written is None else f"{show(written)} is not a type"
        hint = Miss(str(written), types)
        faults.append(Fault(f"{problem}; use {listing(types)}", (*path, version.word("type")), hint=hint))
    tags = body.get("tags") or []
    if not isinstance(tags, list):
        faults.append(Fault("tags must be a list", (*path, "tags")))
    rules = _cfn_rules(body, path) if version.cfn else _hot_rules(body, path, version, faults)
    return Parameter(
        name,
        kind,
        path,
        default=body.get(version.word("default")),
        description=body.get(version.word("description")) or "",
        label=body.get(version.word("label")),
        hidden=str(body.get("NoEcho")).lower() == "true" if version.cfn else bool(body.get("hidden")),
        immutable=bool(body.get("immutable")),
        tags=tags,
        constraints=list(_checked(rules, kind, faults)),
    )


class _Rule(NamedTuple):
    name: str
    argument: Json
    description: Json
    path: Path


def _hot_rules(body: JsonMap, path: Path, version: "Version", faults: list[Fault]) -> Iterator[_Rule]:
    items = body.get("constraints") or []
    if not isinstance(items, list):
        faults.append(Fault("constraints must be a list", (*path, "constraints")))
        return
    names = [name for name in APPLIES_TO if name != "modulo" or version.since("2017-02-24")]
    for index, item in enumerate(items):
        at = (*path, "constraints", index)
        if not isinstance(item, dict) or not item.keys() - {"description"}:
            faults.append(Fault(f"a constraint must be a map with one of {listing(names)}", at))
            continue
        present = [name for name in names if name in item]
        faults += unknown_keys(item, [*names, "description", *(["modulo"] if present else [])], at, "a rule")
        for extra in present[1:]:
            message = f"{extra} is ignored, because the same item has {present[0]}"
            faults.append(
                Fault(message, (*at, extra), at_key=True, warning=True, hint="Give it its own item.")
            )
        if present:
            yield _Rule(present[0], item[present[0]], item.get("description"), (*at, present[0]))


def _cfn_rules(body: JsonMap, path: Path) -> Iterator[_Rule]:
    description = body.get("ConstraintDescription")
    for name, (low, high) in _CFN_BOUNDS.items():
        if low in body or high in body:
            bounds = {"min": body.get(low), "max": body.get(high)}
            yield _Rule(name, bounds, description, (*path, low if low in body else high))
    for name, key in _CFN_RULES.items():
        if key in body:
            yield _Rule(name, body[key], description, (*path, key))


def _checked(rules: Iterator[_Rule], kind: str, faults: list[Fault]) -> Iterator[JsonMap]:
    for rule in rules:
        try:
            if kind and kind not in APPLIES_TO[rule.name]:
                raise Fault(f"{rule.name} does not apply to a parameter of type {kind}")
            described = {"description": rule.description} if rule.description else {}
            yield {rule.name: read_rule(rule.name, rule.argument), **described}
        except Fault as fault:
            faults.append(fault.at(rule.path))


def convert(kind: str, value: Json) -> Json:
    if value is UNKNOWN or not kind:
        return UNKNOWN
    if kind == "string":
        return value if type(value) is str else _text(value)
    if kind == "json":
        return _parsed(value) if isinstance(value, str) and value else value
    if kind != "comma_delimited_list":
        return to_number(value) if kind == "number" else to_truth(value)
    if isinstance(value, list):
        return [_text(item) for item in value]
    if not isinstance(value, str):
        raise Fault(f"{show(value)} is neither a list nor a text with commas")
    return value.split(",") if value else []


def _text(value: Json) -> Json:
    return UNKNOWN if has_unknown(value) else str(value)


def _parsed(text: str) -> Json:
    try:
        return json.loads(text, parse_constant=finite, parse_float=finite)
    except ValueError as error:
        raise Fault(f"the value is not valid JSON: {error}") from None
    except RecursionError:
        raise Fault("the value's JSON is nested too deeply") from None


def from_property(kind: str, value: Json) -> Json:
    """What a template resource's property gives its parameter. As in Heat, null is the empty value."""
    if value is None:
        return {"string": "", "number": 0, "boolean": False, "json": {}}.get(kind, [])
    if kind == "string" and isinstance(value, dict | list):
        raise Fault(f"it must be a string, not {show(value)}")
    if kind != "comma_delimited_list" or not isinstance(value, list):
        return value
    if value and all(isinstance(item, dict) for item in value):  # the form that Fn::MemberListToMap reads
        pairs = ((index, *pair) for index, item in enumerate(value) for pair in item.items())
        return UNKNOWN if has_unknown(value) else [f".member.{n}.{key}={item}" for n, key, item in pairs]
    return ["" if item is None else item for item in value]


def as_text(kind: str, value: Json) -> str:
    """How the API shows a parameter's value."""
    if has_unknown(value):
        return ""
    if kind == "comma_delimited_list":
        return ",".join(value)
    return json.dumps(value) if kind == "json" else str(value)


def secret_texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str | dict | list):
                yield from secret_texts(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield str(value)
