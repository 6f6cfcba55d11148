"""Reading from the bus in tests, through Stoker's consumer or an independent one."""

import asyncio
import json
import shutil
import subprocess

import pytest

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
    if not shutil.which("kcat"):
        pytest.skip("kcat is not installed")
    argv = ["kcat", "-b", address, "-C", "-t", topic, "-e", "-q", "-J", "-X", "fetch.wait.max.ms=20"]
    done = subprocess.run(argv, capture_output=True, timeout=PATIENCE_SECONDS)
    return [json.loads(line) for line in done.stdout.decode(errors="replace").splitlines()]
