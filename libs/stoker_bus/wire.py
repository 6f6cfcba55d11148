"""Messages as bytes: a JSON object with `version`, `type` and `data`.

A reader ignores fields that it does not know, so adding an optional field keeps the version.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import orjson

from stoker_bus.messages import AttemptsEnded, CommandAccepted, Message, TasksQueued, Wake

VERSION = 1
MAX_TASK_IDS = 5_000
"""Keeps a message far below any broker's limit on size."""

TYPES: dict[str, type[Message]] = {
    "command_accepted": CommandAccepted,
    "attempts_ended": AttemptsEnded,
    "wake": Wake,
    "tasks_queued": TasksQueued,
}
_NAMES = {cls: name for name, cls in TYPES.items()}
_FIELDS = {cls: dataclasses.fields(cls) for cls in _NAMES}
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Unreadable(Exception):
    """Its message never quotes the record, whose sender and contents are unknown."""


def encode(message: Message) -> Iterator[bytes]:
    """One record, or several if the message names very many tasks."""
    if isinstance(message, AttemptsEnded | TasksQueued) and len(message.task_ids) > MAX_TASK_IDS:
        for start in range(0, len(message.task_ids), MAX_TASK_IDS):
            yield from encode(
                dataclasses.replace(message, task_ids=message.task_ids[start : start + MAX_TASK_IDS])
            )
    else:
        yield orjson.dumps({"version": VERSION, "type": _NAMES[type(message)], "data": message}, default=list)


def decode(record: bytes | None) -> Message:
    try:
        body = orjson.loads(record or b"")
    except orjson.JSONDecodeError:
        raise Unreadable("it is not JSON") from None
    if not isinstance(body, dict):
        raise Unreadable("it is not a JSON object")
    if body.get("version") != VERSION:
        raise Unreadable(f"its version is not {VERSION}")
    cls = TYPES.get(str(body.get("type")))
    data = body.get("data")
    if cls is None or not isinstance(data, dict):
        raise Unreadable("its type is unknown, or it has no data")
    values = {field.name: data.get(field.name, field.default) for field in _FIELDS[cls]}
    for field in _FIELDS[cls]:
        if not _fits(values[field.name], field.type):
            raise Unreadable(f"its {field.name} is missing or invalid")
    return cls(**values)


def _fits(value: Any, kind: object) -> bool:
    """Also refuses what PostgreSQL would, so that no message can fail the batch that it is in."""
    if kind is str:
        return isinstance(value, str) and not _UNSTORABLE.search(value)
    numbers = [value] if kind is int else value
    return isinstance(numbers, list) and all(type(n) is int and 0 <= n < 2**63 for n in numbers)
