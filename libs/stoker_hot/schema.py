"""What the template language and the planner know of a resource type: plain data, with no actions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from stoker_hot.values import Json, JsonMap

Kind: TypeAlias = Literal["string", "integer", "number", "boolean", "list", "map", "any"]
OnChange: TypeAlias = Literal["in_place", "replace", "refuse"]


@dataclass(frozen=True, slots=True)
class Property:
    kind: Kind
    description: str = ""
    required: bool = False
    default: Json = None
    on_change: OnChange = "replace"
    constraints: Sequence[JsonMap] = ()
    """As a HOT parameter writes them: `{"range": {"min": 1}}`, `{"custom_constraint": "ip_addr"}`."""
    fields: Mapping[str, "Property"] | None = None
    """The keys of a map; None allows any."""
    item: "Property | None" = None
    """The items of a list; None allows any."""
    old_names: Sequence[str] = ()
    """Deprecated spellings, which are read as this property."""
    sensitive: bool = False


@dataclass(frozen=True, slots=True)
class Attribute:
    kind: Kind = "any"
    description: str = ""
    live: bool = False
    """It can change by itself, so it is read again at the end of an operation and by a check."""
    sensitive: bool = False
    on_request: bool = False
    """Reading it costs or grants something, so `Call.asked` names it only if a template does."""


class ReplaceRule(NamedTuple):
    """Replace when the new properties hold `when`, and one of `changed` (if empty: any) has changed."""

    when: JsonMap
    changed: tuple[str, ...] = ()


class Ref(NamedTuple):
    """Stands for `get_resource` of a neighbour, before anything exists."""

    resource: str


class Sketch(NamedTuple):
    """A resource before anything exists: `get_resource` gives a `Ref`, `get_attr` gives UNKNOWN."""

    name: str
    type: str
    properties: JsonMap


Neighbours: TypeAlias = Callable[[str], Sequence[Sketch]]
"""The resources of one resolved type in the same stack."""


@dataclass(frozen=True, slots=True)
class TypeSchema:
    name: str
    description: str = ""
    properties: Mapping[str, Property] = field(default_factory=dict)
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    update_policy: Mapping[str, Property] = field(default_factory=dict)
    """Keys of `update_policy` besides `cleanup`, which every resource has."""
    any_properties: bool = False
    """Every property is accepted; one that is not listed is changed in place."""
    any_attributes: bool = False
    replace_rules: Sequence[ReplaceRule] = ()
    replace_always: bool = False
    """Every update of its stack replaces it, even if nothing has changed."""
    replace_on_metadata: bool = False
    may_replace: Sequence[str] = ()
    """Properties whose in-place update can answer that it needs a replacement."""
    reference: str | None = None
    """The attribute that `get_resource` gives, if not the physical id."""
    pure_wait: bool = False
    """Its actions only wait, so an update that changes it cancels the wait instead of outlasting it."""
    prepares_replacement: bool = False
    repairs: bool = False
    """After a failed update it is updated again, not replaced: its `update` tells whether it is dead."""
    signals: Literal["none", "store", "scale"] = "none"
    """What the API does with a signal: refuse it, store it for a parked action, or scale a group."""
    check_signal: Callable[[Json], str | None] | None = None
    """A pure function that says what is wrong with a signal's body, so that the API can refuse it."""
    pool: str = "default"
    """The pool of executors that runs its actions."""
    deprecated: bool = False
    after: Callable[[Sketch, Neighbours], Iterable[str]] | None = None
    """A pure function that names the neighbours which this resource must follow, unasked."""
    check: Callable[[JsonMap], Iterable[str]] | None = None
    """A pure function that lists what is wrong between properties. Any value may be UNKNOWN."""


class Sample(NamedTuple):
    """What validation needs to know of a group's members."""

    count: int | None  # type: ignore[assignment]
    """None if it is not known yet."""
    snippets: Mapping[str, JsonMap]
    """A few representative members by name; none for an empty group."""
    member_attributes: Mapping[str, bool]
    """Its keys are the group's attributes whose first path item is an attribute of the members."""
    forwards: bool
    """An attribute that the group's schema lacks is read from each member."""


Catalog: TypeAlias = Mapping[str, TypeSchema]

Constraint: TypeAlias = Callable[[Json], str | None]
"""A custom constraint: it says what is wrong with a value, or gives None."""

Members: TypeAlias = Callable[[TypeSchema, JsonMap], Sample | None]
"""Samples a group from its properties, or gives None for a type that is not a group."""
