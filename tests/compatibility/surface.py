"""Describes the public surface of one version of Stoker, as JSON.

Whatever may grow is a map, in which `views.losses` allows new keys. Whatever is frozen is a list or a scalar.
Descriptions and messages are left out, because their words may change.
"""

import json
import re
import subprocess
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.cloud import Cloud
from tests.compatibility.installation import DATA_FOLDER, WORK_FOLDER, Installation, empty_work_folder
from tests.compatibility.templates import one_thing, resource
from tests.support.client import template


def describe(*, checkout, python, command, plugin_folder, defined_only=False):
    """Return the surface by section. `python` and `command` run the version that is in `checkout`."""
    script = [python, "-P", Path(__file__).with_name("python_surface.py")]
    surface = json.loads(subprocess.check_output(script + ["--defined-only"] * defined_only))
    surface |= {"settings": _settings(checkout), "alerts": _alerts(checkout), "events": _events(checkout)}
    with empty_work_folder(), Cloud() as cloud:
        installation = Installation(command, plugin_folder, cloud)
        with installation.embedded() as metrics_url, installation.client() as api:
            stack = api.create(_sample_template(), "sample")
            api.wait(stack)
            return surface | {
                "routes": _routes(api.get(f"{installation.root_url}/openapi.json").json()),
                "types": _types(api),
                "errors": _errors(installation, api, stack),
                "command_output": _command_output(installation),
                "metrics": _metrics(metrics_url),
                "log_fields": _log_fields(),
                "env_file": _names(re.findall(r"^(\w+)=", (DATA_FOLDER / "env").read_text(), re.MULTILINE)),
            }


def _names(names):
    return dict.fromkeys(sorted(names), True)


def _sample_template():
    sample = one_thing()
    sample["resources"]["handle"] = resource("OS::Heat::WaitConditionHandle")
    return sample


def _settings(checkout):
    """Return each variable's default from the settings page, which is generated from the code."""
    rows = re.findall(
        r"^\| `(STOKER_\w+)` \|([^|]*)\|", (checkout / "docs/settings.md").read_text(), re.MULTILINE
    )
    return {variable: default.strip(" `") for variable, default in rows}


def _alerts(checkout):
    groups = yaml.safe_load((checkout / "deploy/monitoring/alerts.yml").read_text())["groups"]
    return {rule["alert"]: rule.get("labels", {}) for group in groups for rule in group["rules"]}


def _events(checkout):
    folder = checkout / "docs/schemas"
    channels = yaml.safe_load((folder / "asyncapi.yaml").read_text())["channels"].values()
    schemas = {path.name: _without_words(json.loads(path.read_text())) for path in folder.glob("*.v*.json")}
    return schemas | {"topics": _names(channel["address"] for channel in channels)}


