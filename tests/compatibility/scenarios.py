"""Builds the stacks of a fixture through the API, in four steps that each run with fewer services."""

import json

import httpx

from tests.compatibility import templates
from tests.compatibility.templates import NINETEEN_YEARS_IN_SECONDS, nested_thing, one_thing, resource, thing
from tests.support.client import template
from tests.support.waiting import eventually

GUEST_TOKEN = "acme-guest"
"""The token that the frozen plug-in's authenticator accepts."""

_PROVIDER_ACTIONS = {
    "create": "create",
    "update": "update",
    "delete": "delete",
    "rollback": "delete",
    "suspend": "suspend",
    "resume": "resume",
    "check": "read",
    "snapshot": "snapshot",
    "restore": "update",
    "adopt": "adopt",
}
"""For each operation on a stack, the provider's action that decides how the operation ends."""


def _hook(name):
    return {"resource_registry": {"resources": {"thing": {"hooks": name}}}}


class Scenarios:
    """`stacks` has the path of each root stack, and `expected` its status once all work has finished."""

    def __init__(self, installation):
        self.installation = installation
        self.api = installation.client()
        self.cloud = installation.cloud
        self.stacks = {}
        self.expected = {}
        self.tokens = {}

    def with_all_services(self):
        """Build the finished stacks, and start the work that then waits for the cloud or for a user."""
        self._issue_tokens()
        for operation in _PROVIDER_ACTIONS:
            self._every_ending(operation)
        self._finished_stacks()
        self._failed_stacks()
        self._replacements()
        self._groups()
        self._waits_and_checkpoints()
        self._openstack_checkpoints()
        self._prepare_later_steps()

    def without_executors(self):
        """Have the planner queue attempts, and a cancel, that no executor takes."""
        resources = {
            "file": resource("Stoker::Local::File", path="queued.txt", content="queued"),
            "random": resource("OS::Heat::RandomString"),
            **templates.network("queued")["resources"],
        }
        queued = self._start("queued", template(resources))
        self.cloud.interrupted.add("create:unread-retry.thing")
        retried = self._start("unread-retry", one_thing())
        self.api.delete_stack(self.stacks["cancelled-attempt"])
        self.expected["cancelled-attempt"] = "DELETE_COMPLETE"
        self.api.wait_resource(queued, "file", "CREATE_IN_PROGRESS")
        self.api.wait_resource(retried, "thing", "CREATE_IN_PROGRESS")
        self._wait_for_rows("attempts WHERE cancelled", 1)

    def without_planners(self):
        """Have an executor end attempts, whose outcomes no planner reads."""
        self.cloud.failing.add("create:unread-failure.thing")
        self.cloud.held -= {"create:unread-success.thing", "create:unread-failure.thing"}
        self._wait_for_rows("outcomes", 5)
        self._wait_for_rows("attempts WHERE lease IS NOT NULL", 15)

    def with_only_the_api(self):
        """Send one command of each kind, which no planner reads."""
        api, stacks = self.api, self.stacks
        self._start("unread-create", one_thing())
        self._start("unread-adopt", None, adopt_stack_data=self._export, ends="ADOPT_COMPLETE")
        api.update(stacks["unread-update"], one_thing(value="second"), converge=True)
        api.delete_stack(stacks["unread-delete"])
        api.request_json("DELETE", f"{stacks['unread-abandon']}/abandon")
        for action in ("check", "suspend", "resume"):
            api.run_action(stacks[f"unread-{action}"], action)
        api.request_json("POST", f"{stacks['unread-snapshot']}/snapshots", {"name": "unread"})
        api.request_json("POST", f"{self._snapshots['unread-restore']}/restore")
        api.request_json("DELETE", self._snapshots["unread-delete-snapshot"])
        api.run_action(stacks["unread-cancel"], "cancel_without_rollback")
        api.run_action(stacks["unread-rollback"], "cancel_update")
        api.request_json("POST", f"{stacks['unread-scale']}/resources/grow/signal")
        api.request_json(
            "POST", f"{stacks['unread-hook']}/resources/thing/signal", {"unset_hook": "pre-create"}
        )
        mark = {"mark_unhealthy": True, "resource_status_reason": "It makes a noise"}
        api.request_json("PATCH", f"{stacks['unread-mark']}/resources/thing", mark)
        api.request_json("DELETE", f"{stacks['unread-abandon-resource']}/resources/copy/abandon")
        api.request_json("POST", f"{stacks['waits']}/resources/update_handle/signal", {"Status": "SUCCESS"})

    def _start(self, name, body, *, ends="CREATE_COMPLETE", api=None, **fields):
        minutes = NINETEEN_YEARS_IN_SECONDS // 60
        self.stacks[name] = (api or self.api).create(body, name, timeout_mins=minutes, **fields)
        self.expected[name] = ends
        return self.stacks[name]

    def _create(self, name, body, **fields):
        stack = self._start(name, body, **fields)
        self.api.wait(stack, "CREATE_COMPLETE")
        return stack

    def _update(self, stack, body, status="UPDATE_COMPLETE", **fields):
        self.api.update(stack, body, **fields)
        self.api.wait(stack, status)

    def _snapshot(self, stack):
        snapshot = self.api.request_json("POST", f"{stack}/snapshots", {"name": "before"})
        self.api.wait(stack, "SNAPSHOT_COMPLETE")
        return f"{stack}/snapshots/{snapshot['id']}"

    def _abandoned(self, name, **properties):
        """Return the export of a stack that was created and then abandoned."""
        stack = self._create(name, one_thing(**properties), ends="DELETE_COMPLETE")
        export = self.api.request_json("DELETE", f"{stack}/abandon")
        self.api.wait(stack, "DELETE_COMPLETE")
        return export

    def _hold(self, rule, request, *arguments, **fields):
        """Call `request`, and wait until its work has run into the held action `rule`."""
        self.cloud.held.add(rule)
        result = request(*arguments, **fields)
        eventually(lambda: rule in self.cloud.waiting, rule, timeout=30)
        return result

    def _wait_for_rows(self, rows, count):
        query = f"SELECT count(*) FROM {rows}"
        eventually(lambda: self.installation.sql(query)[0][0] >= count, f"{count} {rows}")

    def _issue_tokens(self):
        for name, flags in {
            "reader": ["default", "--role=reader", "--days=36500"],
            "member": ["default"],
            "other_project": ["other"],
            "revoked": ["default"],
        }.items():
            issued = self.installation.run("token", "create", *flags, f"--name={name}", "--format=json")
            self.tokens[name] = json.loads(issued)["token"]
        self.installation.run("token", "revoke", json.loads(issued)["id"])

    def _every_ending(self, operation):
        """Build three stacks, on which the operation is complete, has failed, and is in progress."""
        for ending in ("complete", "failed", "in-progress"):
            name = f"{operation}-{ending}"
            request = self._prepare_operation(operation, name)
            rule = f"{_PROVIDER_ACTIONS[operation]}:{name}.thing"
            status = f"{operation.upper()}_{'FAILED' if ending == 'failed' else 'COMPLETE'}"
            if ending == "failed":
                self.cloud.failing.add(rule)
            if ending == "in-progress":
                self._hold(rule, request)
            else:
                request()
                stack = self.stacks[name]
                eventually(lambda: self.api.show(stack)["stack_status"] == status, name, 30)  # noqa: B023
            self.expected[name] = status

    def _prepare_operation(self, operation, name):
        """Bring a stack to the state before the operation, and return a function that requests it."""
        api = self.api
        if operation == "create":
            return lambda: self._start(name, one_thing())
        if operation == "adopt":
            export = self._abandoned(f"before-{name}", label=f"{name}.thing")
            return lambda: self._start(name, None, adopt_stack_data=export)
        stack = self._create(name, one_thing())
        match operation:
            case "update":
                return lambda: api.update(stack, one_thing(value="second"))
            case "delete":
                return lambda: api.delete_stack(stack)
            case "rollback":
                # The thing is replaced, its dependent fails, and the rollback deletes the replacement.
                failing = one_thing(image="new")
                failing["resources"]["fails"] = resource("OS::Heat::TestResource", fail=True)
                failing["resources"]["fails"]["depends_on"] = "thing"
                return lambda: api.update(stack, failing, disable_rollback=False)
            case "snapshot":
                return lambda: api.request_json("POST", f"{stack}/snapshots", {"name": name})
            case "restore":
                snapshot = self._snapshot(stack)
                self._update(stack, one_thing(value="second"))
                return lambda: api.request_json("POST", f"{snapshot}/restore")
            case "resume":
                api.run_action(stack, "suspend")
                api.wait(stack, "SUSPEND_COMPLETE")
        return lambda: api.run_action(stack, operation)

    def _finished_stacks(self):
        fields = templates.EVERYTHING_FIELDS
        stack = self._create("everything", templates.everything("hello"), ends="UPDATE_COMPLETE", **fields)
        self._snapshot(stack)
        self._update(stack, templates.everything("goodbye", removed=["0"]), **fields)
        self._create("local", templates.local_types())
        self._create("network", templates.network("network"))
        self._snapshot(self._create("volume", templates.volume("volume"), ends="SNAPSHOT_COMPLETE"))
        (existing,) = self.cloud.named("create-complete.thing")
        self._create("external", template({"thing": {"type": "Acme::Thing", "external_id": existing["id"]}}))

        self.cloud.duplicated.add("create:duplicate.thing")
        self._create("duplicate", one_thing())

        config = self.api.request_json("POST", "/software_configs", {"name": "by-api", "config": "true"})
        deployment = {"config_id": config["software_config"]["id"], "server_id": "by-api", "action": "CREATE"}
        self.api.request_json("POST", "/software_deployments", deployment)

    def _failed_stacks(self):
        stack = self._create("drifted", one_thing(), ends="CHECK_FAILED")
        self.cloud.named("drifted.thing")[0]["value"] = "changed by hand"
        self.api.run_action(stack, "check")
        self.api.wait(stack, "CHECK_FAILED")

        stack = self._create("repairable", one_thing("Acme::Port"), ends="UPDATE_FAILED")
        self.cloud.failing.add("update:repairable.thing")
        self._update(stack, one_thing("Acme::Port", value="second"), "UPDATE_FAILED")

        stack = self._create("nested-failure", nested_thing(label="nested-failure"), ends="UPDATE_FAILED")
        self.cloud.failing.add("update:nested-failure")
        self._update(stack, nested_thing(label="nested-failure", value="second"), "UPDATE_FAILED")

        stack = self._create("unhealthy", nested_thing(label="unhealthy"))
        self.api.request_json("PATCH", f"{stack}/resources/child", {"mark_unhealthy": True})

    def _replacements(self):
        new = {"image": "new"}
        for name, action, first, changes in [
            ("background", "delete", {"cleanup": "background"}, new),
            ("cleanup-postponed", "delete", {"cleanup": "background"}, new),
            ("deferred", "delete", {}, new),
            ("delete-first-deleting", "delete", {"cleanup": "delete_first"}, new),
            ("delete-first-creating", "create", {"cleanup": "delete_first"}, new),
            ("declined-update", "create", {}, {"value": "incompatible"}),
            ("preparing", "prepare_replace", {"type_name": "Acme::Port"}, new),
            ("prepared", "create", {"type_name": "Acme::Port"}, new),
        ]:
            stack = self._create(name, one_thing(**first), ends="UPDATE_COMPLETE")
            self._hold(f"{action}:{name}.thing", self.api.update, stack, one_thing(**first, **changes))

        # An operation interrupts the clean-up in the background, which is owed again afterwards.
        self._hold(
            "read:cleanup-postponed.thing", self.api.run_action, self.stacks["cleanup-postponed"], "check"
        )
        self.expected["cleanup-postponed"] = "CHECK_COMPLETE"

        stack = self._create("converging", one_thing(), ends="UPDATE_COMPLETE")
        self.cloud.named("converging.thing")[0]["value"] = "changed by hand"
        self._hold("read:converging.thing", self.api.update, stack, one_thing(), converge=True)

    def _groups(self):
        stack = self._create("rolling", templates.rolling_group("first"), ends="UPDATE_COMPLETE")
        self._hold("update:roll-1", self.api.update, stack, templates.rolling_group("second"))

        stack = self._create("cooldown", templates.scaling_group("cooldown", NINETEEN_YEARS_IN_SECONDS))
        self.api.request_json("POST", f"{stack}/resources/grow/signal")
        eventually(lambda: self.api.outputs(stack)["size"] == 2, "the group to grow")

        stack = self._create("dependent", templates.scaling_group("dependent"))
        self._hold(
            "create:dependent.balancer", self.api.request_json, "POST", f"{stack}/resources/grow/signal"
        )

        # Operations on nested stacks wait in the queue until the scaling has ended.
        body = templates.scaling_group("scaling")
        for name in ("updated", "abandoned"):
            body["resources"][name] = nested_thing(label=f"scaling.{name}")["resources"]["child"]
        stack = self._create("scaling", body)
        self._hold("create:scaling", self.api.request_json, "POST", f"{stack}/resources/grow/signal")
        self.api.request_json("DELETE", f"{self._nested_stack(stack, 'abandoned')}/abandon")
        second = one_thing(label="scaling.updated", value="second")
        minutes = NINETEEN_YEARS_IN_SECONDS // 60
        self.api.update(self._nested_stack(stack, "updated"), second, timeout_mins=minutes)

    def _nested_stack(self, stack, name):
        (url,) = (
            link["href"] for link in self.api.resources(stack)[name]["links"] if link["rel"] == "nested"
        )
        return url[url.index("/stacks/") :]

    def _waits_and_checkpoints(self):
        with self.installation.client(GUEST_TOKEN) as guest:
            stack = self._start("waits", templates.waits(), api=guest)
        self.api.wait_resource(stack, "wait", "CREATE_IN_PROGRESS")
        url = self.api.request_json("GET", f"{stack}/resources/handle")["resource"]["attributes"]["endpoint"]
        signal = {"id": "first", "data": "before the upgrade"}
        httpx.post(self.installation.local_url(url), json=signal, trust_env=False).raise_for_status()

        self._start("hook", one_thing(), environment=_hook("pre-create"))
        stack = self._create(
            "post-delete-hook", one_thing(), environment=_hook("post-delete"), ends="DELETE_COMPLETE"
        )
        self._hold("delete:post-delete-hook.thing", self.api.delete_stack, stack)
        timers = {
            "test": resource("OS::Heat::TestResource", action_wait_secs={"create": 3600}),
            "delay": resource("OS::Heat::Delay", min_wait=3600),
        }
        self._start("timers", template(timers))
        self._start("local-in-progress", templates.slow_local_types())

    def _openstack_checkpoints(self):
        self._hold(
            "create:network-creating", self._start, "network-creating", templates.network("network-creating")
        )
        self._hold(
            "create:volume-creating", self._start, "volume-creating", templates.volume("volume-creating")
        )
        stack = self._create("volume-extending", templates.volume("extending"), ends="UPDATE_COMPLETE")
        self._hold("os-extend:extending", self.api.update, stack, templates.volume("extending", size=2))
        stack = self._create("volume-deleting", templates.volume("deleting"), ends="DELETE_COMPLETE")
        self._hold("delete:deleting", self.api.delete_stack, stack)

    def _prepare_later_steps(self):
        for name, ends in {
            "update": "UPDATE_COMPLETE",
            "delete": "DELETE_COMPLETE",
            "abandon": "DELETE_COMPLETE",
            "check": "CHECK_COMPLETE",
            "suspend": "SUSPEND_COMPLETE",
            "resume": "RESUME_COMPLETE",
            "snapshot": "SNAPSHOT_COMPLETE",
            "restore": "RESTORE_COMPLETE",
            "delete-snapshot": "SNAPSHOT_COMPLETE",
            "rollback": "ROLLBACK_COMPLETE",
            "mark": "CREATE_COMPLETE",
            "abandon-resource": "CREATE_COMPLETE",
        }.items():
            self._create(f"unread-{name}", one_thing(), ends=ends)
        stacks = self.stacks
        self._export = self._abandoned("before-unread-adopt", label="unread-adopt.thing")
        self._snapshots = {
            name: self._snapshot(stacks[name]) for name in ("unread-restore", "unread-delete-snapshot")
        }
        self._update(stacks["unread-restore"], one_thing(value="second"))
        self.api.run_action(stacks["unread-resume"], "suspend")
        self._hold(
            "update:unread-rollback.thing",
            self.api.update,
            stacks["unread-rollback"],
            one_thing(value="second"),
        )
        self._create("unread-scale", templates.scaling_group("unread-scale"))
        self._start("unread-hook", one_thing(), environment=_hook("pre-create"))
        self._start("unread-cancel", one_thing(), environment=_hook("pre-create"), ends="CREATE_FAILED")
        for name in ("unread-success", "cancelled-attempt"):
            self._hold(f"create:{name}.thing", self._start, name, one_thing())
        self._hold(
            "create:unread-failure.thing", self._start, "unread-failure", one_thing(), ends="CREATE_FAILED"
        )

        # The executor stops before it learns the id, so only the create token leads to this object.
        self.cloud.unanswered.add("create:unanswered.thing")
        self._start("unanswered", template({"thing": thing()}))
        eventually(lambda: "create:unanswered.thing" in self.cloud.waiting, "the unanswered create")
