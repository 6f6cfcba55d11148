"""Rally's `HeatStacks` scenarios, unmodified."""

import json
import os
import subprocess

from tests.cloud.rig import seed
from tests.e2e.helpers import ref
from tests.support.client import template

SERVER = {
    "type": "OS::Nova::Server",
    "properties": {"flavor": "m1.tiny", "image": "cirros", "networks": [{"allocate_network": "none"}]},
}
PLAIN = template(
    {"word": {"type": "OS::Heat::RandomString"}, "net": {"type": "OS::Neutron::Net"}},
    outputs={"word": {"value": {"get_attr": ["word", "value"]}}},
)
_POLICY = {
    "auto_scaling_group_id": ref("group"),
    "adjustment_type": "change_in_capacity",
    "scaling_adjustment": 1,
}
SCALING = template(
    {
        "group": {
            "type": "OS::Heat::AutoScalingGroup",
            "properties": {"min_size": 1, "max_size": 2, "resource": SERVER},
        },
        "up": {"type": "OS::Heat::ScalingPolicy", "properties": _POLICY},
    },
    outputs={"up": {"value": {"get_attr": ["up", "alarm_url"]}}},
)
_WAITS = ("create", "delete", "check", "update", "suspend", "resume", "snapshot", "restore", "scale")


def scenario_arguments(folder):
    def saved(name, content):
        (folder / name).write_text(json.dumps(content))
        return str(folder / name)

    plain = {"template_path": saved("plain.json", PLAIN)}
    grown = PLAIN | {"resources": PLAIN["resources"] | {"more": {"type": "OS::Heat::RandomString"}}}
    return {
        "create_and_list_stack": plain,
        "create_and_delete_stack": plain,
        "create_check_delete_stack": plain,
        "create_update_delete_stack": plain | {"updated_template_path": saved("grown.json", grown)},
        "create_suspend_resume_delete_stack": plain,
        "create_snapshot_restore_delete_stack": plain,
        "create_stack_and_scale": {
            "template_path": saved("scaling.json", SCALING),
            "output_key": "up",
            "delta": 1,
        },
        "create_stack_and_show_output": plain | {"output_key": "word"},
        "create_stack_and_show_output_via_API": plain | {"output_key": "word"},
        "create_stack_and_list_output": plain,
        "create_stack_and_list_output_via_API": plain,
        "list_stacks_and_resources": {},
        "list_stacks_and_events": {},
    }


def test_every_scenario_passes(consumers, project, tmp_path):
    options = [f"heat_stack_{wait}_poll_interval = 0.3" for wait in _WAITS]
    options += [f"heat_stack_{wait}_prepoll_delay = 0" for wait in ("create", "update")]
    config = ["[database]", f"connection = sqlite:///{tmp_path}/rally.db", "[openstack]", *options]
    (tmp_path / "rally.conf").write_text("\n".join(config))

    def rally(*words):
        command = [consumers / "bin/rally", f"--config-file={tmp_path}/rally.conf", *words]
        environ = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        ran = subprocess.run(command, env=environ, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, (ran.stdout + ran.stderr)[-6000:]
        return ran.stdout

    auth = seed.login(project.name, project.name)["auth"]
    user = {key: auth[key] for key in ("username", "password", "project_name")}
    user |= {"user_domain_name": "Default", "project_domain_name": "Default"}
    platform = {"auth_url": auth["auth_url"], "region_name": "RegionOne", "users": [user]}
    (tmp_path / "spec.json").write_text(json.dumps({"existing@openstack": platform}))
    stacks = {"stacks": {"stacks_per_tenant": 2, "resources_per_stack": 3}}
    task = {
        f"HeatStacks.{name}": [
            {"args": arguments, "runner": {"type": "serial"}, "context": {} if arguments else stacks}
        ]
        for name, arguments in scenario_arguments(tmp_path).items()
    }
    (tmp_path / "task.json").write_text(json.dumps(task))

    rally("db", "create")
    rally("env", "create", "--name=test", "--spec=spec.json")
    rally("task", "start", "task.json")

    (report,) = json.loads(rally("task", "report", "--json"))["tasks"]
    workloads = [workload for subtask in report["subtasks"] for workload in subtask["workloads"]]
    errors = {next(iter(each["scenario"])): [one["error"] for one in each["data"]] for each in workloads}
    assert errors == {name: [[]] for name in task}
    assert project.objects() == {}
