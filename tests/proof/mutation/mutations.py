"""Each mechanism, the edit that breaks it, and the run that must notice."""

from typing import NamedTuple

_ENGINE = "libs/stoker_converge"
_STORE = "libs/stoker_store"
_RUN = "services/executor/stoker_executor/attempt_runner.py"
_DECISIONS = "services/reaper/stoker_reaper/decisions.py"
_SIMULATE = ("simulate", "--seeds=20000", "--stop")


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Mutation(NamedTuple):
    name: str
    fault: str
    edits: tuple
    command: tuple = _SIMULATE


def _one(name, fault, path, old, new, command=_SIMULATE):
    return Mutation(name, fault, (Edit(path, old, new),), command)


def _chaos(faults, *kinds):
    return ("chaos", f"--faults={faults}", "--patience=20", "--overlap=1", "--only", *kinds)


MUTATIONS = [
    _one("find", "A retried create does not look for its object", _RUN,
         "elif self._uncertain and (found := await self._find_objects()):", "elif found := []:"),
    _one("poll", "A resumed action is taken to have succeeded", _RUN,
         "step = await self._next_step(self._plugin.poll, self._checkpoint)", "step = Done()"),
    _one("uncertain", "The reaper does not mark a lost attempt as uncertain", _DECISIONS,
         "number=attempt.number + 1, uncertain=True)", "number=attempt.number + 1)"),
    _one("requeue", "The reaper fails a lost attempt for good", _DECISIONS,
         "elif successor.losses >= policy.losses:", "elif successor.losses:"),
    _one("sweep", "No orphan sweep follows an uncertain create", f"{_ENGINE}/runtime/outcomes.py",
         'if row.may_have_duplicates and task.verb == "create":', "if False:"),
    _one("orphan", "A fenced create queues no orphan sweep", _RUN,
         "self._context.recorder.queue_orphan_sweep(self.attempt)", "pass"),
    _one("rebuild", "A new planner forgets the operation", f"{_ENGINE}/operations/manager.py",
         "(state.operation, *state.background_operations)", "state.background_operations"),
    _one("save", "A retired row is not stored", f"{_ENGINE}/destroy/cleanup.py",
         "row.retired_in = traversal.number\n        traversal.tree.save(row)",
         "row.retired_in = traversal.number\n        traversal.tree.retired[row.id] = row"),
    _one("supersede", "An update during an operation is dropped", f"{_ENGINE}/operations/commands.py",
         "elif command.action is not None:",
         "elif command.action is not None and not (tree.root_state.operation and command.revision):"),
    _one("replace-failed", "An update keeps a resource that failed", f"{_ENGINE}/state/diff.py",
         "if cause := _why_unusable(row):", "if cause := None:"),
    _one("bindings", "A stack forgets its earlier definitions", f"{_ENGINE}/state/bindings.py",
         "tree.set_bindings(stack, kept | {key: binding})", "tree.set_bindings(stack, {key: binding})"),
    _one("stored-properties", "An update is not stored with its resource", f"{_ENGINE}/runtime/outcomes.py",
         "= update.properties, update.defaulted,", "= row.properties, update.defaulted,"),
    _one("edges", "Deletes ignore the stored edges", f"{_ENGINE}/destroy/order.py",
         "sorted(tree.dependents.get(row.id, ()))", "()"),
    _one("both-edges", "An unfinished update holds only its old edges", f"{_ENGINE}/apply/reconcile.py",
         "    traversal.tree.add_requires(row, desired.requires)\n", ""),
    _one("nesting", "A nested stack's dependents do not hold its members", f"{_ENGINE}/destroy/order.py",
         "yield first_node(owner)", "pass"),
    _one("complete-only", "A group publishes members that failed", f"{_ENGINE}/state/publish.py",
         "if is_healthy(row) and (best", "if row.started and (best"),
    _one("withdrawal", "A member is deleted before its dependents are refreshed",
         f"{_ENGINE}/apply/groups/batches.py",
         "await self._publish(clean_up=names, retire=True)",
         "rows = [row for name in names for row in self.tree.generations(self.context.stack.id, name)]\n"
         "            await cleanup.Deletion(self.tree, rows).run(self.traversal, CancelScope())\n"
         "            await self._publish()"),
    _one("executor-fence", "Any executor's write to an attempt is taken", f"{_STORE}/tasks/attempts.py",
         " AND a.attempt = g.attempt AND a.lease IS NOT DISTINCT FROM $1",
         " AND $1::bigint IS NOT DISTINCT FROM $1",
         _chaos(6, "late-commit-executor")),
    Mutation("planner-fence", "A planner that lost its tree can still store a step", (
        Edit(f"{_STORE}/planner/steps.py", " AND r.version = g.version", ""),
        # The tables' keys are a second fence.
        Edit(f"{_STORE}/planner/steps.py", 'rest: str = ""', 'rest: str = "ON CONFLICT DO NOTHING"'),
    ), _chaos(10, "late-commit-planner")),
    _one("leases", "The reaper never ends a lease", "services/reaper/stoker_reaper/service.py",
         "while any_expired and self._grace_period.is_over:", "while False:", _chaos(2, "kill-executor")),
    Mutation("republishing", "Nobody looks for rows whose message was lost", (
        Edit(f"{_STORE}/planner/inputs.py", "return [OverdueTree(*row) for row in rows]",
             "return [OverdueTree(id, False, unpublished) for id, _, unpublished in rows]"),
    ), _chaos(30, "before-publish-executor", "before-publish-api")),
    _one("outbox", "Events count as published though Kafka did not take them",
         "services/planner/stoker_planner/outbox.py",
         "await self._bus.publish_events(*page)",
         "asyncio.ensure_future(self._bus.publish_events(*page))", _chaos(2, "crash-kafka")),
    Mutation("durability", "Commits do not wait for the disk", (
        Edit(f"{_STORE}/core/database.py", '"jit": "off",', '"jit": "off", "synchronous_commit": "off",'),
    ), _chaos(6, "stop-postgres")),
]  # fmt: skip
