"""Reads from the bus in tests, through Stoker's consumer or through kcat."""

import asyncio
import json
import subprocess
import uuid

from prometheus_client import REGISTRY

from stoker_converge.model.events import Event
from tests.support.programs import program
from tests.support.waiting import WAIT_TIMEOUT_SECONDS


async def receive(consumer, count):
    """Poll the consumer until at least `count` messages have arrived, and return them."""
    messages = []
    async with asyncio.timeout(WAIT_TIMEOUT_SECONDS):
        while len(messages) < count:
            messages += await consumer.poll()
    return messages


def kcat(address, topic):
    """Return a topic's records so far, with kcat's fields `key`, `payload`, `headers` and `partition`."""
    argv = [program("kcat"), "-b", address, "-C", "-t", topic, "-e", "-q", "-J", "-X", "fetch.wait.max.ms=20"]
    done = subprocess.run(argv, capture_output=True, timeout=WAIT_TIMEOUT_SECONDS)
    return [json.loads(line) for line in done.stdout.decode(errors="replace").splitlines()]


def event(sequence, **fields):
    """Return a sample event of a completed create. `fields` override its other fields."""
    stack = str(uuid.UUID(int=1))
    given = {"kind": "resource", "name": "disk", "path": "db.disk", "reason": "state changed", **fields}
    return Event(
        sequence, 1.7e9, stack_id=stack, stack_name="shop", action="CREATE", status="COMPLETE", **given
    )


def metric_value(name, **labels):
    """Return the value of one of this process's metrics, or 0 if the series does not exist."""
    return REGISTRY.get_sample_value(name, labels) or 0
