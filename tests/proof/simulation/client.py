"""Sends a scenario's requests under the API's rules, stops the faults, and checks the final state."""

from dataclasses import replace

from stoker_converge.model import commands
from stoker_converge.model.operations import Converge
from stoker_converge.model.rows import TEMPLATE_TYPE
from stoker_converge.operations.manager import BACKGROUND_CLEANUP_TIMEOUT_SECONDS
from stoker_converge.plan.preview import preview
from stoker_hot.stack.template_set import TemplateSet
from stoker_store.formats.blob_columns import SNAPSHOT
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.checker import GuaranteeChecker
from tests.proof.simulation.model.tables import VAULT
from tests.proof.simulation.provider import CATALOG, SimulatedProvider
from tests.proof.simulation.scenario import LONG_TIMEOUT, Request
from tests.proof.simulation.tree import SimulatedTree
from tests.proof.simulation.tree_model import PASSWORD, bundle_of, hooks_section, nested_template, walk

_ALLOWED_STATUSES = {
    "rollback": (
        "UPDATE_IN_PROGRESS",
        "UPDATE_FAILED",
        "RESTORE_IN_PROGRESS",
        "RESTORE_FAILED",
        "ROLLBACK_FAILED",
    ),
    "cancel": (
        "UPDATE_IN_PROGRESS",
        "UPDATE_FAILED",
        "RESTORE_IN_PROGRESS",
        "CREATE_IN_PROGRESS",
        "ADOPT_IN_PROGRESS",
    ),
}
_RETRIED_KINDS = {
    "DELETE_FAILED": "delete",
    "SUSPEND_FAILED": "suspend",
    "RESUME_FAILED": "resume",
    "ROLLBACK_FAILED": "rollback",
}
"""The request that a retry repeats in each status. In any other status, a retry is an update."""
_REQUESTS_WITHOUT_ARGUMENTS = {
    "rollback": commands.RollBack,
    "cancel": commands.CancelOperation,
    "check": commands.CheckStack,
    "suspend": commands.SuspendStack,
    "resume": commands.ResumeStack,
    "abandon": commands.AbandonStack,
}
_SIZE_BUCKETS = ((3, "1-3"), (10, "4-10"), (30, "11-30"), (100, "31-100"))
_LONGEST_WAIT_SECONDS = BACKGROUND_CLEANUP_TIMEOUT_SECONDS + LONG_TIMEOUT
"""A planner that has lost a tree notices at the tree's next timer, which may be a clean-up's deadline."""


def run_clients(cluster, scenario):
    """Send the requests. Then, with no faults, each tenant's last template and its delete must succeed."""
    clients = [SimulatedClient(cluster, "first")]
    if scenario.second_tenant:
        cluster.count("tree: beside another tenant's tree")
        clients.append(SimulatedClient(cluster, "second"))
        clients[1].send_in_background(scenario.second_tenant)
    clients[0].send_all(scenario.requests)
    cluster.stop_faults()
    for client in clients:
        client.finish()
    clients[0].count_tree_shape()


