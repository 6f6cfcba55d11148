"""Helpers that several end-to-end tests share."""

import sys
from pathlib import Path

import httpx

from stoker_cli.local.downloads import run_tool
from stoker_cli.template_files import collect_template_files

EXAMPLES = Path(__file__).parents[2] / "examples"
BIN = Path(sys.executable).parent


def example_request(template, *environments, **parameters):
    """Return the fields of a request for an example template, collected as the `stoker` command does."""
    return {
        **collect_template_files(EXAMPLES / template, [EXAMPLES / each for each in environments]),
        "parameters": parameters,
    }


def ref(name):
    return {"get_resource": name}


def kill_and_restart(e2e_cluster, *names):
    """Send SIGKILL to the named services, and start new processes as a supervisor would."""
    for name in names:
        e2e_cluster[name].kill()
    e2e_cluster.start()


def anonymous_post(url, body=None):
    """Send a POST with no token."""
    return httpx.post(url, json=body, trust_env=False, verify=False, timeout=60)


def nested_stack_path(resource):
    """Return the API path of a container's nested stack."""
    link = next(each["href"] for each in resource["links"] if each["rel"] == "nested")
    return link[link.index("/stacks/") :]


def resources_by_path(api, stack):
    """Return the resources of a stack and its nested stacks, by path."""
    return {
        row["path"]: row for row in api.request_json("GET", f"{stack}/resources", nested_depth=5)["resources"]
    }


def pip(verb, *words):
    run_tool([sys.executable, "-m", "pip", verb, "--quiet", "--no-deps", *words])
