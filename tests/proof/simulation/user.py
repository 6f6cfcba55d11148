"""Plays a script as a user would, through what the API accepts. Then the faults stop, and all must settle."""

import traceback
from dataclasses import replace
from typing import NamedTuple

from stoker_converge.model import commands
from stoker_converge.model.rows import TEMPLATE_TYPE
from stoker_converge.plan.preview import preview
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
_PLAIN_REQUESTS = {
    "rollback": commands.RollBack,
    "cancel": commands.CancelOperation,
    "check": commands.CheckStack,
    "suspend": commands.SuspendStack,
    "resume": commands.ResumeStack,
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
        """Store the request's command, and return whether the API would have accepted it."""
        if request.kind == "nested":
            stack_id, accepted = self._nested_update(request)
        else:
            stack_id, accepted = ROOT, self._root_request(request)
        if accepted is None:
            return False
        command = commands.Command(
            number=len(self.store.commands) + 1,
            stack_id=stack_id,
            request=accepted,
            timeout_seconds=request.timeout,
            rollback_on_failure=request.rollback,
        )
        world, busy = self.world, self.store.state.endswith("IN_PROGRESS")
        world.count(f"request: {request.kind}{' during an operation' * busy}")
        world.tell("request {}: {}", command.number, replace(request, tree=()))
        self.judge.accepted(command.number, request, bool(command.action) and stack_id == ROOT)
        self.store.add_command(command)
        world.send(world.poke_planner)
        world.patrol_within(1)
        return True

    def _root_request(self, request):
        """Return what the command asks for, or None if the API would refuse it."""
        kind, state = request.kind, self.store.state
        busy = state.endswith("IN_PROGRESS")
        if kind == "delete":
            self.deleting = True
            return commands.DeleteStack() if state != "DELETE_COMPLETE" else None
        if self.deleting:
            return None
        if kind in ("create", "update"):
            revision = self._store_revision(request, ROOT, bundle_of(request.tree))
            self.tree = request.tree if revision else self.tree
            request_type = commands.CreateStack if kind == "create" else commands.UpdateStack
            return revision and request_type(revision=revision)
        if kind in ("up", "down"):
            policy = self._pick(request, lambda event: event.name.endswith(f"-{kind}") and event.physical_id)
            return policy and commands.ApplyScalingPolicy(resource_id=policy)
        if kind == "mark":
            resource = None if busy else self._pick(request, lambda event: True)
            return resource and commands.MarkHealth(resource_id=resource, unhealthy=True)
        allowed = state in _CANCELLED_FROM[kind] if kind in _CANCELLED_FROM else not busy
        return _PLAIN_REQUESTS[kind]() if allowed else None

    def _pick(self, request, suits):
        """Return the id of a resource whose last event suits the request, or None."""
        events = [
            event for event in self.judge.resources.values() if event.action != "DELETE" and suits(event)
        ]
        return events[request.pick % len(events)].resource_id if events else None

    def _nested_update(self, request):
        """Return a nested stack's id and its update, as for a PATCH with a new template; or two Nones."""
        tree = self.store.load()
        nodes = {node.name: node for node in request.tree if node.kind == "stack"}
        rows = tree.rows.values()
        owned = {row.nested_id for row in rows if row.resolved_type == TEMPLATE_TYPE and not row.retired}
        stacks = (stack for stack in tree.stacks.values() if stack.path in nodes and stack.id in owned)
        stack = next((stack for stack in stacks if stack.action != "DELETE"), None)
        # Behind other work, the ids among its parameters would be stale by the time that it ran.
        busy = tree.root_state.wake_at or tree.root_state.last_command < len(self.store.commands)
        if self.deleting or stack is None or busy or self.judge.target is None:
            return None, None
        node, whole = nodes[stack.path], bundle_of(request.tree)
        environment = whole.environment | {"parameters": tree.owners[stack.id].properties}
        bundle = replace(whole, template=nested_text(node.children, node.exports), environment=environment)
        revision = self._store_revision(request, stack.id, bundle)
        return stack.id, revision and commands.UpdateStack(revision=revision)

    def _store_revision(self, request, stack_id, bundle):
        """Return the new revision's number, or None if its clean-up policies cannot be ordered."""
        templates, number = TemplateSet(bundle, CATALOG), len(self.store.templates) + 1
        policies = {node.cleanup for node in walk(request.tree)} - {None}
        self.reorders |= "delete_first" in policies
        if self.reorders and request.kind != "create":
            tree = self.store.load()
            tree.templates[number] = templates
            if preview(tree, stack_id=stack_id, revision=number, now=self.clock.now).cycle:
                self.world.note("request: refused, for policies that cannot be ordered")
                return None
        for policy in policies:
            self.world.count(f"tree: with cleanup {policy}")
        self.store.templates[number] = templates
        return number
