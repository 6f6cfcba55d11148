"""What the conformance suite must be told about a type."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from stoker_hot.values import Json, JsonMap
from stoker_openstack.schema_helpers import UnsupportedProperty
from stoker_resources.registry import load_types


@dataclass(frozen=True, eq=False)
class Prerequisite:
    """A resource that examples need. As a value in properties, it stands for its physical id.

    It is created on first use, shared by all examples of a suite, and deleted when the suite ends.
    """

    type: str
    properties: JsonMap = field(default_factory=dict)
    _: KW_ONLY
    after: Sequence["Prerequisite"] = ()
    """Those that must exist first, although no property refers to them."""

    def attribute(self, *path: str | int) -> "AttributeOf":
        """Return a value that stands for an attribute of this resource, as `get_attr` does."""
        return AttributeOf(self, path)


@dataclass(frozen=True)
class AttributeOf:
    """Stands for an attribute of a prerequisite."""

    resource: Prerequisite
    path: Sequence[str | int]


@dataclass(frozen=True)
class Example:
    """One resource of a type, and a new value for each property that can change in place.

    In any text, `{unique}` is replaced by a word that differs for each suite.
    """

    type: str
    properties: JsonMap = field(default_factory=dict)
    _: KW_ONLY
    updates: JsonMap = field(default_factory=dict)
    """The new values. Each is applied by an update of its own, in order."""
    joint_updates: Sequence[JsonMap] = ()
    """More updates, each of several properties that can change only together. A null removes a property."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The in-place properties that have no update here, each with the reason."""
    one_way: Sequence[str] = ()
    """The updated properties that cannot go back, so that the rollback leaves them."""
    unobserved: Sequence[str] = ()
    """The updated properties in which a read cannot see drift. `write_only` ones need not be listed."""
    local: Sequence[str] = ()
    """The updated properties that only steer the type, so that their update sends no request."""
    after: Sequence[Prerequisite] = ()
    """The prerequisites that no property refers to."""
    listed: Callable[[Any, JsonMap], Iterable[Json]] | None = None
    """Takes an openstacksdk connection and the properties, and returns a list of the cloud's own in which a
    create adds or changes something. A type of Stoker's that is one object in a collection needs none."""
    admin: bool = False
    """Whether the example needs an administrator's credentials. The suite itself does not read this."""

    def all_updates(self) -> list[JsonMap]:
        """Return the changes of each update, in order."""
        return [*({key: value} for key, value in self.updates.items()), *self.joint_updates]

    def problems(self) -> Iterator[str]:
        """Yield what is missing from the example, or wrong with it. This needs no cloud."""
        in_place = {
            key
            for key, declared in load_types()[self.type].schema.properties.items()
            if declared.on_change == "in_place" and not isinstance(declared, UnsupportedProperty)
        }
        updated = {key for changes in self.all_updates() for key in changes}
        for key in sorted(in_place - updated - self.skipped.keys()):
            yield f'"{key}" can change in place, but is neither updated nor skipped'
        for key in sorted({*updated, *self.skipped} - in_place):
            yield f'"{key}" cannot change in place'
        for key in sorted({*self.one_way, *self.unobserved, *self.local} - updated):
            yield f'"{key}" is not updated'
