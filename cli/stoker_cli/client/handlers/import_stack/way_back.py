"""Returns a stack to Heat, and makes Stoker forget it. No object changes."""

import json
import re
from collections.abc import Iterator
from typing import Final

from stoker_cli.client.api import StackRef, response_json
from stoker_cli.client.errors import ClientError
from stoker_cli.client.handlers.import_stack import verify
from stoker_cli.client.handlers.import_stack.model import ImportRecord, Job, Result
from stoker_cli.client.handlers.import_stack.release import original_of
from stoker_cli.client.heat_export import stacks
from stoker_cli.client.heat_export.export import PARAMETER_SECTIONS
from stoker_hot.values import JsonMap

_NOT_ADOPTED: Final = re.compile(
    r"::(AutoScalingGroup|InstanceGroup|ResourceChain|(Software|Structured)Deployment(Group|s))$"
)
"""The containers whose members Heat's adopt leaves out, or may."""
_KEPT_BY_ENGINE: Final = re.compile(
    r"(OS::Heat|AWS::\w+)::\w*(ScalingPolicy|WaitConditionHandle|Config|MultipartMime|Deployment|Component)$"
)
"""The types whose URLs or records an adopt does not recreate in Heat."""


def give_back(job: Job) -> Result:
    """Abandon the stack in Stoker, once Heat has a stack with the same objects."""
    record, warnings = job.record, []
    if record is not None and record.deleted:
        return Result.of("deleted in Stoker", record)
    fields = stacks.wait_until_idle(job.stoker, job.stack)
    if fields["parent"]:
        raise ClientError("it is a nested stack", "Return its root.")
    tree = stacks.read_tree(job.stoker, job.stack)
    if record is not None and record.state != "released" and original_of(job, record):
        _require_unchanged(record, stacks.fingerprint(fields, tree))
    else:
        warnings = _adopt_in_heat(job, fields, tree)
    stacks.abandon(job.stoker, job.stack)
    return Result(outcome="returned", warnings=warnings)


def _require_unchanged(record: ImportRecord, fingerprint: str) -> None:
    """Raise unless the record that Heat still has describes the stack's objects."""
    if record.state == "releasing":
        raise ClientError("its release from Heat is half done", "Run --release again, and then --back.")
    if record.is_verified and fingerprint != record.read_notes().copy_fingerprint:
        raise ClientError(
            "it has changed in Stoker, so the record that Heat still has is out of date",
            "Run --release, and then --back.",
        )


def _adopt_in_heat(job: Job, fields: JsonMap, tree: list[stacks.Node]) -> list[str]:
    """Have Heat adopt the stack's export, unless an interrupted run has, and return warnings."""
    if not fields["stack_status"].endswith("_COMPLETE") or fields["stack_status"].startswith("SUSPEND"):
        raise ClientError(f"it is {fields['stack_status']}", "Finish, repair or resume it first.")
    if job.stoker.get(f"{job.stoker.url.rpartition('/v1/')[0]}/whoami")["project"] != job.stoker.project:
        raise ClientError(
            "Heat adopts a stack with the credentials of the caller", "Its owner must run --back."
        )
    types = _resolved_types(job)
    if groups := sorted(path for path, kind in types.items() if _NOT_ADOPTED.search(kind)):
        raise ClientError(f"Heat cannot adopt the members of {verify.some(groups)}")
    if (existing := stacks.find_live(job.heat, job.stack.name)) is None:
        response = job.heat.request("POST", "/stacks", _adopt_request(job, fields))
        adopted = StackRef(job.stack.name, response_json(response)["stack"]["id"])
    elif existing["stack_status"].startswith("ADOPT") and existing["id"] != job.stack.id:
        adopted = stacks.ref_of(existing)
    else:
        raise ClientError(f'Heat has another stack named "{job.stack.name}"')
    if problem := _problem_with(job, adopted, tree):
        if existing is not None:
            raise ClientError(
                f'Heat has a stack named "{job.stack.name}", and {problem}', "Abandon it there."
            )
        stacks.abandon_with_nested(job.heat, adopted)
        raise ClientError(f"it stays in Stoker, because in Heat {problem}")
    lost = sorted(path for path, kind in types.items() if _KEPT_BY_ENGINE.match(kind))
    return [f"Heat lacks the URLs or records of {verify.some(lost)}. Replace these in Heat."] if lost else []


def _resolved_types(job: Job) -> dict[str, str]:
    preview = response_json(job.stoker.request("PATCH", f"{job.stack.url}/preview", {}))
    return {change["path"]: change["resolved_type"] for change in preview["changes"]}


def _problem_with(job: Job, adopted: StackRef, tree: list[stacks.Node]) -> str | None:
    """Wait for Heat's adopt, and say why its stack cannot take the place of Stoker's."""
    fields = stacks.wait_until_idle(job.heat, adopted)
    if fields["stack_status"] != "ADOPT_COMPLETE":
        return f"its adopt failed: {fields['stack_status_reason']}"
    if stacks.project_of(fields) != job.heat.project:
        return "it belongs to the project of HEAT_TOKEN, which is another one"
    ours, theirs = stacks.physical_ids(tree), stacks.physical_ids(stacks.read_tree(job.heat, adopted))
    different = ours.keys() ^ theirs.keys() or {
        path for path, id in ours.items() if id and id != theirs[path]
    }
    return f"it has other objects: {verify.some(sorted(different))}" if different else None


def _adopt_request(job: Job, fields: JsonMap) -> JsonMap:
    export = job.stoker.get(f"{job.stack.url}/export")
    environment = {
        key: export["environment"].get(key) or {} for key in (*PARAMETER_SECTIONS, "resource_registry")
    }
    data = {"template": export["template"], "resources": dict(_entries(export["resources"]))}
    return {
        "stack_name": job.stack.name,
        "adopt_stack_data": json.dumps(data),
        "files": export["files"],
        "environment": environment,
        "disable_rollback": True,  # Heat's rollback of an adopt would delete the objects.
        **{key: fields[key] for key in ("tags", "timeout_mins") if fields[key]},
    }


def _entries(resources: JsonMap) -> Iterator[tuple[str, JsonMap]]:
    """Yield an export's resources as Heat takes them: each has an id, and its data is text."""
    for name, entry in resources.items():
        # A random string that release a14ca22 adopted has its value only as an attribute.
        data = {"value": entry.get("attributes", {}).get("value")} | entry["resource_data"]
        kept = {
            key: data[key] for key in ("value", "private_key", "endpoint") if isinstance(data.get(key), str)
        }
        if data.get("ports"):
            kept["internal_ports"] = json.dumps([{"id": port} for port in data["ports"]])
        converted = {key: entry[key] for key in ("name", "type", "action", "status", "metadata")}
        converted |= {"resource_id": entry["resource_id"] or name, "resource_data": kept}
        if "resources" in entry:
            converted["resources"] = dict(_entries(entry["resources"]))
        yield name, converted
