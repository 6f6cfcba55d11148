"""Drives a type's actions as an executor would, with a host that keeps its records in memory."""

import asyncio
import copy
import time
import uuid
from collections import defaultdict
from dataclasses import replace

from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_resources.contract import Call, Checkpoint
from stoker_resources.registry import load_catalog, load_types


class Crash(BaseException):
    """The executor died at this write."""


class MemoryHost:
    def __init__(self):
        self.records = {}
        self.channels = defaultdict(list)
        self.writes_left = None

    def signal_url(self, call):
        return f"http://127.0.0.1:1/signal/{call.token}"

    def metadata_url(self, call, server):
        return f"http://127.0.0.1:1/metadata/{server}"

    async def signals(self, call, channel):
        return list(self.channels[channel])

    async def put_record(self, call, kind, id, body, key=""):
        self._write()
        self.records[kind, id] = copy.deepcopy(body)

    async def get_record(self, call, kind, id):
        return copy.deepcopy(self.records.get((kind, id)))

    async def delete_record(self, call, kind, id):
        self._write()
        self.records.pop((kind, id), None)

    async def credentials(self, call):
        return None

    def _write(self):
        if self.writes_left == 0:
            self.writes_left = None
            raise Crash
        if self.writes_left:
            self.writes_left -= 1


def resolved(type, properties):
    """Properties as a template's would reach the type: checked, coerced and with defaults."""
    snippet = {"type": type, "properties": properties}
    template = {"heat_template_version": "wallaby", "resources": {"it": snippet}}
    scope = Scope.for_root(
        TemplateSet(Bundle(template), load_catalog()), StackIdentity("id", "shop", "project")
    )
    return scope.resolve(scope.resources["it"], None).properties


class Stack:
    def __init__(self, host=None):
        self.id = str(uuid.uuid4())
        self.host = host or MemoryHost()

    def define(self, type, /, **properties):
        return Generation(self, type, properties)

    async def add(self, type, /, **properties):
        generation = self.define(type, **properties)
        await generation.run("create")
        return generation


class Generation:
    def __init__(self, stack, type, properties):
        self.type, self.given = type, properties
        self.call = Call(
            verb="create",
            token=str(uuid.uuid4()),
            action_id="",
            project="project",
            root_id=stack.id,
            resource_id=1,
            stack_id=stack.id,
            stack_name="shop",
            name="it",
            properties=resolved(type, properties),
            host=stack.host,
            now=0,
        )
        self.step = None

    id = property(lambda self: self.call.physical_id)
    attributes = property(lambda self: self.call.attributes)

    def _plugin(self):
        """A new instance each time, as if another executor had taken over."""
        return load_types()[self.type]()

    def _take(self, step):
        self.step = step
        self.call.physical_id = step.physical_id or self.call.physical_id
        for field in ("attributes", "data"):
            if getattr(step, field, None) is not None:
                setattr(self.call, field, getattr(step, field))
        return step

    async def start(self, verb, **changes):
        self.given = {**self.given, **changes}
        wanted = resolved(self.type, self.given)
        previous = self.call.properties if verb == "update" else None
        self.call = replace(
            self.call, verb=verb, action_id=str(uuid.uuid4()), properties=wanted, previous=previous
        )
        return await self.start_again()

    async def start_again(self):
        """The same action's next attempt, when the last left no checkpoint."""
        self.call.now = time.time()
        return self._take(await getattr(self._plugin(), self.call.verb)(self.call))

    async def poll(self, later=0):
        self.call.now = time.time() + later
        return self._take(await self._plugin().poll(self.call, self.step))

    async def finish(self):
        while isinstance(self.step, Checkpoint):
            assert self.step.channel is None, "it waits for a signal"
            await asyncio.sleep(self.step.delay)
            await self.poll()
        return self.step

    async def run(self, verb, **changes):
        await self.start(verb, **changes)
        return await self.finish()

    async def signal(self, body=None):
        self.call.host.channels[self.step.channel].append(body)
        return await self.poll()

    async def find(self):
        return list(await self._plugin().find(replace(self.call, physical_id=None)))

    async def cancel(self):
        await self._plugin().cancel(self.call, self.step)
