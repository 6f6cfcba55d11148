"""Between a template's properties and a service's fields."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from stoker_hot.schema import Property
from stoker_hot.values import Json, JsonMap
from stoker_openstack.kinds import Kind

if TYPE_CHECKING:
    from stoker_openstack.client import Cloud


class Field(NamedTuple):
    name: str
    kind: Kind | None = None
    """The collection in which a name is turned into an id."""


Fields: TypeAlias = Mapping[str, Field | None]
"""By dotted path, the properties that are not sent as they are. None: not sent at all."""


async def to_wire(cloud: "Cloud", fields: Fields, value: Json, path: str = "") -> Json:
    if isinstance(value, list):
        return [await to_wire(cloud, fields, item, path) for item in value]
    if isinstance(value, dict):
        sent = {}
        for key, item in value.items():
            inner = f"{path}.{key}" if path else key
            field = fields.get(inner, Field(key))
            if field and item is not None and not (field.kind and item == ""):
                sent[field.name] = await to_wire(cloud, fields, item, inner)
        return sent
    field = fields.get(path)
    return await cloud.resolve(field.kind, str(value)) if field and field.kind else value


def from_wire(fields: Fields, shape: Property, value: Json, path: str) -> Json:
    if isinstance(value, list) and shape.item:
        return [from_wire(fields, shape.item, item, path) for item in value]
    if not (isinstance(value, dict) and shape.fields):
        return value
    found = {}
    for key, inner in shape.fields.items():
        field = fields.get(f"{path}.{key}", Field(key))
        if field and value.get(field.name) is not None:
            found[key] = from_wire(fields, inner, value[field.name], f"{path}.{key}")
    return found


def covers(real: Json, asked: Json) -> bool:
    """Whether the cloud holds what was asked, allowing for the fields that it adds and for order."""
    if isinstance(asked, dict):
        return isinstance(real, dict) and all(covers(real.get(key), item) for key, item in asked.items())
    if isinstance(asked, list):
        real = real or []
        return len(real) == len(asked) and all(any(covers(one, item) for one in real) for item in asked)
    return bool(real == asked or (asked in ("", None) and not real))


def as_text(values: JsonMap) -> dict[str, str]:
    """For the maps in which a service takes only text."""
    import json

    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}
