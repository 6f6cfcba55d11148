"""Reading from the bus in tests, through Stoker's consumer or an independent one."""

import asyncio
import json
import subprocess
import uuid

from prometheus_client import REGISTRY

from stoker_converge.model.events import Event
from tests.support.programs import program
from tests.support.waiting import PATIENCE_SECONDS


async def receive(consumer, count):
    """At least `count` messages."""
    messages = []
    async with asyncio.timeout(PATIENCE_SECONDS):
        while len(messages) < count:
            messages += await consumer.poll()
    return messages


def kcat(address, topic):
    """All records of a topic so far, as kcat gives them: `key`, `payload`, `headers`, `partition`."""
    argv = [program("kcat"), "-b", address, "-C", "-t", topic, "-e", "-q", "-J", "-X", "fetch.wait.max.ms=20"]
    done = subprocess.run(argv, capture_output=True, timeout=PATIENCE_SECONDS)
    return [json.loads(line) for line in done.stdout.decode(errors="replace").splitlines()]


def event(sequence, **fields):
    stack = str(uuid.UUID(int=1))
    given = {"kind": "resource", "name": "disk", "path": "db.disk", "reason": "state changed", **fields}
    return Event(
        sequence, 1.7e9, stack_id=stack, stack_name="shop", action="CREATE", status="COMPLETE", **given
    )


def counted(name, **labels):
    """A metric of this process."""
    return REGISTRY.get_sample_value(name, labels) or 0
