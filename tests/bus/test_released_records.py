"""Tests that messages and events are byte for byte what release a14ca22 writes, and so what it reads.

That release's encoders wrote each `record` in `records_a14ca22.json`. Do not regenerate the file.
"""

import hashlib
import json
from pathlib import Path

import pytest

from stoker_bus import messages, wire
from stoker_bus.cloudevents import encode_event
from stoker_converge.model.events import Event

RELEASED = json.loads(Path(__file__).with_name("records_a14ca22.json").read_text())


@pytest.mark.parametrize("sample", RELEASED["messages"], ids=lambda sample: sample["class"])
def test_a_message_is_written_and_read_as_the_release_does(sample):
    message, record = getattr(messages, sample["class"])(*sample["arguments"]), sample["record"].encode()

    assert list(wire.encode(message)) == [record]
    assert wire.decode(record) == message


@pytest.mark.parametrize("sample", RELEASED["events"], ids=["stack", "resource", "lone surrogate"])
def test_an_event_is_written_as_the_release_does(sample):
    event = Event(**sample["fields"])

    assert encode_event(sample["root_id"], sample["project"], event) == sample["record"].encode()


def test_an_oversized_event_is_truncated_as_the_release_does():
    sample = RELEASED["events"][0]
    event = Event(**sample["fields"] | {"reason": "x" * 300_000})

    record = encode_event(sample["root_id"], sample["project"], event)

    assert hashlib.sha256(record).hexdigest() == RELEASED["oversized_event_sha256"]
