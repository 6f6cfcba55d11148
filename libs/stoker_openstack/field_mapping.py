"""Converts between a template's properties and the fields of a service's API."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stoker_hot.schema import Property
from stoker_hot.values import Json, JsonMap
from stoker_openstack.kinds import ObjectKind

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient


class ApiField(NamedTuple):
    """The API field that a property is sent as."""

    name: str
    kind: ObjectKind | None = None
    """If set, the property holds a name or id of this kind of object, and the id is sent."""


FieldMapping: TypeAlias = Mapping[str, ApiField | None]
"""The properties that are not sent unchanged, by dotted path. None means that one is not sent at all."""


async def to_api(cloud: "CloudClient", fields: FieldMapping, value: Json, path: str = "") -> Json:
    """Return a property value as the API takes it: with fields renamed, names resolved and nulls left out."""
    if isinstance(value, list):
        return [await to_api(cloud, fields, item, path) for item in value]
    if isinstance(value, dict):
        sent = {}
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            field = fields.get(inner, ApiField(key))
            if field and item is not None and not (field.kind and item == ""):
                sent[field.name] = await to_api(cloud, fields, item, inner)
        return sent
    field = fields.get(path)
    return await cloud.resolve_id(field.kind, str(value)) if field and field.kind else value


def from_api(fields: FieldMapping, declared: Property, value: Json, path: str) -> Json:
    """Return an API value in the form of the property `declared`, without the fields that it lacks."""
    if isinstance(value, list) and declared.item:
        return [from_api(fields, declared.item, item, path) for item in value]
    if not (isinstance(value, dict) and declared.fields):
        return value
    found = {}
    for key, inner in declared.fields.items():
        field = fields.get(f"{path}.{key}", ApiField(key))
        if field and value.get(field.name) is not None:
            found[key] = from_api(fields, inner, value[field.name], f"{path}.{key}")
    return found


def includes(actual: Json, requested: Json) -> bool:
    """Return whether the cloud's value has all that was requested, ignoring extra fields and list order."""
    if isinstance(requested, dict):
        return isinstance(actual, dict) and all(
            includes(actual.get(key), item) for key, item in requested.items()
        )
    if isinstance(requested, list):
        actual = actual or []
        return len(actual) == len(requested) and all(
            any(includes(each, item) for each in actual) for item in requested
        )
    return bool(actual == requested or (requested in ("", None) and not actual))


def text_values(values: JsonMap) -> dict[str, str]:
    """Return the map with each non-text value as JSON, for the fields in which a service takes only text."""
    import json

    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
