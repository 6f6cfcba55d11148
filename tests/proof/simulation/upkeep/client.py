"""Runs an upkeep scenario. It stands for the user, the API, and the executors' periodic scans."""

from dataclasses import replace

from stoker_converge.model import commands
from stoker_converge.model.drift import Finding, ScanSummary
from stoker_converge.model.operations import Converge
from stoker_converge.model.plans import AppliedPlan
from stoker_converge.operations.repairs import LONGEST_DELAY_SECONDS, MIN_LOST_TO_HOLD
from stoker_converge.plan.preview import preview
from stoker_converge.state import drift
from stoker_hot.stack.template_set import TemplateSet
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.client import SimulatedClient
from tests.proof.simulation.provider import CATALOG
from tests.proof.simulation.scenario import Request
from tests.proof.simulation.tree_model import bundle_of, walk
from tests.proof.simulation.upkeep.checker import UpkeepChecker
from tests.proof.simulation.upkeep.scenario import without_protection

_SCANS_TO_SETTLE = 4


def run_clients(cluster, scenario):
    """Send the requests. Then, with no faults, repair must settle, and the stack must be deletable."""
    client = UpkeepClient(cluster, "first")
    client.send_all(scenario.requests)
    cluster.stop_faults()
    client.finish()


class UpkeepClient(SimulatedClient):
    """Adds plans, changes by hand and scans to the requests that a client can send."""

    checker_class = UpkeepChecker
    _saved_plan = None

    def finish(self):
        self._finish_and_check()
        self._check_repair_settles()
        if self._tree.root_status == "DELETE_COMPLETE":
            return
        if not self._sent_delete:
            tree = without_protection(self._last_accepted_tree)
            if self._send(Request("update", tree)):
                self._finish_and_check()
        self._send(Request("delete"))
        self._finish_and_check()

    def _send(self, request):
        if request.kind.endswith("by hand"):
            return self._change_by_hand(request)
        method = {"plan": self._plan, "apply": self._apply, "scan": self._scan}.get(request.kind)
        return super()._send(request) if method is None else not self._sent_delete and method(request)

    def _change_by_hand(self, request):
        ready = [obj for obj in self._provider.live_objects() if obj.state == "ready"]
        if candidates := [obj for obj in ready if obj.id in self._checker.reported_ids]:
            obj = candidates[request.target_index % len(candidates)]
            self._cluster.count_and_log(f"drift: {request.kind}", obj.id)
            self._provider.change_by_hand(obj, delete=request.kind == "delete by hand")

    def _read(self, tree):
        """Return each readable row of the stored tree with what a read finds. Some reads fail."""
        cluster, found = self._cluster, []
        for row in tree.rows.values():
            if drift.has_object_to_read(row) and (obj := self._provider.objects.get(row.physical_id)):
                finding = {"resource_id": row.id, "traversal": row.last_action_traversal}
                if cluster.chance(cluster.faults.transient_errors):
                    finding["error"] = "the provider is busy"
                elif self._provider.refresh(obj).state == "deleted":
                    finding["loss"] = "gone"
                else:
                    finding["differences"] = drift.differences(row, cluster.observed(tree.root.id, obj.id))
                found.append((row, Finding(**finding)))
        return found

    def _scan(self, request):
        """Read the objects now, and report a little later, so that some findings are outdated."""
        found = self._read(self._tree.load())
        report = commands.ReportDrift(
            findings=[finding for row, finding in found if drift.is_news(row, finding)],
            mode="repair",
            finished=ScanSummary(pool="default", started_at=self._clock.now, checked=len(found)),
        )
        delay = self._cluster.choice((0, 0, 0.1, 2)) * self._cluster.random()
        self._clock.call_later(delay, self._add_command, request, self._tables.root_id, report)
        self._wait(delay + 0.001 if self._cluster.chance(0.7) else 0)

    def _is_at_rest(self, tree):
        return not (tree.root_state.wake_at or tree.in_flight or self._tables.has_unread_commands)

    def _plan(self, request):
        tree, bundle = self._tree.load(), bundle_of(request.tree)
        findings = [finding for _, finding in self._read(tree)]
        if not self._is_at_rest(tree) or any(finding.error for finding in findings):
            return
        number, id = 2**31, f"{len(self._tables.commands):032x}"
        tree.templates[number] = TemplateSet(bundle, CATALOG)
        serial, goal = tree.root_state.serial, Converge(revision=number, repair_drift=True)
        shown = preview(
            tree, stack_id=tree.root.id, goal=goal, now=self._clock.now, findings=findings, plan_id=id
        )
        self._saved_plan = None if shown.error or shown.cycle else (request, id, serial, findings, shown)

    def _apply(self, request):
        saved, self._saved_plan, tree = self._saved_plan, None, self._tree.load()
        if saved is None:
            return
        planned, id, serial, findings, shown = saved
        if tree.root_state.serial != serial or not self._is_at_rest(tree):
            self._cluster.count("request: refused, because its plan is stale")
            return
        update = replace(request, kind="update", tree=planned.tree)
        if revision := self._store_revision(update, tree.root.id, bundle_of(planned.tree)):
            self._last_accepted_tree = planned.tree
            self._checker.plans[len(self._tables.commands) + 1] = shown
            self._add_command(
                update,
                tree.root.id,
                commands.UpdateStack(revision=revision, repair_drift=True),
                plan=AppliedPlan(id=id, limits=shown.limits),
                findings=findings,
            )

    # Repair

    def _scan_after_back_off(self):
        """Scan once no back-off is left, run what follows, and return how many actions that started."""
        before = self._checker.actions
        self._wait(LONGEST_DELAY_SECONDS + 1)
        self._send(Request("scan"))
        self._finish_and_check()
        return self._checker.actions - before

    def _check_repair_settles(self):
        """Check that repairs come to an end, and that they leave only drift which they must not correct."""
        if self._sent_delete:
            return
        if all(self._scan_after_back_off() for _ in range(_SCANS_TO_SETTLE)):
            raise Violation(Guarantee.REPAIR_SETTLES, f"scan {_SCANS_TO_SETTLE} still starts actions")
        objects, events = self._provider.objects, self._checker.last_resource_events.values()
        held = [objects[e.physical_id] for e in events if e.physical_id in objects and e.action != "DELETE"]
        wrong = [obj for obj in held if obj.changed_by_hand]
        stale = [obj for obj in held if any(objects[id].state == "deleted" for id in obj.uses)]
        if not (wrong or stale):
            self._cluster.count("ending: no drift is left")
        elif self._may_stay(wrong):
            self._cluster.count("ending: drift is left, which a repair must not correct")
            if wrong and self._checker.completed_tree and not self._tree.load().root_state.warnings:
                raise Violation(Guarantee.REPAIR_SETTLES, f"{wrong[0]} has drifted, and no warning says so")
        else:
            raise Violation(Guarantee.REPAIR_SETTLES, f"{(wrong or stale)[0]} is never repaired")

    def _may_stay(self, wrong):
        """Return whether the stack is in a state in which the manual says that repair stops."""
        tree, lost = self._checker.completed_tree, [obj for obj in wrong if obj.state == "deleted"]
        if tree is None or len(lost) >= MIN_LOST_TO_HOLD or any(obj.kind == "disk" for obj in lost):
            return True
        if self._checker.has_failed_scaling:
            return True
        protects = any(node.protect for node in walk(tree))
        return any(node.base and (node.kind != "port" or protects) for node in walk(tree))
