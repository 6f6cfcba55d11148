"""The plug-in contract. A type knows its provider, and nothing of rows, leases or Kafka.

Every action has two halves. The first starts the work, and the second, `poll`, goes on from a
checkpoint, perhaps in another process. Either may run again after a crash, and neither may block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, TypeAlias

from stoker_hot.schema import TypeSchema
from stoker_hot.values import Json, JsonMap


@dataclass(frozen=True, slots=True)
class Done:
    """The action has ended. A field left at None keeps what is stored."""

    physical_id: str | None = None
    attributes: JsonMap | None = None
    data: JsonMap | None = None
    observed: JsonMap | None = None
    """Of `read`: the real values of the properties. Of `snapshot`: the properties that restore it."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The action goes on: store this, and call `poll` with it after `delay` seconds."""

    state: JsonMap = field(default_factory=dict)
    physical_id: str | None = None
    delay: float = 1.0
    channel: str | None = None
    """Park, holding no executor, until this channel has more than `seen` signals or `delay` is over."""
    seen: int = 0


Step: TypeAlias = Done | Checkpoint


class ActionFailed(Exception):
    def __init__(self, reason: str, *, retry: bool = False, physical_id: str | None = None) -> None:
        super().__init__(reason)
        self.retry = retry
        self.physical_id = physical_id


class NeedsReplacement(Exception):
    """Raised by `update`, before it has changed anything."""


class Gone(Exception):
    """The object does not exist. That completes a delete, is drift in a read, and fails the rest."""


class Host(Protocol):
    """What the executor offers to a type, within the project of the resource."""

    def signal_url(self, call: "Call") -> str:
        """A signed URL; a POST to it adds a signal to the channel `call.token`, or scales."""

    def metadata_url(self, call: "Call", server: str) -> str:
        """A signed URL that gives the resource's metadata, and the deployments of `server`."""

    async def signals(self, call: "Call", channel: str) -> list[Json]:
        """The bodies of the channel's signals, oldest first."""

    async def put_record(self, call: "Call", kind: str, id: str, body: JsonMap, key: str = "") -> None:
        """Stores a software config or deployment, which the API serves; `key` is a deployment's server."""

    async def get_record(self, call: "Call", kind: str, id: str) -> JsonMap | None: ...

    async def delete_record(self, call: "Call", kind: str, id: str) -> None: ...

    async def credentials(self, call: "Call") -> JsonMap | None:
        """What the API stored so that this stack's work can go on without the user's token."""


@dataclass(slots=True)
class Call:
    """One action on one generation of a resource."""

    verb: str
    token: str
    """The create token: the same in every attempt and every action of this generation."""
    action_id: str
    """The same in every attempt of this action, and new for each action."""
    project: str
    root_id: str
    resource_id: int
    stack_id: str
    stack_name: str
    name: str
    properties: JsonMap
    """Checked and coerced, with defaults; a property with no value is absent."""
    host: Host
    now: float
    """Seconds since the epoch, as this half of the action starts."""
    previous: JsonMap | None = None
    physical_id: str | None = None
    attributes: JsonMap = field(default_factory=dict)
    data: JsonMap = field(default_factory=dict)
    metadata: Json = None
    attempt: int = 1
    asked: Sequence[str] = ()
    """The `on_request` attributes to give."""


class ResourceType:
    """One instance serves all resources of the type in an executor."""

    schema: ClassVar[TypeSchema]

    async def create(self, call: Call) -> Step:
        raise NotImplementedError

    async def update(self, call: Call) -> Step:
        """Takes the object from `call.previous` to `call.properties`. Only metadata may have changed."""
        return Done()

    async def delete(self, call: Call) -> Step:
        return Done()

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        """Goes on with the action `call.verb`."""
        raise NotImplementedError

    async def find(self, call: Call) -> Sequence[str]:
        """The ids of all objects that were made with `call.token`."""
        return ()

    async def recover(self, call: Call) -> Step:
        """Goes on with a create whose object, `call.physical_id`, was found but has no checkpoint.

        This default suits a type whose `create` can safely be repeated with the same token.
        """
        return await self.create(call)

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        """Stops the action, as far as the provider allows."""

    async def read(self, call: Call) -> Step:
        """Gives fresh attributes and the `observed` properties, or raises `Gone`."""
        return Done()

    async def adopt(self, call: Call) -> Step:
        """Takes over the object `call.physical_id`, with `call.data` from an export."""
        return await self.read(call)

    async def suspend(self, call: Call) -> Step:
        return Done()

    async def resume(self, call: Call) -> Step:
        return Done()

    async def snapshot(self, call: Call) -> Step:
        return Done()

    async def delete_snapshot(self, call: Call) -> Step:
        """Deletes the snapshot whose `observed` properties are in `call.previous`."""
        return Done()

    async def prepare_replace(self, call: Call) -> Step:
        """Gives up what the replacement needs; called if the schema has `prepares_replacement`."""
        return Done()

    async def undo_prepare(self, call: Call) -> Step:
        return Done()
