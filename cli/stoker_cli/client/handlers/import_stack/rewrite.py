"""Gives the alarms of an imported stack Stoker's signal URLs."""

from stoker_cli.client.errors import ClientError
from stoker_cli.client.handlers.import_stack import verify
from stoker_cli.client.handlers.import_stack.model import Job, Result
from stoker_cli.client.heat_export import stacks

_OWNER_UPDATES = "Its owner can rewrite the alarms with: stoker stack update NAME --existing --converge"


def rewrite(job: Job) -> Result:
    """Update the stack with its owner's credentials, if that would change nothing but its alarms.

    The imported definition already has the new URLs, so the old ones are drift, which the update repairs.
    """
    record = job.verified_record()
    notes = record.read_notes()
    alarms = {path for url in notes.urls for path in url.alarms}
    if record.deleted or not alarms:
        return Result.of("nothing to rewrite", record)
    if record.needs_credentials:
        raise ClientError("it has no credentials yet", "Its owner must check or update it first.")
    if changes := verify.predicted_changes(job.stoker, job.stack):
        raise ClientError(f"an update would also change {verify.describe(changes)}", _OWNER_UPDATES)
    if (state := stacks.wait_until_idle(job.stoker, job.stack)["stack_status"]).startswith("SUSPEND"):
        raise ClientError(f"it is {state}, and an update would resume it")
    job.stoker.request("POST", f"{job.stack.url}/actions", {"check": None})
    stacks.wait_until_idle(job.stoker, job.stack)
    leaves = [node for node in stacks.walk(stacks.read_tree(job.stoker, job.stack)) if node.members is None]
    drifted = {node.path for node in leaves if node.listed["resource_status"] != "CHECK_COMPLETE"}
    if others := sorted(drifted - alarms):
        raise ClientError(f"its check also fails for {verify.some(others)}", _OWNER_UPDATES)
    if drifted:
        job.stoker.request("PATCH", job.stack.url, {"converge": True})
        if (updated := stacks.wait_until_idle(job.stoker, job.stack))["stack_status"] != "UPDATE_COMPLETE":
            raise ClientError(f"the update failed: {updated['stack_status_reason']}")
    for url in notes.urls:
        url.alarms = []
    job.save(record.origin, record.state, notes)
    return Result.of("rewritten", record, notes)
