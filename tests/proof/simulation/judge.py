"""The invariants. The judge sees requests, the provider's objects and the events, and never a row."""

import re
from collections import Counter

from tests.proof.simulation.model import GROUPS, objects_of, walk
from tests.proof.simulation.script import LONG_TIMEOUT
from tests.proof.simulation.store import ROOT

_EXCUSES = re.compile(
    "provider|Superseded by|Cancelled by a user|running alone|not complete|marked it|pauses between"
)


class Violation(Exception):
    """Its arguments are a guarantee's name, and what happened."""

    def __str__(self):
        return ": ".join(self.args)


class Judge:
    def __init__(self, world):
        self.world = world
        self.announced = set()
        """The objects that an event has named. Any other may be a twin, which only a sweep will find."""
        self.resources = {}
        """The last event of each row."""
        self.stacks = {}
        self.target = None
        """The tree that the events say is in place now, if they say so."""
        self.sizes = {}
        self._sequence = 0
        self._good = None
        self._requests = {}
        self._last_operation = 0
        self._lost = None
        self._given_up = set()
        self._found_nothing = set()
        self._may_go_first = set()
        self._edges = {}
        self._hurried = False

    # Requests

    def accepted(self, number, request, starts_operation):
        self._requests[number] = request
        self._last_operation = number if starts_operation else self._last_operation
        self._hurried |= request.timeout != LONG_TIMEOUT
        for node in walk(request.tree):
            if node.cleanup == "delete_first":
                self._may_go_first.add(node.name)
            self._edges.setdefault(node.name, set()).update(node.needs)

    def _family(self, label):
        """The names of the node and of all that has ever held it."""
        nodes = {node for request in self._requests.values() for node in walk(request.tree)}
        return {node.name for node in nodes if any(inner.name == label for inner in walk([node]))}

    def _reach(self, names):
        seen, unseen = set(), [other for name in names for other in self._edges[name]]
        while unseen:
            if (name := unseen.pop()) not in seen:
                seen.add(name)
                unseen += self._edges[name]
        return seen

    def _goes_first(self, thing):
        return bool(self._may_go_first and self._may_go_first & self._family(thing.label))

    def _in_a_cycle(self, thing, user):
        """Successive templates turned a dependency around, so that each waits for the other."""
        one, other = self._family(thing.label), self._family(user.label)
        one, other = one - other, other - one
        return bool(self._reach(one) & other and self._reach(other) & one)

    # The provider

    def _is_stray(self, thing):
        twins = self.world.provider.by_token[thing.token]
        return thing.id not in self.announced and (thing.late or len(twins) > 1)

    def looked(self, call, found):
        if not found:
            self._found_nothing.add((call.token, call.attempt))
        elif call.verb == "create":
            self.world.count("state: a retry finds its object")

    def creating(self, thing, call, earlier):
        if earlier:
            self.world.note("state: a twin is made", thing.id)
            if call.attempt > 1 and (call.token, call.attempt) not in self._found_nothing:
                raise Violation("resume, not redo", f"{thing} is made without a look for {earlier[0]}")
        if not thing.late:
            self._check_given(thing, thing.uses)

    def updating(self, thing, kind, call, uses, late):
        self._check_stored(thing, kind, call.previous)
        if thing.result and thing.id not in self._given_up:
            raise Violation("one action at a time", f"{thing} is updated while it is {thing.state}")
        self._given_up.discard(thing.id)
        if late and self.resources[call.resource_id].status != "IN_PROGRESS":
            self._given_up.add(thing.id)
        elif not late:
            self._check_given(thing, uses)

    def deleting(self, thing, kind, call):
        self._check_stored(thing, kind, call.properties)
        for user in self.world.provider.live():
            if thing.id not in user.uses or self._is_stray(user):
                continue
            if self._goes_first(thing):
                self.world.count("state: delete_first takes what is in use")
            elif self._in_a_cycle(thing, user):
                self.world.count("state: a delete breaks a cycle of old and new edges")
            else:
                raise Violation("one graph", f"{thing} is deleted while {user} uses it")

    def _check_stored(self, thing, kind, stored):
        if (kind, stored["label"], stored["image"]) != (thing.kind, thing.label, thing.image):
            raise Violation("stored definitions", f"{thing} is handled as a {kind} with {stored}")

    def _check_given(self, user, ids):
        provider = self.world.provider
        for id in ids:
            thing = provider.things.get(id)
            if thing is None or not provider.settled(thing).was_ready:
                raise Violation("honest groups", f"{user} is given {id}, which was never complete")
            if thing.state in ("deleting", "deleted") and not self._goes_first(thing):
                raise Violation("one graph", f"{user} is given {id}, which is {thing.state}")

    # Events

    def event(self, event):
        self._sequence += 1
        if event.sequence != self._sequence:
            raise Violation("durable answers", f"event {event.sequence} follows event {self._sequence - 1}")
        if self._lost is not None:
            lost, self._lost = self._lost, None
            if (event.resource_id, event.status, event.attempt) != (
                lost.resource_id,
                "IN_PROGRESS",
                lost.attempt + 1,
            ):
                raise Violation("resume, not redo", f"the lost attempt of {lost.path} has no successor")
        if event.kind == "stack":
            self.stacks[event.stack_id] = event
            if event.stack_id == ROOT:
                self._root_event(event)
            elif event.operation and self._requests[event.operation].kind == "nested":
                self.target = None
        elif event.action != "SIGNAL":
            self._resource_event(event)

    def _root_event(self, event):
        request, state = self._requests[event.operation], f"{event.action}_{event.status}"
        if state in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            self.target = self._good = request.tree
            self.sizes = {}
        elif state == "ROLLBACK_COMPLETE":
            self.target, self.sizes = () if request.kind == "create" else self._good, {}
        elif state == "DELETE_COMPLETE":
            self.target, self.sizes = (), {}
        elif event.status == "FAILED" or event.action not in ("CHECK", "SUSPEND", "RESUME"):
            self.target = None
        if event.status != "IN_PROGRESS":
            self.world.count(f"ending: {state}")
        if event.status == "FAILED":
            self._check_cause(event)

    def _check_cause(self, event):
        """No crash, and no lost message, may fail an operation."""
        slow = self._hurried or "provider: an action hangs" in self.world.counts
        timed_out = "timed out" in event.reason.lower()
        if timed_out and slow:
            self.world.count("state: an operation times out")
        elif "Superseded by" in event.reason:
            self.world.count("state: an operation is superseded")
        elif not (_EXCUSES.search(event.reason) or event.action == "CHECK") or timed_out:
            raise Violation("never stuck", f"{event.action} failed through nobody's fault: {event.reason}")

    def _resource_event(self, event):
        self.resources[event.resource_id] = event
        if event.physical_id:
            self.announced.add(event.physical_id)
        if event.kind == "executor_lost":
            self.world.count(f"state: an executor is lost in a {event.action}")
            self._lost = event
            if "executor-" not in event.reason:
                raise Violation("resume, not redo", f"no executor is named in: {event.reason}")
        elif event.kind == "scaling":
            self._scaling_event(event)
        elif event.status == "FAILED":
            self._given_up.add(event.physical_id)
            self.target = None
        elif event.reason in ("Created", "Updated in place", "Deleted") and event.type.startswith("Sim::"):
            self._check_complete(event)
        elif event.reason.startswith("Restored"):
            self.world.count("state: a replaced resource is taken back")

    def _scaling_event(self, event):
        if event.status == "COMPLETE":
            self.world.count("ending: a scaling completes")
            self.sizes[event.name] = int(event.reason.split()[-1])
            groups = [node for node in walk(self.target or ()) if node.kind in GROUPS]
            if any(inner.name == event.name for group in groups for inner in walk(group.children)):
                self.target = None  # Its copies in the other members keep their size.
        elif event.status == "FAILED":
            self.world.count("ending: a scaling fails")
            self.target = None
            self._check_cause(event)

    def _check_complete(self, event):
        provider = self.world.provider
        thing = provider.things.get(event.physical_id)
        state = thing and provider.settled(thing).state
        allowed = {"CREATE": ("ready",), "UPDATE": ("ready",), "DELETE": ("deleted", None)}.get(event.action)
        if allowed and state not in allowed:
            raise Violation(
                "resume, not redo", f"{event.path} is {event.action}_COMPLETE, but {thing} is {state}"
            )

    # At rest

    def at_rest(self):
        root = self.stacks.get(ROOT)
        if root is None or root.operation < self._last_operation:
            raise Violation(
                "durable answers", f"request {self._last_operation} was accepted, and never ended"
            )
        for event in (*self.stacks.values(), *self.resources.values()):
            if event.status == "IN_PROGRESS":
                raise Violation("never stuck", f"{event.path or 'the root'} stays {event.action}_IN_PROGRESS")
        live = self.world.provider.live()
        for thing in live:
            if thing.id not in self.announced:
                raise Violation("resume, not redo", f"{thing} has leaked: no event names it")
        if self.target is not None:
            self._compare(live)

    def _compare(self, live):
        things, found = self.world.provider.things, Counter()
        for thing in live:
            if thing.state != "ready" or any(things[id].state != "ready" for id in thing.uses):
                raise Violation("the last request wins", f"{thing} is {thing.state}, and uses {thing.uses}")
            used = tuple(sorted(things[id].label for id in thing.uses))
            found[thing.label, thing.kind, thing.image, thing.value, used] += 1
        wanted = objects_of(self.target, self.sizes)
        if found != wanted:
            difference = f"too many {list(found - wanted)}, too few {list(wanted - found)}"
            raise Violation(
                "the last request wins", f"the objects differ from a fresh create's: {difference}"
            )

    def require(self, state):
        root = self.stacks[ROOT]
        if f"{root.action}_{root.status}" != state or self.target is None:
            raise Violation("always updatable", f"with no fault left, it is not {state}: {root.reason}")
