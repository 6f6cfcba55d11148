"""Moves stacks from a real Heat, and back. `TEST_MIGRATION_STACKS` sets the size of the bulk move."""

import json
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import yaml

from stoker_cli.client.api import ApiClient
from stoker_cli.client.errors import ErrorResponse
from tests.cloud.project import TIMEOUT_SECONDS, Project
from tests.cloud.rig import cloud, optional, seed
from tests.support.client import Client, template
from tests.support.commands import STOKER
from tests.support.servers import unique_name
from tests.support.shell import run_in_process
from tests.support.waiting import eventually

STACKS = int(os.environ.get("TEST_MIGRATION_STACKS", "6"))
HEAT_URL = f"http://127.0.0.1:{optional.SERVICES['heat'].port}"

NET, RANDOM = {"type": "OS::Neutron::Net"}, {"type": "OS::Heat::RandomString"}
CHILD = template({"net": NET, "key": RANDOM}, outputs={"key": {"value": {"get_attr": ["key", "value"]}}})
SERVER = {
    "template": template(
        {
            "net": NET,
            "subnet": {
                "type": "OS::Neutron::Subnet",
                "properties": {"network": {"get_resource": "net"}, "cidr": "10.0.0.0/24"},
            },
            "server": {
                "type": "OS::Nova::Server",
                "properties": {
                    "flavor": "m1.tiny",
                    "image": "cirros",
                    "networks": [{"subnet": {"get_resource": "subnet"}}],
                    "metadata": {"stack": {"get_param": "OS::stack_id"}},
                    "user_data_format": "SOFTWARE_CONFIG",
                },
            },
        },
        outputs={"address": {"value": {"get_attr": ["server", "first_address"]}}},
    )
}
NESTED = {
    "template": template(
        {
            "group": {
                "type": "OS::Heat::ResourceGroup",
                "properties": {"count": 1, "resource_def": {"type": "child.yaml"}},
            }
        },
        outputs={"keys": {"value": {"get_attr": ["group", "key"]}}},
    ),
    "files": {"child.yaml": json.dumps(CHILD)},
}
HIDDEN = {
    "template": template(
        {"key": RANDOM | {"properties": {"salt": {"get_param": "secret"}}}},
        parameters={"secret": {"type": "string", "hidden": True}},
    ),
    "parameters": {"secret": "open sesame"},
}
SCALING_RESOURCES = {
    "group": {
        "type": "OS::Heat::AutoScalingGroup",
        "properties": {"min_size": 1, "max_size": 3, "resource": NET},
    },
    "up": {
        "type": "OS::Heat::ScalingPolicy",
        "properties": {
            "auto_scaling_group_id": {"get_resource": "group"},
            "scaling_adjustment": 1,
            "adjustment_type": "change_in_capacity",
        },
    },
}
LIGHT = [{"template": template({"net": NET})}, *[{"template": template({"key": RANDOM})}] * 3]
HEAVY = [SERVER, NESTED, HIDDEN, {"template": template(SCALING_RESOURCES)}]


def definition_of(number):
    """Return the request for a stack. Four in each hundred are not light."""
    return HEAVY[number % 100] if number % 100 < len(HEAVY) else LIGHT[number % len(LIGHT)]


@pytest.fixture(scope="module")
def engine(make_module_cluster, tmp_path_factory):
    """A Stoker that passes requests on to Heat. Neither is in the catalog, so clients name their endpoint."""
    cloud.add("heat")
    seed.add_stack_domain()
    seed.add_project(user := unique_name(), "service")
    clouds = tmp_path_factory.mktemp("stoker") / "clouds.yaml"
    clouds.write_text(yaml.safe_dump({"clouds": {"stoker": seed.login(user, user)}}))
    env = {"OS_CLIENT_CONFIG_FILE": str(clouds), "STOKER_KEYSTONE_CLOUD": "stoker"}
    return make_module_cluster(env=env, heat_url=HEAT_URL)


class Tenant(Project):
    """A project with a client of each engine. Its `openstack` command uses Stoker's endpoint."""

    def __init__(self, folder, engine, role="member"):
        super().__init__(folder, role)
        self.heat, self.api = (
            Client(f"{root}/v1/{self.id}", self.sdk.auth_token) for root in (HEAT_URL, engine.root_url)
        )
        for client in (self.heat, self.api):
            client.wait = partial(client.wait, timeout=TIMEOUT_SECONDS)
        self.heat.timeout = TIMEOUT_SECONDS  # With many stacks, Heat is slow to answer.
        entry = {"auth_type": "admin_token", "auth": {"endpoint": self.api.url, "token": self.api.token}}
        Path(self.environ["OS_CLIENT_CONFIG_FILE"]).write_text(yaml.safe_dump({"clouds": {"mine": entry}}))
        self.command_environ = {
            "STOKER_URL": self.api.url,
            "STOKER_TOKEN": self.api.token,
            "HEAT_TOKEN": self.api.token,
        }

    def create_in_heat(self, name, definition):
        self.heat.wait(stack := self.heat.create(**definition, name=name))
        return stack

    def run_import(self, *words):
        """Run `stoker import` as this project's user, and return the report's entries by name."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.command_environ.items():
                patch.setenv(name, value)
            result = run_in_process("import", "--from-heat", self.heat.url, "--format", "json", *words)
        assert result.out, result.err
        return {entry["name"]: entry for entry in json.loads(result.out)["stacks"]}

    def state(self):
        """Return the project's objects in full, with their revision numbers and times of change."""
        lists = [self.network.networks, self.network.subnets, self.network.ports]
        found = [each for listed in lists for each in listed(project_id=self.id)] + self.live_servers()
        return {each.id: each.to_dict(computed=False) for each in found}

    def stacks_in_heat(self):
        return self.heat.request_json("GET", "/stacks", show_nested=True, tenant=self.id)["stacks"]


