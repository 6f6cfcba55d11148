"""Runs the actions of one resource as executors would, and can kill the executor after each change."""

import asyncio
import json
import time
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any

from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, Gone, Host, ResourceType, Step
from stoker_resources.registry import load_types
from stoker_resources.testing import SimulatedCrash, resolve_properties

_FIRST_POLL_SECONDS, _MAX_POLL_SECONDS = 0.1, 1.0
_MAX_RETRIES = 3


@dataclass
class Traffic:
    """The requests of one action."""

    kills: bool = False
    """Whether the executor dies after each accepted change, the first time that the change is sent."""
    requests: list[str] = field(default_factory=list)
    """Each request, as its method and URL."""
    changes: list[str] = field(default_factory=list)
    """Those requests that were accepted, and were not reads."""
    answers: str = ""
    """The bodies of the responses to those changes."""


_TRAFFIC: ContextVar[Traffic | None] = ContextVar("conformance_traffic", default=None)


def record_response(response: Any, **_: Any) -> None:
    """Add a response to the traffic of the running action. This is a response hook of `requests`."""
    traffic, request = _TRAFFIC.get(), response.request
    if traffic is None or request.path_url.partition("?")[0].endswith("/auth/tokens"):
        return
    line = f"{request.method} {request.url}"
    traffic.requests.append(line)
    if response.status_code == HTTPStatus.ACCEPTED or (request.method not in ("GET", "HEAD") and response.ok):
        is_first = line not in traffic.changes
        traffic.changes.append(line)
        traffic.answers += response.text
        if traffic.kills and is_first:
            raise SimulatedCrash


class Generation:
    """One generation of a resource. `call` holds what Stoker would have stored for it."""

    def __init__(self, type_name: str, properties: JsonMap, host: Host, timeout: float) -> None:
        self.type = load_types()[type_name]
        self.timeout = timeout
        stack_id, schema = str(uuid.uuid4()), self.type.schema
        self.call = Call(
            verb="create",
            token=str(uuid.uuid4()),
            action_id="",
            project="conformance",
            root_id=stack_id,
            resource_id=1,
            stack_id=stack_id,
            stack_name="conformance",
            name="it",
            properties=resolve_properties(type_name, properties),
            host=host,
            now=0,
            asked=[key for key, each in schema.attributes.items() if each.on_request and not each.sensitive],
        )
        self.traffic = Traffic()
        """Of the latest action."""

    def move(self) -> None:
        """Rename the resource and put it in a nested stack, which calls no method of the type."""
        self.call.name, self.call.stack_name = "moved", "conformance-nested"
        self.call.stack_id = str(uuid.uuid4())

    async def run(self, verb: str, *, kills: bool = False, keep: bool = True, **inputs: Any) -> Done:
        """Run a whole action. `inputs` replace fields of the call, and without `keep` nothing is stored."""
        call = replace(self.call, verb=verb, action_id=str(uuid.uuid4()), attempt=1, previous=None)
        call = replace(call, **inputs)
        self.traffic = Traffic(kills)
        reset = _TRAFFIC.set(self.traffic)
        try:
            async with asyncio.timeout(self.timeout):
                done = await self._attempt_until_done(call)
        finally:
            _TRAFFIC.reset(reset)
            if keep:
                self.call.physical_id = call.physical_id
        if keep:
            self.call.properties = call.properties
            self.call.attributes = call.attributes if done.attributes is None else _stored(done.attributes)
            self.call.data = call.data if done.data is None else _stored(done.data)
        return done

    async def find(self, **inputs: Any) -> list[str]:
        """Return what the type finds with no more than a create knows."""
        call = replace(self.call, verb="sweep", physical_id=None, attributes={}, data={}, **inputs)
        try:
            return list(await self.type().find(call))
        except Gone:
            return []

    async def _attempt_until_done(self, call: Call) -> Done:
        checkpoint: Checkpoint | None = None
        polls = retries = 0
        while True:
            try:
                step = await self._step(self.type(), call, checkpoint)
            except SimulatedCrash:
                call.attempt += 1
                continue
            except Gone:
                if call.verb != "delete":
                    raise
                return Done()
            except ActionFailed as error:
                call.physical_id = error.physical_id or call.physical_id
                if not error.retry or retries == _MAX_RETRIES:
                    raise
                call.attempt, retries = call.attempt + 1, retries + 1
                continue
            call.physical_id = step.physical_id or call.physical_id
            if isinstance(step, Done):
                return step
            checkpoint = replace(step, state=_stored(step.state), physical_id=call.physical_id)
            # A back-off is kept, because a type gives up after a number of them.
            is_back_off = step.state.get("refusals")
            short = min(_FIRST_POLL_SECONDS * 1.3**polls, _MAX_POLL_SECONDS, step.delay)
            await asyncio.sleep(step.delay if is_back_off else short)
            polls = min(polls + 1, 20)

    async def _step(self, plugin: ResourceType, stored: Call, checkpoint: Checkpoint | None) -> Step:
        """Make the call that a new executor would make, on copies of the stored values."""
        call = replace(
            stored, now=time.time(), data=_stored(stored.data), properties=_stored(stored.properties)
        )
        if checkpoint:
            return await plugin.poll(call, replace(checkpoint, state=_stored(checkpoint.state)))
        if call.verb == "create" and call.attempt > 1 and (found := await plugin.find(call)):
            call.physical_id = stored.physical_id = found[0]
            return await plugin.recover(call)
        step: Step = await getattr(plugin, call.verb)(call)
        return step


def _stored(values: JsonMap) -> JsonMap:
    """Return values as they would come back from the database."""
    return dict(json.loads(json.dumps(values)))
