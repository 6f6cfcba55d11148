"""Plays a script as a user would, through what the API accepts. Then the faults stop, and all must settle."""

import traceback
from dataclasses import replace
from typing import NamedTuple

from stoker_converge.messages import STARTS, Command
from stoker_converge.preview import preview
from stoker_hot.stack.template_set import TemplateSet
from tests.proof.simulation.judge import Violation
from tests.proof.simulation.model import bundle_of, nested_text, walk
from tests.proof.simulation.provider import CATALOG
from tests.proof.simulation.script import LONG_TIMEOUT, Request
from tests.proof.simulation.store import ROOT
from tests.proof.simulation.world import World

_CANCELLED_FROM = {
    "rollback": ("UPDATE_IN_PROGRESS", "UPDATE_FAILED", "ROLLBACK_FAILED"),
    "cancel": ("UPDATE_IN_PROGRESS", "UPDATE_FAILED", "CREATE_IN_PROGRESS"),
}
_SIZES = ((3, "1-3"), (10, "4-10"), (30, "11-30"), (100, "31-100"))


class Result(NamedTuple):
    violation: Violation | None
    counts: dict


def play(script, story=None):
    """`story` is a list, which gets a line for each thing that happens."""
    world = World(script, story)
    try:
        User(world).play(script)
    except Exception as error:
        if not isinstance(error, Violation):
            place = traceback.extract_tb(error.__traceback__)[-1]
            world.tell("{}", traceback.format_exc())
            error = Violation("no internal error", f"{error!r} in {place.name}")
        world.close()
        return Result(error, world.counts)
    return Result(None, world.counts)


class User:
    def __init__(self, world):
        self.world, self.store, self.judge, self.clock = world, world.store, world.judge, world.clock
        self.tree = ()
        self.deleting = self.reorders = False
        self.most_objects = 0

    def play(self, script):
        for request in script.requests:
            self._wait(request.delay)
            self.send(request)
        self._wait(None if self.world.chance(0.8) else 3 * self.world.random())
        self.world.calm()
        self._settle()
        if self.judge.target != self.tree and not self.deleting and self.send(Request("update", self.tree)):
            self.world.count("state: the same template finishes the work")
            self._settle("UPDATE_COMPLETE")
        if self.store.state != "DELETE_COMPLETE":
            self.send(Request("delete"))
            self._settle("DELETE_COMPLETE")
        size = next((name for most, name in _SIZES if self.most_objects <= most), "over 100")
        self.world.count(f"tree: {size} objects at once")
        self.world.count(
            f"tree: nested {max(e.path.count('.') + bool(e.path) for e in self.judge.stacks.values())} deep"
        )

    def _wait(self, seconds):
        world = self.world
        if seconds is not None and self.store.commands:
            until = self.clock.now + seconds
            self.clock.run(until)
            self.clock.now = until
        elif self.store.wake_at is not None or self.store.taken < len(self.store.commands):
            world.awaited = True
            self.clock.run(self.clock.now + 3 * LONG_TIMEOUT)
            world.awaited = False
        self.most_objects = max(self.most_objects, len(world.provider.live()))

    def _settle(self, state=None):
        if not self.clock.run(self.clock.now + 3 * LONG_TIMEOUT):
            raise Violation("never stuck", "the services are still at work, hours after the last fault")
        self.judge.at_rest()
        if state:
            self.judge.require(state)
        self.most_objects = max(self.most_objects, len(self.world.provider.live()))

    def send(self, request):
        """Says whether the API would accept it."""
        command = Command(
            len(self.store.commands) + 1, request.kind, ROOT, None, None, request.timeout, request.rollback
        )
        if not self._fill(command, request):
            return False
        world, busy = self.world, self.store.state.endswith("IN_PROGRESS")
        world.count(f"request: {request.kind}{' during an operation' * busy}")
        world.tell("request {}: {}", command.number, replace(request, tree=()))
        self.judge.accepted(command.number, request, command.kind in STARTS and command.stack_id == ROOT)
        self.store.add_command(command)
        world.send(world.poke_planner)
        world.patrol_within(1)
        return True

    def _fill(self, command, request):
        kind, state = request.kind, self.store.state
        if kind == "delete":
            self.deleting = True
            return state != "DELETE_COMPLETE"
        if self.deleting:
            return False
        if kind in ("create", "update"):
            accepted = self._revise(command, request, bundle_of(request.tree))
            self.tree = request.tree if accepted else self.tree
            return accepted
        if kind == "nested":
            return self._fill_nested(command, request)
        if kind in _CANCELLED_FROM:
            return state in _CANCELLED_FROM[kind]
        if kind in ("up", "down"):
            command.kind = "scale"
            return self._pick(
                command, request, lambda event: event.name.endswith(f"-{kind}") and event.physical_id
            )
        if kind == "mark":
            command.options = {"unhealthy": True}
            return self._pick(command, request, lambda event: True) and not state.endswith("IN_PROGRESS")
        return not state.endswith("IN_PROGRESS")

    def _pick(self, command, request, suits):
        events = [
            event for event in self.judge.resources.values() if event.action != "DELETE" and suits(event)
        ]
        if events:
            command.resource_id = events[request.pick % len(events)].resource_id
        return bool(events)

    def _fill_nested(self, command, request):
        """As a PATCH of a nested stack: a new template, with the parameters that it has."""
        progress, stacks, rows, _ = self.store.load()
        nodes = {node.name: node for node in request.tree if node.kind == "stack"}
        owned = {row.nested_id for row in rows if row.resolved_type == "Stoker::Template" and not row.retired}
        stack = next((s for s in stacks if s.path in nodes and s.id in owned and s.action != "DELETE"), None)
        # The ids among its parameters would be stale by the time that its turn came.
        if (
            stack is None
            or progress.wake_at
            or progress.taken < len(self.store.commands)
            or self.judge.target is None
        ):
            return False
        node = nodes[stack.path]
        owner = next(row for row in rows if row.nested_id == stack.id)
        whole, given = bundle_of(request.tree), owner.properties
        text, environment = (
            nested_text(node.children, node.exports),
            whole.environment | {"parameters": given},
        )
        command.kind, command.stack_id = "update", stack.id
        return self._revise(command, request, replace(whole, template=text, environment=environment))

    def _revise(self, command, request, bundle):
        library, policies = (
            TemplateSet(bundle, CATALOG),
            {node.cleanup for node in walk(request.tree)} - {None},
        )
        self.reorders |= "delete_first" in policies
        if self.reorders and command.kind == "update":
            progress, stacks, rows, libraries = self.store.load()
            libraries[-1] = library
            if preview(
                progress, stacks, rows, libraries, CATALOG, -1, command.stack_id, self.clock.now
            ).cycle:
                self.world.note("request: refused, for policies that cannot be ordered")
                return False
        for policy in policies:
            self.world.count(f"tree: with cleanup {policy}")
        command.revision = len(self.store.libraries) + 1
        self.store.libraries[command.revision] = library
        return True