@pytest.fixture
def make_tenant(engine, tmp_path):
    """Makes projects. Their stacks are removed from Heat afterwards, so that no later move finds them."""
    made = []

    def make(role="member"):
        made.append(Tenant(tmp_path, engine, role))
        return made[-1]

    yield make
    for tenant in made:
        for stack in tenant.heat.request_json("GET", "/stacks", tenant=tenant.id)["stacks"]:
            tenant.heat.delete(f"/stacks/{stack['stack_name']}/{stack['id']}")
        tenant.heat.close()
        tenant.api.close()


def outcomes(entries):
    assert [entry["reasons"] for entry in entries.values() if entry["failed"]] == []
    return Counter(entry["outcome"] for entry in entries.values())


def test_all_stacks_move_in_one_command_that_is_killed_halfway_and_no_object_changes(make_tenant, tmp_path):
    operator = make_tenant("admin")
    tenants = [make_tenant(), make_tenant(), operator]
    with ThreadPoolExecutor(4) as pool:
        paths = list(
            pool.map(lambda n: tenants[n % 3].create_in_heat(f"s{n}", definition_of(n)), range(STACKS))
        )
    owner, server_stack, scaling_stack = tenants[0], paths[0], paths[3]
    before = [tenant.state() for tenant in tenants]
    trusts = {trust.id for trust in seed.connect().identity.trusts()}
    if STACKS <= 20:
        assert outcomes(operator.run_import("--all-projects", "--survey")) == {"can move": STACKS}

    report = tmp_path / "report.json"
    command = [*STOKER, "import", "--from-heat", operator.heat.url, "--all-projects", "--report", report]
    options = {"env": os.environ | operator.command_environ, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as first:
        progress = [first.stderr.readline() for _ in range(STACKS // 2)]
        first.kill()
    assert progress[-1].startswith(f"[{STACKS // 2}/{STACKS}]"), progress
    second = subprocess.run(command, stdout=subprocess.PIPE, **options)
    assert second.returncode == 0, second.stdout + second.stderr

    entries = {entry["name"]: entry for entry in json.loads(report.read_text())["stacks"]}
    counts = outcomes(entries)
    print(f"The second run: {dict(counts)}")
    assert (counts["moved"] + counts["already moved"], counts["moved"] > 0) == (STACKS, True)
    assert counts["already moved"] >= STACKS // 2
    assert [tenant.state() for tenant in tenants] == before
    assert {(each["needs_credentials"], each["id"] == each["origin"]) for each in entries.values()} == {
        (True, True)
    }
    assert [each["warnings"] for each in entries.values() if each["warnings"]] == []
    made = [trust for trust in seed.connect().identity.trusts() if trust.id not in trusts]
    assert not [trust for trust in made if trust.project_id in {tenant.id for tenant in tenants}]
    assert [(url["kind"], url["guests"]) for url in entries["s0"]["urls"]] == [("metadata", ["server"])]
    assert {(url["resource"], url["kind"]) for url in entries["s3"]["urls"]} == {("up", "signal")}
    assert "Signature" not in report.read_text()
    assert tenants[1].api.outputs(paths[1]) == tenants[1].heat.outputs(paths[1])
    assert "cannot scale or repair" in owner.api.post(f"{scaling_stack}/resources/up/signal").text

    assert outcomes(operator.run_import("--all-projects", "--release")) == {"released": STACKS}
    assert [tenant.stacks_in_heat() for tenant in tenants] == [[], [], []]
    assert [tenant.state() for tenant in tenants] == before

    owner.api.run_action(scaling_stack, "check")
    owner.api.wait(scaling_stack, "CHECK_COMPLETE")
    networks = owner.counts()["networks"]
    owner.api.request_json("POST", f"{scaling_stack}/resources/up/signal")
    eventually(lambda: owner.counts()["networks"] == networks + 1, timeout=TIMEOUT_SECONDS)
    objects = {row["physical_resource_id"] for row in owner.api.resources(server_stack).values()}
    owner.api.delete_stack(server_stack)
    owner.api.wait(server_stack, "DELETE_COMPLETE")
    assert objects <= before[0].keys() - owner.state().keys()


def test_the_openstack_command_reaches_the_stacks_of_both_engines(make_tenant, tmp_path):
    user = make_tenant()
    old = user.create_in_heat("old", HIDDEN)
    user.api.wait(user.api.create(template(), name="new"))

    assert user.openstack("stack", "list", "-f", "value", "-c", "Stack Name").split() == ["new", "old"]
    assert "UPDATE_COMPLETE" in user.openstack(
        "stack", "update", "--wait", "--existing", "--parameter", "secret=other", "old"
    )
    assert user.heat.show(old)["stack_status"] == "UPDATE_COMPLETE"
    assert user.api.resources("/stacks/old")["key"]["links"][0]["href"].startswith(user.api.url)
    assert user.api.post("/stacks", json={"stack_name": "old", "template": template()}).status_code == 409
    user.openstack("stack", "delete", "--wait", "--yes", "old")
    assert user.heat.show(old)["stack_status"] == "DELETE_COMPLETE"


def test_a_wrong_hidden_value_is_refused_by_a_preview_when_heat_will_not_export(make_tenant, monkeypatch):
    user = make_tenant()
    user.create_in_heat("hidden", HIDDEN)
    send = ApiClient.request

    def without_export(client, method, path, *more, **named):
        if path.endswith("/export"):
            raise ErrorResponse(400, "Stack Abandon is not supported.")
        return send(client, method, path, *more, **named)

    monkeypatch.setattr(ApiClient, "request", without_export)
    surveys = [
        user.run_import("hidden", "--survey", *words)["hidden"]
        for words in ([], ["-P", "secret=a guess"], ["-P", "secret=open sesame"])
    ]
    assert [entry["outcome"] for entry in surveys] == ["cannot move", "cannot move", "can move"]
    assert "it would change key" in surveys[1]["reasons"][0]
    assert "could not confirm" in surveys[2]["warnings"][0]


def test_a_release_removes_the_nested_stacks_that_retain_left_in_heat(make_tenant):
    user = make_tenant()
    retained = template({"child": {"type": "child.yaml", "deletion_policy": "Retain"}})
    stack = user.create_in_heat("retained", {"template": retained, "files": NESTED["files"]})
    before = user.state()
    assert outcomes(user.run_import("--all")) == {"moved": 1}
    user.heat.delete_stack(stack)
    user.heat.wait(stack, "DELETE_COMPLETE")
    eventually(lambda: len(user.stacks_in_heat()) == 1, timeout=TIMEOUT_SECONDS)

    assert outcomes(user.run_import("--all", "--release")) == {"released": 1}
    assert (user.stacks_in_heat(), user.state()) == ([], before)


def test_a_released_stack_returns_to_heat_which_then_manages_its_objects(make_tenant):
    user = make_tenant()
    resources = SERVER["template"]["resources"] | NESTED["template"]["resources"]
    definition = NESTED | {"template": NESTED["template"] | {"resources": resources}}
    outputs = user.heat.outputs(user.create_in_heat("shop", definition))
    before = user.state()
    assert outcomes(user.run_import("--all")) == {"moved": 1}
    assert outcomes(user.run_import("shop", "--release")) == {"released": 1}

    assert outcomes(user.run_import("shop", "--back")) == {"returned": 1}
    (listed,) = user.api.request_json("GET", "/stacks")["stacks"]
    assert (listed["in_heat"], listed["stack_status"]) == (True, "ADOPT_COMPLETE")
    returned = f"/stacks/shop/{listed['id']}"
    assert (user.heat.outputs(returned), user.state()) == (outputs, before)
    user.api.delete_stack(returned)
    user.heat.wait(returned, "DELETE_COMPLETE")
    assert user.objects() == {}


def test_alarms_get_stokers_urls_only_when_asked_and_with_the_owners_credentials(make_tenant):
    cloud.add("aodh")
    user, operator = make_tenant(), make_tenant("admin")
    alarm = {"event_type": "busy", "alarm_actions": [{"get_attr": ["up", "alarm_url"]}]}
    resources = SCALING_RESOURCES | {"alarm": {"type": "OS::Aodh::EventAlarm", "properties": alarm}}
    stack = user.create_in_heat("web", {"template": template(resources)})
    alarm_id = user.heat.resources(stack)["alarm"]["physical_resource_id"]

    def actions():
        url = f"{optional.SERVICES['aodh'].url}/v2/alarms/{alarm_id}"
        return user.sdk.session.get(url).json()["alarm_actions"]

    old_actions = actions()
    entry = operator.run_import("--project", user.id)["web"]
    assert [url["alarms"] for url in entry["urls"] if old_actions[0].startswith(url["url"])] == [["alarm"]]
    assert "no credentials yet" in operator.run_import("--project", user.id, "--rewrite")["web"]["reasons"][0]
    user.api.run_action(stack, "check")
    user.api.wait(stack, "CHECK_FAILED")
    assert actions() == old_actions
    before = user.state()

    assert outcomes(operator.run_import("--project", user.id, "--rewrite")) == {"rewritten": 1}
    new_url = user.api.request_json("GET", f"{stack}/resources/up")["resource"]["attributes"]["alarm_url"]
    assert (actions(), user.state()) == ([new_url], before)
