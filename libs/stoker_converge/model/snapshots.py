"""What a snapshot stores about each resource."""

from typing import TypeAlias

from msgspec import Struct, field

from stoker_converge.model.terms import Values


class SnapshotEntry(Struct, frozen=True, kw_only=True):
    """One resource in a snapshot. It is enough to delete the snapshot after the resource has gone."""

    resource_id: int = field(name="resource_id")
    salt: str = field(name="salt")
    name: str = field(name="name")
    resolved_type: str = field(name="resolved_type")
    schema_version: int = field(name="schema_version")
    physical_id: str | None = field(name="physical_id")
    properties: Values = field(name="properties")
    restore_properties: Values = field(name="restore_properties")
    """The properties to override so that the resource is created from the snapshot."""


SnapshotEntries: TypeAlias = dict[str, SnapshotEntry]
"""The entries of one snapshot, by resource path."""
