"""Between a template's properties and a service's fields."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stoker_hot.schema import Property
from stoker_hot.values import Json, JsonMap
from stoker_openstack.kinds import ObjectKind

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient


class ApiField(NamedTuple):
    name: str
    kind: ObjectKind | None = None
    """The collection in which a name is turned into an id."""


FieldMapping: TypeAlias = Mapping[str, ApiField | None]
"""By dotted path, the properties that are not sent as they are. None: not sent at all."""


async def to_api(cloud: "CloudClient", fields: FieldMapping, value: Json, path: str = "") -> Json:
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
    """Whether the cloud holds what was asked, allowing for the fields that it adds and for order."""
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
    """For the maps in which a service takes only text."""
    import json

    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
