"""The stored format of the built-in types' checkpoints.

Executors of different releases resume each other's actions, so a stored name never changes. Unknown fields
are ignored. Types import this module inside their actions, so that the catalog loads without msgspec.
"""

from typing import Self

import msgspec
from msgspec import Struct, field

from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed, Checkpoint


class CheckpointRecord(Struct, omit_defaults=True):
    """A typed form of `Checkpoint.state`."""

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        """Decode a checkpoint's state, or fail the action if the state has another form."""
        try:
            return msgspec.convert(checkpoint.state, cls)
        except msgspec.ValidationError as error:
            reason = f"the action's checkpoint cannot be read: {error}"
            raise ActionFailed(reason, physical_id=checkpoint.physical_id) from None

    def to_state(self) -> JsonMap:
        """Encode the record for `Checkpoint.state`."""
        state: JsonMap = msgspec.to_builtins(self)
        return state


class DelayCheckpoint(CheckpointRecord):
    """The wait of an `OS::Heat::Delay`."""

    deadline: float = field(name="until")


class SimulatedCheckpoint(CheckpointRecord):
    """The wait of an `OS::Heat::TestResource`."""

    deadline: float | None = field(name="until")
    """None if the wait never ends."""


class WaitConditionCheckpoint(CheckpointRecord):
    """The timeout of a wait condition, and the signal channel of its handle."""

    deadline: float = field(name="until")
    channel: str = field(name="channel")


class ProcessCheckpoint(CheckpointRecord):
    """The start, reload or stop of a `Stoker::Local::Process`."""

    started_at: float = field(name="since")
    """When the action began."""
    reload_signalled_at: float | None = field(default=None, name="signalled")
    """When the reload signal was last sent; None unless the action is a reload."""
    ready_since: float | None = field(default=None, name="ready_since")
    """Since when every probe has succeeded; None while the program is not ready."""
