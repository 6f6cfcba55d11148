"""Runs a resource type's actions as an executor would, without a database or a planner."""

import asyncio
import time
import uuid
from dataclasses import replace

from stoker_resources.contract import Call, Checkpoint, Gone
from stoker_resources.registry import load_types
from stoker_resources.testing import MemoryHost, resolve_properties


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
        self.stack, self.type, self.template_properties = stack, type, properties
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

    async def drift(self):
        """Make a background read, and return the observed properties that differ from the desired ones."""
        call = replace(self.call, verb="read", previous=None, background=True, now=time.time())
        observed = (await self._plugin().read(call)).observed or {}
        desired = call.properties
        return {key: real for key, real in observed.items() if key in desired and real != desired[key]}

    async def repair(self):
        """Do what an update with `converge` does, and return the generation that is current afterwards."""
        try:
            self.call.properties = self.call.properties | await self.drift()
        except Gone:
            if self._plugin().schema.prepares_replacement:
                await self.run("prepare_replace")
            replacement = await self.stack.add(self.type, **self.template_properties)
            await self.run("delete")
            return replacement
        await self.run("update")
        return self

    def move(self):
        """Rename the resource and put it in a nested stack, which calls no method of the type."""
        self.call = replace(self.call, name="moved", stack_name="shop-nested", stack_id=str(uuid.uuid4()))

    async def signal(self, body=None):
        """Send a signal to the parked action, and poll once."""
        self.call.host.channels[self.step.channel].append(body)
        return await self.poll()

    async def find(self):
        return list(await self._plugin().find(replace(self.call, physical_id=None)))

    async def cancel(self):
        await self._plugin().cancel(self.call, self.step)
