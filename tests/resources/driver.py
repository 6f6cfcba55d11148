"""Runs a resource type's actions as an executor would, without a database or a planner."""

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


class SimulatedCrash(BaseException):
    """Raised by `MemoryHost` in place of a write, as if the executor had died there."""


class MemoryHost:
    """A `Host` that keeps records and signals in memory.

    Set `writes_left` to crash after that many writes.
    """

    def __init__(self):
        self.records = {}
        self.channels = defaultdict(list)
        self.writes_left = None
        self.gone_objects, self.retained_tokens = set(), set()

    def signal_url(self, call):
        return f"http://127.0.0.1:1/signal/{call.token}"

    def metadata_url(self, call, server):
        return f"http://127.0.0.1:1/metadata/{server}"

    async def signals(self, call, channel):
        return list(self.channels[channel])

    async def put_record(self, call, kind, id, body, key=""):
        self._count_write()
        self.records[kind, id] = copy.deepcopy(body)

    async def get_record(self, call, kind, id):
        return copy.deepcopy(self.records.get((kind, id)))

    async def update_record(self, call, kind, id, change, key=""):
        body = change(copy.deepcopy(self.records.get((kind, id))))
        await self.put_record(call, kind, id, body, key)
        return body

    async def object_is_gone(self, call, physical_id):
        return physical_id in self.gone_objects

    async def forgotten_tokens(self, call, physical_id, tokens):
        return self.retained_tokens & set(tokens)

    async def delete_record(self, call, kind, id):
        self._count_write()
        self.records.pop((kind, id), None)

    async def credentials(self, call):
        return None

    def _count_write(self):
        if self.writes_left == 0:
            self.writes_left = None
            raise SimulatedCrash
        if self.writes_left:
            self.writes_left -= 1


def resolve_properties(type, properties):
    """Return properties as a type receives them: checked, coerced and with defaults."""
    snippet = {"type": type, "properties": properties}
    template = {"heat_template_version": "wallaby", "resources": {"it": snippet}}
    scope = Scope.for_root(
        TemplateSet(Bundle(template), load_catalog()), StackIdentity("id", "shop", "project")
    )
    return scope.resolve(scope.resources["it"], None).properties


class StackDriver:
    """A stack to which a test adds resources."""

    def __init__(self, host=None):
        self.id = str(uuid.uuid4())
        self.host = host or MemoryHost()

    def define(self, type, /, **properties):
        """Return a driver for a resource that has not been created."""
        return ResourceDriver(self, type, properties)

    async def add(self, type, /, **properties):
        """Create a resource, and return its driver."""
        generation = self.define(type, **properties)
        await generation.run("create")
        return generation


class ResourceDriver:
    """Runs the actions of one generation of a resource.

    `step` is the last result, and `call` the next input.
    """

    def __init__(self, stack, type, properties):
        self.type, self.template_properties = type, properties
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
            properties=resolve_properties(type, properties),
            host=stack.host,
            now=0,
        )
        self.step = None

    id = property(lambda self: self.call.physical_id)
    attributes = property(lambda self: self.call.attributes)

    def _plugin(self):
        """Return a new instance of the type, as if another executor had taken over."""
        return load_types()[self.type]()

    def _apply(self, step):
        """Store a result's physical id, attributes and data in the call, as the engine would."""
        self.step = step
        self.call.physical_id = step.physical_id or self.call.physical_id
        for field in ("attributes", "data"):
            if getattr(step, field, None) is not None:
                setattr(self.call, field, getattr(step, field))
        return step

    async def start(self, verb, **changes):
        """Start a new action, with some properties changed, and return its first result."""
        self.template_properties = {**self.template_properties, **changes}
        properties = resolve_properties(self.type, self.template_properties)
        previous = self.call.properties if verb == "update" else None
        self.call = replace(
            self.call, verb=verb, action_id=str(uuid.uuid4()), properties=properties, previous=previous
        )
        return await self.retry()

    async def retry(self):
        """Start the same action again, as the next attempt does when there is no checkpoint."""
        self.call.now = time.time()
        return self._apply(await getattr(self._plugin(), self.call.verb)(self.call))

    async def poll(self, seconds_later=0):
        """Poll once from the last checkpoint, with the clock moved forward by `seconds_later`."""
        self.call.now = time.time() + seconds_later
        return self._apply(await self._plugin().poll(self.call, self.step))

    async def finish(self):
        """Poll until the action is done, and return its result."""
        while isinstance(self.step, Checkpoint):
            assert self.step.channel is None, "it waits for a signal"
            await asyncio.sleep(self.step.delay)
            await self.poll()
        return self.step

    async def run(self, verb, **changes):
        """Run a whole action, and return its result."""
        await self.start(verb, **changes)
        return await self.finish()

    async def signal(self, body=None):
        """Send a signal to the parked action, and poll once."""
        self.call.host.channels[self.step.channel].append(body)
        return await self.poll()

    async def find(self):
        return list(await self._plugin().find(replace(self.call, physical_id=None)))

    async def cancel(self):
        await self._plugin().cancel(self.call, self.step)
