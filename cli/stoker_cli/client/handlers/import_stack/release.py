"""Makes Heat forget a stack whose import is verified."""

from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_cli.client.handlers.import_stack.model import ImportRecord, Job, Result
from stoker_cli.client.heat_export import stacks
from stoker_hot.values import JsonMap


def original_of(job: Job, record: ImportRecord) -> JsonMap | None:
    """Return the details of the imported stack in Heat, or None if Heat no longer has it."""
    fields = stacks.find_live(job.heat, record.origin)
    if fields is not None and fields.get("origin") == record.origin:
        raise ClientError("--from-heat names the Stoker that holds the copy", "Give Heat's own endpoint.")
    return fields


def release(job: Job) -> Result:
    """Abandon the stack and its nested stacks in Heat, unless Heat has changed it since the import.

    If the root was removed from Heat in another way, this removes the nested stacks that were left.
    """
    record = job.verified_record()
    if record.state == "released":
        return Result.of("already released", record)
    fields = original_of(job, record)
    if fields is not None and record.state == "verified":
        _require_releasable(job, record, fields)
        job.save(record.origin, "releasing")
    original = stacks.ref_of(fields) if fields else job.stack._replace(id=record.origin)
    stacks.abandon_with_nested(job.heat, original, exists=fields is not None)
    job.save(record.origin, "released")
    return Result.of("released", record)


def _require_releasable(job: Job, record: ImportRecord, fields: JsonMap) -> None:
    original = stacks.ref_of(fields)
    if fields["stack_status"].endswith("IN_PROGRESS"):
        raise ClientError(f"in Heat, it is {fields['stack_status']}")
    if (
        stacks.fingerprint(fields, stacks.read_tree(job.heat, original))
        != record.read_notes().heat_fingerprint
    ):
        raise ClientError(
            "it has changed in Heat since its import", "Return it with --back, and import it again."
        )
    if job.heat.get(f"{original.url}/snapshots")["snapshots"]:
        raise ClientError(
            "it has snapshots in Heat, whose images and backups an abandon would delete",
            "Delete the snapshots in Heat first.",
        )
    _require_abandon_enabled(job, fields)


def _require_abandon_enabled(job: Job, fields: JsonMap) -> None:
    """Raise unless Heat would abandon a stack. One setting enables that route and the export route."""
    try:
        job.heat.get(f"{stacks.ref_of(fields).url}/export")
    except ErrorResponse as error:
        if error.code != 400:
            raise
        raise ClientError("Heat does not abandon stacks", "Set enable_stack_abandon in heat.conf.") from None
