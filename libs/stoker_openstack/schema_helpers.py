"""Shorthands for writing schemas, and the checks between properties that several types share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stoker_hot.schema import Attribute, HoldsData, Kind, Property, TypeSchema
from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_openstack.field_mapping import ApiAttribute, ApiProperty
from stoker_openstack.service import Collection


@dataclass(frozen=True, slots=True)
class UnsupportedProperty(ApiProperty):
    """A property of Heat's that Stoker does not implement. Validation accepts only an empty value."""

    reason: str = ""


def immutable(kind: Kind, description: str, *constraints: JsonMap, **options: Any) -> Property:
    """Return a property whose change replaces the resource. `options` are fields of `ApiProperty`."""
    return ApiProperty(kind, description, constraints=constraints, **options)


def mutable(kind: Kind, description: str, *constraints: JsonMap, **options: Any) -> Property:
    """Return a property that is updated in place. A list is emptied when an update removes it."""
    options = ({"reset": []} if kind == "list" else {}) | options
    return ApiProperty(kind, description, constraints=constraints, on_change="in_place", **options)


def fixed(kind: Kind, description: str, *constraints: JsonMap, **options: Any) -> Property:
    """Return a property whose change is refused."""
    return ApiProperty(kind, description, constraints=constraints, on_change="refuse", **options)


def reference(collection: Collection, meaning: str, field: str = "", **options: Any) -> Property:
    """Return a property that holds an object's name or id, and whose id is sent as `field`.

    A change replaces the resource, unless `options` has `on_change="in_place"`.
    """
    return ApiProperty("string", f"{meaning}, by name or id.", refers_to=collection, field=field, **options)


def unsupported(kind: Kind, reason: str) -> Property:
    """Return a property that validation rejects, with `reason`, unless its value is empty."""
    return UnsupportedProperty(
        kind, f"Not supported: {reason}", on_change="in_place", sent=False, reason=reason
    )


def map_of(**fields: Property) -> Property:
    """Return a map property with the given keys, for use as the item of a list."""
    return Property("map", fields=fields)


def one_of(*values: Json) -> JsonMap:
    """Return a constraint that allows only these values."""
    return {"allowed_values": list(values)}


def between(minimum: int, maximum: int | None = None) -> JsonMap:
    """Return a constraint that allows an inclusive range."""
    return {"range": {"min": minimum} if maximum is None else {"min": minimum, "max": maximum}}


def attribute(kind: Kind, description: str, field: str = "", **options: Any) -> Attribute:
    """Return an attribute that is the object's field of the same name, or else `field`."""
    return ApiAttribute(kind, description, field=field, **options)


def live(kind: Kind, description: str, field: str = "", **options: Any) -> Attribute:
    """Return an attribute that can change without an update."""
    return attribute(kind, description, field, live=True, **options)


IP = {"custom_constraint": "ip_addr"}
CIDR = {"custom_constraint": "net_cidr"}
MAC = {"custom_constraint": "mac_addr"}
TEXT = Property("string")

NAME = mutable("string", "Its name; by default one is made from the stack's and the resource's.")
IMMUTABLE_NAME = immutable("string", NAME.description)
DESCRIPTION = mutable("string", "What it is for.", reset="")
ENABLED = mutable("boolean", "Whether it is administratively up.", default=True)
TAGS = mutable("list", "Its tags.", item=TEXT)
OWNER = immutable("string", "The project that owns it, if not the stack's; for administrators.")


def schema(
    name: str,
    description: str,
    properties: Mapping[str, Property],
    attributes: Mapping[str, Attribute] | None = None,
    *,
    holds_data: HoldsData,
    check: Callable[[JsonMap], Iterable[str]] | None = None,
    **options: Any,
) -> TypeSchema:
    """Return a type's schema, with the `show` attribute and a check of unsupported properties.

    `holds_data` has no default, so that each type says what automatic repair may do to its objects.
    """

    def problems(values: JsonMap) -> Iterator[str]:
        for key, value in values.items():
            declared = properties.get(key)
            if isinstance(declared, UnsupportedProperty) and value is not UNKNOWN and value:
                yield f'"{key}" is not supported: {declared.reason}'
        yield from check(values) if check else ()

    shown = {**(attributes or {}), "show": live("map", "The whole object, as its service gives it.")}
    return TypeSchema(
        name, description, properties, shown, check=problems, repairs=True, holds_data=holds_data, **options
    )


def set_properties(values: JsonMap, *names: str) -> list[str]:
    """Return those of `names` whose value is known and not empty."""
    return [name for name in names if values.get(name) is not UNKNOWN and values.get(name)]


def at_most_one(values: JsonMap, *names: str) -> Iterator[str]:
    """Yield a problem if more than one of the named properties is set."""
    if len(found := set_properties(values, *names)) > 1:
        yield f"{_listed(found, 'and')} cannot be given together"


def at_least_one(values: JsonMap, *names: str) -> Iterator[str]:
    """Yield a problem if none of the named properties is set. An unknown value counts as set."""
    if not any(values.get(name) is UNKNOWN or values.get(name) for name in names):
        yield f"one of {_listed(names, 'or')} is needed"


def exactly_one(values: JsonMap, *names: str) -> Iterator[str]:
    """Yield a problem unless exactly one of the named properties is set."""
    yield from at_most_one(values, *names)
    yield from at_least_one(values, *names)


def map_items(values: JsonMap, name: str) -> list[JsonMap]:
    """Return the items of a list property that are known to be maps."""
    items = values.get(name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _listed(names: Sequence[str], word: str) -> str:
    quoted = [f'"{name}"' for name in names]
    return f"{', '.join(quoted[:-1])} {word} {quoted[-1]}"