class SimulatedClient:
    """Stands for a user and the API together: it stores a command for each request that the API accepts."""

    checker_class = GuaranteeChecker

    def __init__(self, cluster, project):
        self._cluster, self._clock, self._project = cluster, cluster.clock, project
        self._provider = SimulatedProvider(cluster)
        self._last_accepted_tree = ()
        self._sent_delete = self._has_used_delete_first = False
        self._peak_objects = 0
        self._export = None
        """The resources of the stack that was abandoned last."""
        self._start_new_tree()

    def _start_new_tree(self):
        self._tree = SimulatedTree(self._cluster, self._provider, self._project, self.checker_class)
        self._tables, self._checker = self._tree.tables, self._tree.checker
        self._checker.on_pause = self._clear_hook_soon
        self._trees_by_revision = {}

    def send_all(self, requests):
        """Send each request after its delay, and run the cluster meanwhile."""
        cluster = self._cluster
        for request in requests:
            self._wait(request.delay)
            if request.kind == "adopt":
                self._abandon_and_adopt(request)
            else:
                self._send(self._as_retried(request) if request.kind == "retry" else request)
        self._wait(None if cluster.chance(0.8) else 3 * cluster.random())

    def send_in_background(self, requests):
        """Schedule the requests, which are then sent while another client runs the cluster."""
        delay = 0
        for request in requests:
            delay += request.delay
            self._clock.call_later(delay, self._send, request)

    def finish(self):
        """Check the objects, then send the last template again if needed, and then delete the stack."""
        self._finish_and_check()
        unfinished = self._checker.expected.tree != self._last_accepted_tree and not self._sent_delete
        if unfinished and self._send(Request("update", self._last_accepted_tree)):
            self._cluster.count("state: the same template finishes the work")
            self._finish_and_check("UPDATE_COMPLETE")
        if self._tree.root_status != "DELETE_COMPLETE":
            self._send(Request("delete"))
            self._finish_and_check("DELETE_COMPLETE")

    def _as_retried(self, request):
        """Return the request that a retry stands for. A running operation is sent its template again."""
        if kind := _RETRIED_KINDS.get(self._tree.root_status) or _RETRIED_KINDS.get(self._earlier_failure()):
            return replace(request, kind=kind, rollback=False)
        return replace(request, kind="update", tree=self._last_accepted_tree)

    def _earlier_failure(self):
        """Return the failed status that a check, suspend, resume or snapshot has replaced, or None."""
        action, _, status = self._tree.root_status.partition("_")
        if action not in ("CHECK", "SUSPEND", "RESUME", "SNAPSHOT") or status == "IN_PROGRESS":
            return None
        unfinished = self._tree.load().root.unfinished
        return unfinished and f"{unfinished}_FAILED"

    def _abandon_and_adopt(self, request):
        """If the stack is complete once all work has ended, abandon it, and adopt its export as a new one."""
        expected = self._checker.expected
        if not self._run_until_quiet() or self._sent_delete or not expected.can_be_exported:
            return
        self._tree.check_idle()
        tree, self._export = expected.tree, _export_of(self._tree.load(), self._tables.root_id)
        self._send(Request("abandon"))
        self._finish_and_check("DELETE_COMPLETE")
        self._start_new_tree()
        self._send(replace(request, tree=tree))

    def _clear_hook_soon(self, resource_id, hook):
        clear = commands.ClearHook(resource_id=resource_id, hook=hook)
        delay = self._cluster.choice((0.05, 2)) * self._cluster.random()
        self._clock.call_later(delay, self._add_command, Request("clear"), self._tables.root_id, clear)

    def count_tree_shape(self):
        size = next((name for limit, name in _SIZE_BUCKETS if self._peak_objects <= limit), "over 100")
        self._cluster.count(f"tree: {size} objects at once")
        depth = max(
            event.path.count(".") + bool(event.path) for event in self._checker.last_stack_events.values()
        )
        self._cluster.count(f"tree: nested {depth} deep")

    def _wait(self, seconds):
        """Run the cluster for some seconds or, with None, until the tree is idle."""
        if seconds is not None and self._tables.commands:
            until = self._clock.now + seconds
            self._clock.run(until)
            self._clock.now = until
        elif self._tables.wake_at is not None or self._tables.has_unread_commands:
            self._tree.interrupt_when_idle = True
            self._clock.run(self._clock.now + _LONGEST_WAIT_SECONDS)
            self._tree.interrupt_when_idle = False
        self._record_peak_objects()

    def _run_until_quiet(self):
        """Run the cluster, and return whether nothing is left to do, not even an orphan sweep."""
        return self._clock.run(self._clock.now + _LONGEST_WAIT_SECONDS)

    def _finish_and_check(self, root_status=None):
        if not self._run_until_quiet():
            raise Violation(Guarantee.NEVER_STUCK, "the services still have work, hours after the last fault")
        self._tree.check_idle()
        if root_status:
            self._checker.check_root_status(root_status)
        self._record_peak_objects()

    def _record_peak_objects(self):
        self._peak_objects = max(self._peak_objects, len(self._provider.live_objects()))

    def _send(self, request):
        """Store the request's command if the API would accept the request, and return whether it would."""
        if request.kind == "nested":
            stack_id, accepted = self._accept_nested_update(request)
        else:
            stack_id, accepted = self._tables.root_id, self._accept_root_request(request)
        if accepted is None:
            return False
        if request.kind == "restore":
            request = replace(request, tree=self._last_accepted_tree)
        self._add_command(request, stack_id, accepted)
        return True

    def _add_command(self, request, stack_id, accepted, **plan):
        command = commands.Command(
            number=len(self._tables.commands) + 1,
            stack_id=stack_id,
            request=accepted,
            timeout_seconds=request.timeout,
            rollback_on_failure=request.rollback,
            **plan,
        )
        cluster, busy = self._cluster, self._tree.root_status.endswith("IN_PROGRESS")
        cluster.count(f"request: {request.kind}{' during an operation' * busy}")
        cluster.log(
            "request {} of the {} tenant: {}", command.number, self._project, replace(request, tree=())
        )
        self._checker.on_request_accepted(command, request)
        self._tree.add_command(command)

    def _accept_root_request(self, request):
        """Return what the command asks for, or None if the API would refuse the request."""
        kind, status = request.kind, self._tree.root_status
        busy = status.endswith("IN_PROGRESS")
        if kind == "delete":
            self._sent_delete = True
            return commands.DeleteStack() if status != "DELETE_COMPLETE" else None
        if self._sent_delete:
            return None
        if self._checker.expected.is_adopting and not self._continues_adopt(request):
            return None
        if kind == "snapshot":
            return None if busy else commands.TakeSnapshot(snapshot_id=str(len(self._tables.commands)))
        if kind == "restore":
            return self._accept_restore(request)
        if kind in ("create", "update", "adopt"):
            revision = self._store_revision(request, self._tables.root_id, bundle_of(request.tree))
            if revision:
                self._last_accepted_tree = self._trees_by_revision[revision] = request.tree
            if kind == "adopt":
                return commands.AdoptStack(revision=revision, resources=self._export)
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
        if kind == "rollback":
            status = self._earlier_failure() or status
        allowed = status in _ALLOWED_STATUSES[kind] if kind in _ALLOWED_STATUSES else not busy
        return _REQUESTS_WITHOUT_ARGUMENTS[kind]() if allowed else None

    def _continues_adopt(self, request):
        """Return whether the request leaves the definitions of an unfinished adopt as they are.

        An adopt assumes that each object matches the template, so a user must finish it before any change.
        """
        is_retry = request.kind == "update" and request.tree == self._last_accepted_tree
        return is_retry or request.kind in ("cancel", "rollback", "check", "suspend", "resume")

    def _accept_restore(self, request):
        complete = [snapshot for snapshot in self._tables.snapshots if snapshot.status == "COMPLETE"]
        snapshots = [snapshot for snapshot in complete if snapshot.revision]
        if not snapshots:
            return None
        snapshot = snapshots[request.target_index % len(snapshots)]
        self._last_accepted_tree = self._trees_by_revision[snapshot.revision]
        return commands.RestoreSnapshot(
            revision=snapshot.revision, entries=VAULT.decrypt(SNAPSHOT, (), snapshot.body)
        )

    def _pick_resource(self, request, matches):
        """Return the id of a resource that is not deleted and whose last event matches, or None."""
        last_events = self._checker.last_resource_events.values()
        events = [event for event in last_events if event.action != "DELETE" and matches(event)]
        return events[request.target_index % len(events)].resource_id if events else None

    def _accept_nested_update(self, request):
        """Return a nested stack's id and its update, as for a PATCH with a new template; or two Nones."""
        tree = self._tree.load()
        nodes = {node.name: node for node in request.tree if node.kind == "stack"}
        rows = tree.rows.values()
        current_ids = {
            row.nested_id for row in rows if row.resolved_type == TEMPLATE_TYPE and not row.retired
        }
        stacks = (stack for stack in tree.stacks.values() if stack.path in nodes and stack.id in current_ids)
        stack = next((stack for stack in stacks if stack.action != "DELETE"), None)
        # If the update waited for other work, the ids in its parameters could be stale when it ran.
        busy = tree.root_state.wake_at or tree.root_state.last_command < len(self._tables.commands)
        if self._sent_delete or stack is None or busy or self._checker.expected.tree is None:
            return None, None
        node, root_bundle = nodes[stack.path], bundle_of(request.tree)
        registry = root_bundle.environment["resource_registry"]
        bundle = replace(
            root_bundle,
            template=nested_template(node.children, node.exports),
            environment={
                "resource_registry": registry | {"resources": hooks_section(node.children)},
                "parameters": tree.owners[stack.id].properties | {"password": PASSWORD},
            },
        )
        revision = self._store_revision(request, stack.id, bundle)
        return stack.id, revision and commands.UpdateStack(revision=revision)

    def _store_revision(self, request, stack_id, bundle):
        """Store a revision and return its number, or None if its clean-up policies cannot be ordered."""
        number = len(self._tables.revisions) + 1
        policies = {node.cleanup for node in walk(request.tree)} - {None}
        self._has_used_delete_first |= "delete_first" in policies
        if self._has_used_delete_first and request.kind not in ("create", "adopt"):
            tree = self._tree.load()
            tree.templates[number] = TemplateSet(bundle, CATALOG)
            if preview(tree, stack_id=stack_id, goal=Converge(revision=number), now=self._clock.now).cycle:
                self._cluster.count_and_log("request: refused, for policies that cannot be ordered")
                return None
        for policy in policies:
            self._cluster.count(f"tree: with cleanup {policy}")
        self._tree.add_revision(number, bundle)
        return number


def _export_of(tree, stack_id):
    """Return the `resources` of a stack's export, with the keys that an adopt reads."""
    return {
        row.name: {"type": row.type, "action": row.action, "resource_id": row.physical_id}
        | ({"resources": _export_of(tree, row.nested_id)} if row.nested_id else {})
        for row in tree.members(stack_id)
    }
