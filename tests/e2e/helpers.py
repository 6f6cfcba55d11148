"""Steps that several end-to-end stories share."""

import sys
from pathlib import Path

import httpx

from stoker_cli.local.downloads import run_tool
from stoker_cli.template_files import collect_template_files

EXAMPLES = Path(__file__).parents[2] / "examples"
BIN = Path(sys.executable).parent


def example(template, *environments, **parameters):
    """The fields of a request for an example, as the `stoker` command gathers them."""
    return {
        **collect_template_files(EXAMPLES / template, [EXAMPLES / each for each in environments]),
        "parameters": parameters,
    }


def ref(name):
    return {"get_resource": name}


def crash(site, *names):
    """SIGKILL, and a fresh process in its place, as a supervisor would start one."""
    for name in names:
        site[name].kill()
    site.start()


def post(url, body=None):
    """A plain POST, with no token."""
    return httpx.post(url, json=body, trust_env=False, verify=False, timeout=60)


def nested_path(resource):
    link = next(each["href"] for each in resource["links"] if each["rel"] == "nested")
    return link[link.index("/stacks/") :]


def by_path(api, stack):
    return {
        row["path"]: row for row in api.request_json("GET", f"{stack}/resources", nested_depth=5)["resources"]
    }


def pip(verb, *words):
    run_tool([sys.executable, "-m", "pip", verb, "--quiet", "--no-deps", *words])
