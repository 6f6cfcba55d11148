"""A planner's engine beside a small cloud, moved one action at a time.

Tests judge the cloud: it notes each object that is deleted while a live one still names it.
"""

import copy
import json
import uuid
from dataclasses import fields

from stoker_converge.engine import Engine
from stoker_converge.groups import CONTAINER_SCHEMAS
from stoker_converge.messages import Command, Outcome
from stoker_converge.preview import preview
from stoker_converge.rows import Progress, Resource, Stack
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle

ROOT = str(uuid.UUID(int=1 << 100))
PROPERTIES = {
    "value": Property("any", on_change="in_place"),
    "image": Property("any"),
    "uses": Property("any", on_change="in_place"),
    "fail": Property("boolean", on_change="in_place"),
}
ATTRIBUTES = {"value": Attribute(), "uses": Attribute()}
POLICY = ("auto_scaling_group_id", "scaling_adjustment", "adjustment_type", "cooldown")
SCHEMAS = [
    TypeSchema("Thing", "", PROPERTIES, ATTRIBUTES),
    TypeSchema("Wait", "", PROPERTIES, ATTRIBUTES, pure_wait=True),
    TypeSchema("Disk", "", PROPERTIES, ATTRIBUTES, repairs=True),
    TypeSchema("Port", "", PROPERTIES, ATTRIBUTES, prepares_replacement=True),
    TypeSchema("Door", "", PROPERTIES, {"key": Attribute(live=True, on_request=True)}),
    TypeSchema("AWS::AutoScaling::LaunchConfiguration"),
    TypeSchema("Policy", "", dict.fromkeys(POLICY, Property("any")), signals="scale"),
]
CATALOG = CONTAINER_SCHEMAS | {schema.name: schema for schema in SCHEMAS}


def thing(type="Thing", cleanup=None, after=(), **properties):
    policy = {"update_policy": {"cleanup": cleanup}} if cleanup else {}
    return {"type": type, "properties": properties, "depends_on": list(after), **policy}


def ref(name):
    return {"get_resource": name}


def attr(*path):
    return {"get_attr": list(path)}


def param(name):
    return {"get_param": name}


def template(resources, outputs=None, parameters=()):
    return {
        "heat_template_version": "2021-04-16",
        "parameters": {name: {"type": "string"} for name in parameters},
        "resources": resources,
        "outputs": {key: {"value": value} for key, value in (outputs or {}).items()},
    }


def stored(row):
    return json.loads(json.dumps({item.name: getattr(row, item.name) for item in fields(row)}))


