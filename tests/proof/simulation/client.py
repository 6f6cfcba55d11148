"""Runs a scenario: sends its requests under the API's rules, stops the faults, and checks the final state."""

import traceback
from dataclasses import replace
from typing import NamedTuple

from stoker_converge.model import commands
from stoker_converge.model.rows import TEMPLATE_TYPE
from stoker_converge.plan.preview import preview
from stoker_hot.stack.template_set import TemplateSet
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.cluster import SimulatedCluster
from tests.proof.simulation.provider import CATALOG
from tests.proof.simulation.scenario import LONG_TIMEOUT, Request
from tests.proof.simulation.store import ROOT_ID
from tests.proof.simulation.tree_model import bundle_of, nested_template, walk

_ALLOWED_STATUSES = {
    "rollback": ("UPDATE_IN_PROGRESS", "UPDATE_FAILED", "ROLLBACK_FAILED"),
    "cancel": ("UPDATE_IN_PROGRESS", "UPDATE_FAILED", "CREATE_IN_PROGRESS"),
}
_REQUESTS_WITHOUT_ARGUMENTS = {
    "rollback": commands.RollBack,
    "cancel": commands.CancelOperation,
    "check": commands.CheckStack,
    "suspend": commands.SuspendStack,
    "resume": commands.ResumeStack,
}
_SIZE_BUCKETS = ((3, "1-3"), (10, "4-10"), (30, "11-30"), (100, "31-100"))
_LONGEST_WAIT_SECONDS = 3 * LONG_TIMEOUT


class RunResult(NamedTuple):
    """The first violation of a run, if any, and how often the run reached each case."""

    violation: Violation | None
    coverage: dict


def run_scenario(scenario, trace=None):
    """Run a scenario in a new cluster. If `trace` is a list, it gets a line for each thing that happens."""
    cluster = SimulatedCluster(scenario, trace)
    try:
        SimulatedClient(cluster).run(scenario)
    except Exception as error:
        if not isinstance(error, Violation):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cluster.log("{}", traceback.format_exc())
            error = Violation(Guarantee.NO_INTERNAL_ERROR, f"{error!r} in {frame.name}")
        cluster.abort()
        return RunResult(error, cluster.coverage)
    return RunResult(None, cluster.coverage)


