"""Records what the API shows, and compares a later answer with the record."""

import json
from urllib.parse import quote

from tests.compatibility.installation import PUBLIC_URL

_STACK_VIEWS = ("", "/outputs", "/template", "/environment", "/files", "/export", "/events?sort_dir=asc")


def record(api):
    """Return the response to each GET that shows stored data, by its path."""
    responses = {}

    def get(path):
        responses[path] = fetch(api, path)
        return responses[path]["body"]

    get("/stacks/detail?limit=1000")
    for stack in get("/stacks?show_deleted=true&show_nested=true&limit=1000")["stacks"]:
        path = f"/stacks/{stack['stack_name']}/{stack['id']}"
        for view in _STACK_VIEWS:
            get(path + view)
        for revision in get(f"{path}/revisions").get("revisions", ()):
            get(f"{path}/revisions/{revision['number']}")
        for snapshot in get(f"{path}/snapshots").get("snapshots", ()):
            get(f"{path}/snapshots/{snapshot['id']}")
        for row in get(f"{path}/resources").get("resources", ()):
            get(f"{path}/resources/{quote(row['resource_name'])}")
            get(f"{path}/resources/{quote(row['resource_name'])}/metadata")
    for config in get("/software_configs")["software_configs"]:
        get(f"/software_configs/{config['id']}")
    for deployment in get("/software_deployments")["software_deployments"]:
        get(f"/software_deployments/{deployment['id']}")
        get(f"/software_deployments/metadata/{deployment['server_id']}")
    return responses


def fetch(api, path):
    """Return the status and body of a GET. Of a refusal only the type counts, since its words may change."""
    response = api.get(path)
    # Links start with the address that the request went to, whose port differs from run to run.
    body = json.loads(response.text.replace(api.url.partition("/v1/")[0], PUBLIC_URL))
    return {
        "status": response.status_code,
        "body": body if response.is_success else {"error": body["error"]["type"]},
    }


def losses(released, today, place=""):
    """Return a line for each part of `released` that `today` lacks or has changed. New keys are allowed."""
    if isinstance(released, dict) and isinstance(today, dict):
        released, today = _in_fixed_order(released), _in_fixed_order(today)
        missing = [f"{place}: {key!r} is missing" for key in released if key not in today]
        shared = (key for key in released if key in today)
        return missing + [
            line for key in shared for line in losses(released[key], today[key], f"{place} {key}")
        ]
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        pairs = enumerate(zip(released, today, strict=True))
        return [line for index, (old, new) in pairs for line in losses(old, new, f"{place}[{index}]")]
    if released == today and isinstance(released, bool) == isinstance(today, bool):
        return []
    return [f"{place}: was {released!r:.300}, is {today!r:.300}"]


def _in_fixed_order(record):
    """Sort `required_by`, whose order follows the places of rows on disk, which a restore changes."""
    names = record.get("required_by")
    return record | {"required_by": sorted(names)} if isinstance(names, list) else record