class World:
    def __init__(self, forgetful=False):
        self.forgetful = forgetful  # The planner is replaced after every step.
        self.now, self.number, self.quota = 1000.0, 0, None
        self.libraries, self.rows, self.events, self.tasks, self.snapshots = {}, {}, [], [], []
        self.progress = stored(Progress(ROOT, "project"))
        self.stacks = {ROOT: stored(Stack(ROOT, "shop", None, None, "", 0, self.now))}
        self.objects, self.log, self.in_use, self.peak = {}, [], [], 0
        self.held, self.failing, self.cancelled = set(), set(), set()
        self.engine = None

    def load(self):
        progress, stacks, rows = copy.deepcopy((self.progress, self.stacks, self.rows))
        live = [Stack(**stack) for stack in stacks.values() if stack["id"] == ROOT or not stack["deleted_at"]]
        return Progress(**progress), live, [Resource(**row) for row in rows.values()]

    def step(self, commands=(), outcomes=()):
        while True:
            if self.engine is None:
                self.engine = Engine(*self.load(), self.libraries, CATALOG)
            effects = self.engine.step(self.now, commands, outcomes, budget=50)
            if effects.faults:
                raise effects.faults[0]
            self.progress = stored(effects.progress)
            self.stacks |= {stack.id: stored(stack) for stack in effects.stacks}
            self.rows |= {row.id: stored(row) for row in effects.added + effects.changed}
            for id in effects.removed:
                del self.rows[id]
            self.events += effects.events
            self.tasks += copy.deepcopy(effects.tasks)
            self.snapshots += effects.snapshots
            self.cancelled.update(effects.cancels)
            commands = outcomes = ()
            if not effects.more:
                self.engine = None if self.forgetful else self.engine
                return effects

    def revise(self, resources, outputs=None, files=None, registry=None):
        files = {name: json.dumps(child) for name, child in (files or {}).items()}
        bundle = Bundle(template(resources, outputs), files, {"resource_registry": registry or {}})
        self.libraries[len(self.libraries) + 1] = TemplateSet(bundle, CATALOG)
        return len(self.libraries)

    def command(self, kind, stack=ROOT, revision=None, path=None, rollback=False, timeout=3600, **options):
        self.number += 1
        row = self.row(path)["id"] if path else None
        self.step([Command(self.number, kind, stack, revision, row, timeout, rollback, options)])

    def send(self, resources, outputs=None, files=None, registry=None, **options):
        revision = self.revise(resources, outputs, files, registry)
        self.command("update" if self.number else "create", revision=revision, **options)

    def apply(self, *arguments, **options):
        self.send(*arguments, **options)
        return self.settle()

    def do(self, *arguments, **options):
        self.command(*arguments, **options)
        return self.settle()

    def preview(self, *arguments, **options):
        return preview(
            *self.load(), self.libraries, CATALOG, self.revise(*arguments, **options), ROOT, self.now
        )

    def settle(self):
        """Runs every action that is not held, and gives the root's status."""
        while task := next(
            (t for t in self.tasks if t.path not in self.held or t.id in self.cancelled), None
        ):
            self.tasks.remove(task)
            self.step(outcomes=[self.act(task)])
        return self.status

    def wait(self, seconds):
        self.now += seconds
        if (self.progress["wake_at"] or float("inf")) <= self.now:
            self.step()
        return self.settle()

    def act(self, task):
        outcome = Outcome(task.id, task.resource_id, 1, "done")
        full = task.verb == "create" and self.quota is not None and self.count(task.type) >= self.quota
        fails = task.verb in ("create", "update") and task.properties.get("fail")
        if task.id in self.cancelled:
            outcome.kind = "cancelled"
            return outcome
        if full or fails or (task.verb, task.path) in self.failing:
            outcome.kind, outcome.reason = "failed", "over quota" if full else "it broke"
            return outcome
        self.log.append(f"{task.verb} {task.path}")
        id = task.physical_id
        if task.verb in ("create", "update"):
            id = outcome.physical_id = id or f"<{task.path}#{task.resource_id}>"
            self.objects[id] = {"type": task.type, "path": task.path, **task.properties}
            outcome.attributes = {key: task.properties.get(key) for key in ATTRIBUTES}
            self.peak = max(self.peak, self.count("Thing"))
        elif task.verb == "delete" and self.objects.pop(id, None):
            self.in_use += [
                (task.path, one["path"]) for one in self.objects.values() if id in json.dumps(one)
            ]
        elif task.verb in ("read", "adopt"):
            outcome.kind = "done" if id in self.objects else "gone"
            outcome.observed = dict(self.objects.get(id, {}))
            outcome.attributes = {key: outcome.observed.get(key) for key in ATTRIBUTES}
        elif task.verb == "snapshot":
            outcome.observed = {"image": f"snapshot of {task.path}"}
        return outcome

    def count(self, type):
        return sum(one["type"] == type for one in self.objects.values())

    def row(self, path):
        rows = [row for row in self.rows.values() if row["path"] == path]
        return max(rows, key=lambda row: (not row["retired"], row["id"]))

    def id(self, path):
        return self.row(path)["physical_id"]

    def state(self, path):
        return "{action}_{status}".format(**self.row(path))

    def since(self):
        """What the cloud has done since the last call."""
        log, self.log = self.log, []
        return log

    def history(self, path=""):
        kinds = ("stack",) if not path else ("resource", "scaling", "executor_lost")
        return [f"{e.action}_{e.status}" for e in self.events if e.path == path and e.kind in kinds]

    @property
    def status(self):
        return "{action}_{status}".format(**self.stacks[ROOT])

    @property
    def reason(self):
        return self.stacks[ROOT]["reason"]

    @property
    def outputs(self):
        return {key: output["value"] for key, output in self.stacks[ROOT]["outputs"].items()}