class SimulatedClient:
    """Stands for a user and the API together: it stores a command for each request that the API accepts."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._store, self._checker, self._clock = cluster.store, cluster.checker, cluster.clock
        self._last_accepted_tree = ()
        self._sent_delete = self._has_used_delete_first = False
        self._peak_objects = 0

    def run(self, scenario):
        """Send the requests. Then, with no faults, the last template and a delete must both succeed."""
        cluster = self._cluster
        for request in scenario.requests:
            self._wait(request.delay)
            self._send(request)
        self._wait(None if cluster.chance(0.8) else 3 * cluster.random())
        cluster.stop_faults()
        self._finish_and_check()
        unfinished = self._checker.expected_tree != self._last_accepted_tree and not self._sent_delete
        if unfinished and self._send(Request("update", self._last_accepted_tree)):
            cluster.count("state: the same template finishes the work")
            self._finish_and_check("UPDATE_COMPLETE")
        if self._store.root_status != "DELETE_COMPLETE":
            self._send(Request("delete"))
            self._finish_and_check("DELETE_COMPLETE")
        self._count_tree_shape()

    def _count_tree_shape(self):
        size = next((name for limit, name in _SIZE_BUCKETS if self._peak_objects <= limit), "over 100")
        self._cluster.count(f"tree: {size} objects at once")
        depth = max(
            event.path.count(".") + bool(event.path) for event in self._checker.last_stack_events.values()
        )
        self._cluster.count(f"tree: nested {depth} deep")

    def _wait(self, seconds):
        """Run the cluster for some seconds or, with None, until the tree is idle."""
        if seconds is not None and self._store.commands:
            until = self._clock.now + seconds
            self._clock.run(until)
            self._clock.now = until
        elif self._store.wake_at is not None or self._store.has_unread_commands:
            self._cluster.interrupt_when_idle = True
            self._clock.run(self._clock.now + _LONGEST_WAIT_SECONDS)
            self._cluster.interrupt_when_idle = False
        self._record_peak_objects()

    def _finish_and_check(self, root_status=None):
        """Run the cluster until nothing is left to do, not even an orphan sweep, and check the result."""
        if not self._clock.run(self._clock.now + _LONGEST_WAIT_SECONDS):
            raise Violation(Guarantee.NEVER_STUCK, "the services still have work, hours after the last fault")
        self._checker.check_idle_tree()
        if root_status:
            self._checker.check_root_status(root_status)
        self._record_peak_objects()

    def _record_peak_objects(self):
        self._peak_objects = max(self._peak_objects, len(self._cluster.provider.live_objects()))

    def _send(self, request):
        """Store the request's command if the API would accept the request, and return whether it would."""
        if request.kind == "nested":
            stack_id, accepted = self._accept_nested_update(request)
        else:
            stack_id, accepted = ROOT_ID, self._accept_root_request(request)
        if accepted is None:
            return False
        command = commands.Command(
            number=len(self._store.commands) + 1,
            stack_id=stack_id,
            request=accepted,
            timeout_seconds=request.timeout,
            rollback_on_failure=request.rollback,
        )
        cluster, busy = self._cluster, self._store.root_status.endswith("IN_PROGRESS")
        cluster.count(f"request: {request.kind}{' during an operation' * busy}")
        cluster.log("request {}: {}", command.number, replace(request, tree=()))
        starts_operation = bool(command.action) and stack_id == ROOT_ID
        self._checker.on_request_accepted(command.number, request, starts_operation)
        self._store.add_command(command)
        cluster.send_message(cluster.wake_planner)
        cluster.resync_within(1)
        return True

    def _accept_root_request(self, request):
        """Return what the command asks for, or None if the API would refuse the request."""
        kind, status = request.kind, self._store.root_status
        busy = status.endswith("IN_PROGRESS")
        if kind == "delete":
            self._sent_delete = True
            return commands.DeleteStack() if status != "DELETE_COMPLETE" else None
        if self._sent_delete:
            return None
        if kind in ("create", "update"):
            revision = self._store_revision(request, ROOT_ID, bundle_of(request.tree))
            if revision:
                self._last_accepted_tree = request.tree
            request_type = commands.CreateStack if kind == "create" else commands.UpdateStack
            return revision and request_type(revision=revision)
        if kind in ("up", "down"):
            policy = self._pick_resource(
                request, lambda event: event.name.endswith(f"-{kind}") and event.physical_id
            )
            return policy and commands.ApplyScalingPolicy(resource_id=policy)
        if kind == "mark":
            resource = None if busy else self._pick_resource(request, lambda event: True)
            return resource and commands.MarkHealth(resource_id=resource, unhealthy=True)
        allowed = status in _ALLOWED_STATUSES[kind] if kind in _ALLOWED_STATUSES else not busy
        return _REQUESTS_WITHOUT_ARGUMENTS[kind]() if allowed else None

    def _pick_resource(self, request, matches):
        """Return the id of a resource that is not deleted and whose last event matches, or None."""
        last_events = self._checker.last_resource_events.values()
        events = [event for event in last_events if event.action != "DELETE" and matches(event)]
        return events[request.target_index % len(events)].resource_id if events else None

    def _accept_nested_update(self, request):
        """Return a nested stack's id and its update, as for a PATCH with a new template; or two Nones."""
        tree = self._store.load_tree()
        nodes = {node.name: node for node in request.tree if node.kind == "stack"}
        rows = tree.rows.values()
        current_ids = {
            row.nested_id for row in rows if row.resolved_type == TEMPLATE_TYPE and not row.retired
        }
        stacks = (stack for stack in tree.stacks.values() if stack.path in nodes and stack.id in current_ids)
        stack = next((stack for stack in stacks if stack.action != "DELETE"), None)
        # If the update waited for other work, the ids in its parameters could be stale when it ran.
        busy = tree.root_state.wake_at or tree.root_state.last_command < len(self._store.commands)
        if self._sent_delete or stack is None or busy or self._checker.expected_tree is None:
            return None, None
        node, root_bundle = nodes[stack.path], bundle_of(request.tree)
        bundle = replace(
            root_bundle,
            template=nested_template(node.children, node.exports),
            environment=root_bundle.environment | {"parameters": tree.owners[stack.id].properties},
        )
        revision = self._store_revision(request, stack.id, bundle)
        return stack.id, revision and commands.UpdateStack(revision=revision)

    def _store_revision(self, request, stack_id, bundle):
        """Store a revision and return its number, or None if its clean-up policies cannot be ordered."""
        template_set, number = TemplateSet(bundle, CATALOG), len(self._store.templates) + 1
        policies = {node.cleanup for node in walk(request.tree)} - {None}
        self._has_used_delete_first |= "delete_first" in policies
        if self._has_used_delete_first and request.kind != "create":
            tree = self._store.load_tree()
            tree.templates[number] = template_set
            if preview(tree, stack_id=stack_id, revision=number, now=self._clock.now).cycle:
                self._cluster.count_and_log("request: refused, for policies that cannot be ordered")
                return None
        for policy in policies:
            self._cluster.count(f"tree: with cleanup {policy}")
        self._store.templates[number] = template_set
        return number