def _without_words(value):
    """Drop descriptions and titles, but keep a property that has such a name."""
    if isinstance(value, list):
        return [_without_words(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_words(item)
        for key, item in value.items()
        if not (key in ("description", "title") and isinstance(item, str))
    }


def _routes(document):
    def body_fields(schema):
        if "$ref" in schema:
            return body_fields(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        alternatives = [name for option in schema.get("anyOf", ()) for name in body_fields(option)]
        return [*schema.get("properties", ()), *alternatives]

    def describe_route(operation):
        parameters = operation["parameters"]
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        return {
            "parameters": {f"{it['name']} in {it['in']}": it["schema"].get("default") for it in parameters},
            "required": sorted(it["name"] for it in parameters if it.get("required")),
            "body": _names(body_fields(body.get("schema", {}))),
            "statuses": _names(operation["responses"]),
            "needs_token": bool(operation["security"]),
        }

    return {
        f"{method.upper()} {path}": describe_route(operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def _types(api):
    """Return what the API says of each type, the groups included."""

    def describe_properties(properties):
        return {
            name: {"default": None, "constraints": []}
            | _without_words(item)
            | {"schema": describe_properties(item.get("schema", {}))}
            for name, item in properties.items()
        }

    schemas = (
        api.request_json("GET", f"/resource_types/{name}")
        for name in api.request_json("GET", "/resource_types")["resource_types"]
    )
    return {
        schema["resource_type"]: {
            "properties": describe_properties(schema["properties"]),
            "required": sorted(name for name, item in schema["properties"].items() if item["required"]),
            "attributes": _without_words(schema["attributes"]),
        }
        for schema in schemas
    }


def _errors(installation, api, stack):
    """Return the status and error type with which each of some wrong requests is refused."""
    config = api.request_json("POST", "/software_configs", {"config": "true"})["software_config"]["id"]
    api.request_json("POST", "/software_deployments", {"config_id": config, "server_id": "server"})
    busy = api.create(template({"wait": resource("OS::Heat::Delay", min_wait=3600)}), "busy")
    root, stack_id = installation.root_url, stack.rpartition("/")[2]
    cycle = template({name: {"type": "OS::Heat::None", "depends_on": other} for name, other in ("ab", "ba")})

    def create(name, body, **fields):
        return api.post("/stacks", json={"stack_name": name, "template": body, **fields})

    responses = {
        "unknown token": api.get("/stacks", headers={"X-Auth-Token": "unknown"}),
        "another project": api.get(f"{root}/v1/other/stacks", headers={"X-Auth-Token": "acme-guest"}),
        "wrong signature": api.post(f"{root}/signed/signal/{stack_id}/1/wrong"),
        "unknown route": api.get("/unknown"),
        "wrong method": api.delete("/build_info"),
        "malformed body": api.post("/stacks", content="{"),
        "malformed query": api.get("/stacks", params={"limit": "many"}),
        "unknown stack": api.get("/stacks/unknown"),
        "unknown resource": api.get(f"{stack}/resources/unknown"),
        "unknown output": api.get(f"{stack}/outputs/unknown"),
        "unknown snapshot": api.get(f"{stack}/snapshots/unknown"),
        "unknown type": api.get("/resource_types/Unknown"),
        "unknown config": api.get("/software_configs/unknown"),
        "config in use": api.delete(f"/software_configs/{config}"),
        "name in use": create("sample", template()),
        "invalid name": create("1 2", template()),
        "invalid template": create("new", template({"a": {"type": "Unknown"}})),
        "dependency cycle": create("new", cycle),
        "missing parameter": create("new", template(parameters={"p": {"type": "string"}})),
        "unknown parameter": create("new", template(), parameters={"p": 1}),
        "operation in progress": api.post(f"{busy}/actions", json={"check": None}),
        "nothing to cancel": api.post(f"{stack}/actions", json={"cancel_update": None}),
        "takes no signals": api.post(f"{stack}/resources/copy/signal"),
        "malformed signal": api.post(f"{stack}/resources/handle/signal", json=[]),
        "no such hook": api.post(f"{stack}/resources/copy/signal", json={"unset_hook": "pre-create"}),
        "signal too large": api.post(f"{stack}/resources/handle/signal", json={"data": "x" * 2**22}),
    }
    return {
        name: {
            "status": response.status_code,
            "type": response.json()["error"]["type"],
            "body": _shape(response.json()),
        }
        for name, response in responses.items()
    }


def _command_output(installation):
    """Return the keys of some commands' JSON output."""
    commands = (
        "stack list",
        "stack show sample",
        "stack resources sample",
        "stack history sample",
        "token list",
    )
    return {
        words: _shape(json.loads(installation.run(*words.split(), "--format=json"))) for words in commands
    }


def _shape(value):
    """Return the keys of a value at every level. The items of a list are merged."""
    if isinstance(value, list):
        return {key: inner for item in value for key, inner in _shape(item).items()}
    return {key: _shape(item) for key, item in value.items()} if isinstance(value, dict) else {}


def _metrics(url):
    """Return each metric's type, and the labels of those that have a sample."""
    families = text_string_to_metric_families(httpx.get(url, trust_env=False, verify=False).text)
    return {
        family.name: {"type": family.type}
        | ({"labels": sorted(family.samples[0].labels)} if family.samples else {})
        for family in families
        if family.name.startswith("stoker_") and not family.name.endswith("_created")
    }


def _log_fields():
    """Return the fields that every line of the log has."""
    lines = (WORK_FOLDER / "up.log").read_text().splitlines()
    return _names(set.intersection(*(set(json.loads(line)) for line in lines if line.startswith("{"))))
