"""Encodes and decodes messages as Kafka records: a JSON object with `version`, `type` and `data`.

A reader ignores unknown fields, so adding an optional field does not need a new version.
"""

from collections.abc import Iterator

import msgspec

from stoker_bus.messages import AttemptsEnded, CommandAccepted, Message, TasksQueued, Wake

VERSION = 1
MAX_TASK_IDS = 5_000
"""The most task ids in one record, which keeps a record far below any broker's size limit."""

MESSAGE_TYPES: dict[str, type[Message]] = {
    "command_accepted": CommandAccepted,
    "attempts_ended": AttemptsEnded,
    "wake": Wake,
    "tasks_queued": TasksQueued,
}
_TYPE_NAMES = {message_type: name for name, message_type in MESSAGE_TYPES.items()}
_ENCODER = msgspec.json.Encoder(enc_hook=list)  # `task_ids` may be any sequence, such as a range.


class UnreadableMessage(Exception):
    """A record is not a valid message. The error never quotes the record, which may hold anything."""


def encode(message: Message) -> Iterator[bytes]:
    """Yield the message as one record, or as several if it has more than `MAX_TASK_IDS` tasks."""
    if isinstance(message, AttemptsEnded | TasksQueued) and len(message.task_ids) > MAX_TASK_IDS:
        for start in range(0, len(message.task_ids), MAX_TASK_IDS):
            task_ids = message.task_ids[start : start + MAX_TASK_IDS]
            yield from encode(msgspec.structs.replace(message, task_ids=task_ids))
    else:
        yield _ENCODER.encode({"version": VERSION, "type": _TYPE_NAMES[type(message)], "data": message})


def decode(record: bytes | None) -> Message:
    """Return the message in a record, or raise `UnreadableMessage`."""
    try:
        body = msgspec.json.decode(record or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise UnreadableMessage("it is not JSON") from None
    if not isinstance(body, dict):
        raise UnreadableMessage("it is not a JSON object")
    if body.get("version") != VERSION:
        raise UnreadableMessage(f"its version is not {VERSION}")
    type_name, data = body.get("type"), body.get("data")
    if not (isinstance(type_name, str) and type_name in MESSAGE_TYPES and isinstance(data, dict)):
        raise UnreadableMessage("its type is unknown, or it has no data")
    try:
        return msgspec.convert(data, MESSAGE_TYPES[type_name])
    except msgspec.ValidationError as error:  # The error names a field and a type, but no value.
        raise UnreadableMessage(f"its data is invalid: {error}") from None
