"""The response bodies for snapshots."""

from typing import TypedDict


class SnapshotResource(TypedDict):
    """A resource in a snapshot. `name` is its path."""

    name: str


class SnapshotContent(TypedDict):
    """The stack that a snapshot was taken of, with its resources by path."""

    id: str
    name: str
    status: str
    revision: int | None
    resources: dict[str, SnapshotResource]


class SnapshotDetail(TypedDict):
    """A snapshot. `data` is null while the snapshot is being taken."""

    id: str
    name: str | None
    action: str
    status: str
    status_reason: str
    creation_time: str
    data: SnapshotContent | None


class SnapshotResponse(TypedDict):
    """One snapshot."""

    snapshot: SnapshotDetail


class SnapshotListResponse(TypedDict):
    """A stack's snapshots."""

    snapshots: list[SnapshotDetail]
