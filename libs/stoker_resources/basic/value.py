"""The `OS::Heat::Value` type."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_resources.contract import ActionFailed, Call, Done, ResourceType, Step
from stoker_resources.naming import physical_name


def _as_string(value: Json) -> Json:
    return str(value) if isinstance(value, str | int) else None


def _as_number(value: Json) -> Json:
    if isinstance(value, str):
        for parse in (int, float):
            with suppress(ValueError):
                return _as_number(parse(value))
    finite = isinstance(value, int | float) and value - value == 0
    return value if finite else None


def _as_boolean(value: Json) -> Json:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower())
    return value if isinstance(value, bool) else None


class _Conversion(NamedTuple):
    """How a value is converted to one `type`."""

    empty: Callable[[], Json]
    """Returns what a null becomes."""
    convert: Callable[[Json], Json]
    """Returns None if the value cannot be converted."""
    expected: str
    """What the value must be, for the error message."""


_TYPES = {
    "string": _Conversion(str, _as_string, "a string"),
    "number": _Conversion(int, _as_number, "a number"),
    "boolean": _Conversion(bool, _as_boolean, "true or false"),
    "comma_delimited_list": _Conversion(
        list, lambda value: value if isinstance(value, list) else None, "a list"
    ),
    "json": _Conversion(dict, lambda value: value if isinstance(value, dict) else None, "a map"),
}


def _converted(properties: JsonMap) -> Json:
    """Return `value` converted to `type`, or raise `ActionFailed` if it cannot be converted."""
    value, kind = properties.get("value"), properties.get("type")
    if kind not in _TYPES or value is UNKNOWN:
        return value
    empty, convert, expected = _TYPES[kind]
    result = empty() if value is None else convert(value)
    if result is None:
        raise ActionFailed(f'"value" must be {expected}, because "type" is {kind}')
    return result


def _problems(properties: JsonMap) -> Iterator[str]:
    try:
        _converted(properties)
    except ActionFailed as error:
        yield str(error)


class Value(ResourceType):
    """A resource whose one attribute is the value of an expression."""

    schema = TypeSchema(
        "OS::Heat::Value",
        "Gives a name to the result of an expression, so that a template can use it in several places.",
        properties={
            "value": Property("any", "The expression.", required=True, on_change="in_place"),
            "type": Property(
                "string",
                "The type to check the result against, and convert it to.",
                on_change="in_place",
                constraints=[{"allowed_values": list(_TYPES)}],
            ),
        },
        attributes={"value": Attribute("any", "The result.")},
        check=_problems,
        holds_data="none",
    )

    async def create(self, call: Call) -> Step:
        return Done(call.physical_id or physical_name(call), {"value": _converted(call.properties)})

    update = adopt = create
