"""The parts of the simulated cluster that belong to one root stack."""

from stoker_bus.messages import CommandAccepted
from stoker_converge.state.tree import Tree
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_store.core.rows import decrypt_root_state, decrypt_stack
from stoker_store.formats.blob_columns import REVISION, TASK
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.model.planner_store import load_rows
from tests.proof.simulation.model.tables import VAULT
from tests.proof.simulation.provider import CATALOG

_MAX_STEPS_WITHOUT_INPUT = 20_000
"""Detects an endless loop of steps. A loop that runs actions takes time, and so ends in a timeout instead."""


class SimulatedTree:
    """One tree's tables as the API uses them, and the checker that watches the tree's steps."""

    def __init__(self, cluster, provider, project, checker_class):
        root_id = f"00000000-0000-4000-8000-{len(cluster.trees) + 1:012}"
        self._cluster, self.provider = cluster, provider
        self.tables = cluster.tables.add_tree(root_id, project)
        self.checker = provider.checker = checker_class(cluster, provider, root_id)
        self.interrupt_when_idle = False
        """Whether the clock stops as soon as the tree has no operation and no unread command."""
        self._last_accepted_action = None
        self._steps_without_input = 0
        cluster.trees[root_id] = self

    # What the API does

    def add_revision(self, number, bundle):
        self.tables.revisions[number] = VAULT.encrypt(REVISION, (), bundle.to_json())

    def add_command(self, command):
        self.tables.add_command(command, self._cluster.clock.now)
        if self.tables.last_operation == command.number:
            self._last_accepted_action = command.action
        self._steps_without_input = 0
        self._cluster.bus.publish(CommandAccepted(self.tables.root_id, command.number, ""))
        self._cluster.resync_within(1)

    @property
    def root_status(self):
        """The root stack's status as the API shows it, such as `UPDATE_IN_PROGRESS`."""
        tables = self.tables
        if tables.last_operation > tables.taken:
            return f"{self._last_accepted_action}_IN_PROGRESS"
        row = {
            "id": tables.root_id,
            "name": "root",
            "created_at": 0,
            "body": tables.stacks[tables.root_id][2],
        }
        root = decrypt_stack(VAULT, row)
        return f"{root.action}_{root.status}"

    def load(self):
        """Return the tree as it is stored, for a preview or an export."""
        tables = self.tables
        bundles = {
            number: VAULT.decrypt(REVISION, (), tables.revisions[number])
            for number in tables.needed_revisions
        }
        templates = {number: TemplateSet(Bundle.from_json(each), CATALOG) for number, each in bundles.items()}
        return Tree(*load_rows(tables, self._root_state()), templates=templates, catalog=CATALOG)

    def _root_state(self):
        return decrypt_root_state(VAULT, self.tables.root_id, self.tables.project, self.tables.state)

    # Watching

    def on_step_stored(self, step):
        """Pass a stored step to the checker, and schedule the resync that follows the step."""
        cluster, tables = self._cluster, self.tables
        self._steps_without_input = 0 if step.parts["outcomes"] else self._steps_without_input + 1
        if self._steps_without_input > _MAX_STEPS_WITHOUT_INPUT:
            raise Violation(Guarantee.NEVER_STUCK, "the planner takes step after step, with no end")
        events = tables.events[len(tables.events) - len(step.parts["events"]) :]
        if cluster.trace is not None:
            self._log_events(events)
        self.checker.on_events(events)
        for *_, body, _ in step.parts["tasks"]:
            if (task := VAULT.decrypt(TASK, (), body)).verb in ("prepare_replace", "undo_prepare"):
                self.checker.failures.on_preparation_started(task, len(tables.events))
        for row in filter(None, map(tables.attempts.get, step.cancels)):
            cluster.count("state: an action is cancelled")
            self.checker.failures.on_task_cancelled(row.to_attempt().task)
        if self.interrupt_when_idle and not tables.has_unread_commands:
            state = self._root_state()
            cluster.clock.interrupted |= not (state.operation or state.background_operations)
        if cluster.stalls.maybe_begin(tables.project, "a locked row", setattr, tables, "locked", False):
            tables.locked = True
        if step.cancels:
            cluster.notify_executors()
        cluster.resync_within(1)

    def _log_events(self, events):
        for event in events:
            if event.kind != "stack" or not event.path:
                subject = f"{event.path} [{event.resource_id}]" if event.path else "the root"
                status = f"{event.action}_{event.status}"
                self._cluster.log("    {}: {} {}: {}", self.tables.project, subject, status, event.reason)

    def check_idle(self):
        """Check the guarantees that must hold once all work has ended."""
        self.checker.check_idle_tree()
        published = self._cluster.bus.last_events.get(self.tables.root_id, 0)
        if published != len(self.tables.events):
            raise Violation(Guarantee.DURABLE_REQUESTS, f"the topic ends at event {published}")
