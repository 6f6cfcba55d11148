"""Surveys a stack in Heat, or copies it to Stoker and verifies the copy."""

import msgspec

from stoker_cli.client.api import ApiClient, StackRef, response_json
from stoker_cli.client.errors import ClientError, ErrorResponse, ServerUnreachable
from stoker_cli.client.handlers.import_stack import verify
from stoker_cli.client.handlers.import_stack.model import ImportRecord, Job, Notes, Result, explain
from stoker_cli.client.heat_export import held_urls, hidden_values, stacks
from stoker_cli.client.heat_export.export import HeatExport, require_importable
from stoker_cli.client.progress import watch_operation
from stoker_hot.values import JsonMap


def find_record(stoker: ApiClient, origin: str) -> ImportRecord | None:
    """Return the project's import of Heat's stack with this id, or None."""
    try:
        return msgspec.convert(stoker.get(f"/imports/{origin}")["imported"], ImportRecord)
    except ErrorResponse as error:
        if error.code != 404:
            raise
        return None


def survey(job: Job) -> Result:
    """Say every reason why a stack cannot move. Nothing changes in either engine."""
    if job.record is not None:
        return _already_moved(job.record) if job.record.is_verified else Result(outcome="half moved")
    fields, export = stacks.show(job.heat, job.stack), HeatExport(job.heat, job.stack)
    reasons, warnings = [], []
    try:
        require_importable(fields)
        export.read_resources(stacks.read_tree(job.heat, job.stack))
    except ClientError as error:
        reasons.append(_reason(error))
    try:
        warnings = hidden_values.fill(export, job.hidden_values)
    except ClientError as error:
        reasons.append(_reason(error))
    try:
        job.stoker.request("POST", f"/imports/{job.stack.id}/preview", _adopt_request(job, fields, export))
    except ErrorResponse as error:
        # A masked value may break its parameter's constraints, which says nothing about the real one.
        unknown = [f'"{name}"' for name in hidden_values.masked_names(export)]
        lines = _reason(error).splitlines()
        reasons += [
            line for line in lines if not ("parameter" in line and any(name in line for name in unknown))
        ]
    return Result(
        outcome="cannot move" if reasons else "can move",
        failed=bool(reasons),
        reasons=reasons,
        urls=held_urls.find(export),
        warnings=warnings,
    )


def _reason(error: ClientError) -> str:
    """Return why a stack cannot move, or raise the error again if it is not about the stack."""
    if _is_outage(error):
        raise error
    return explain(error)


def _is_outage(error: ClientError) -> bool:
    if isinstance(error, ErrorResponse):
        return error.code == 401 or error.code >= 500
    return isinstance(error, ServerUnreachable)


def _already_moved(record: ImportRecord) -> Result:
    return Result.of("deleted in Stoker" if record.deleted else "already moved", record)


def move(job: Job) -> Result:
    """Copy a stack, or continue an interrupted copy, and verify it. A copy that fails is abandoned."""
    copy = None
    if job.record is not None:
        if job.record.is_verified:
            return _already_moved(job.record)
        if stacks.wait_until_idle(job.stoker, job.record.stack)["stack_status"] == "ADOPT_COMPLETE":
            copy = job.record.stack
        else:
            _give_up(job, job.record.stack)
    try:
        before = stacks.show(job.heat, job.stack)
        require_importable(before)
        export = HeatExport(job.heat, job.stack)
        warnings = hidden_values.fill(export, job.hidden_values)
        export.read_resources(stacks.read_tree(job.heat, job.stack))
        copy = copy or _start_adopt(job, before, export)
        notes = _verify(job, copy, before, export)
    except ClientError as error:
        if copy is not None and not _is_outage(error):
            _give_up(job, copy)
        raise
    notes.warnings += warnings
    job.save(job.stack.id, "verified", notes)
    record = find_record(job.stoker, job.stack.id)
    if record is None:
        raise ClientError("the copy was abandoned while it was being verified")
    return Result.of("moved", record)


def _adopt_request(job: Job, fields: JsonMap, export: HeatExport) -> JsonMap:
    options = {key: fields.get(key) for key in ("tags", "timeout_mins", "disable_rollback")}
    data = export.definition | {"resources": export.resources}
    return {"stack_name": job.new_name or job.stack.name, "adopt_stack_data": data, **options}


def _start_adopt(job: Job, fields: JsonMap, export: HeatExport) -> StackRef:
    request = _adopt_request(job, fields, export)
    response = job.stoker.request(
        "PUT", f"/imports/{job.stack.id}", request, {"owner": fields.get("stack_owner")}
    )
    return StackRef(request["stack_name"], response_json(response)["stack"]["id"])


def _verify(job: Job, copy: StackRef, before: JsonMap, export: HeatExport) -> Notes:
    """Wait for the adopt, and raise unless the copy is the same as a stack that Heat has not changed."""
    if job.screen is not None:
        watch_operation(job.stoker, copy, job.screen, after=0)
    if (adopted := stacks.wait_until_idle(job.stoker, copy))["stack_status"] != "ADOPT_COMPLETE":
        raise ClientError(f"the adopt failed: {adopted['stack_status_reason']}")
    copy_tree = stacks.read_tree(job.stoker, copy)
    verify.require_same_objects(export, copy_tree)
    warnings = verify.require_empty_preview(job.stoker, copy, export)
    after, heat_fingerprint = job.heat.get_stack(job.stack), stacks.fingerprint(before, export.tree)
    if (after["stack_status"], stacks.fingerprint(after, stacks.read_tree(job.heat, job.stack))) != (
        before["stack_status"],
        heat_fingerprint,
    ):
        raise ClientError("it changed in Heat while it was read", "Import it again.")
    warnings += verify.differences_to_report(export, after, job.stoker.get_stack(copy))
    return Notes(heat_fingerprint, stacks.fingerprint(adopted, copy_tree), held_urls.find(export), warnings)


def _give_up(job: Job, copy: StackRef) -> None:
    """Abandon a copy. Deleting it would delete objects that Heat still owns."""
    if stacks.wait_until_idle(job.stoker, copy)["deletion_time"] is None:
        stacks.abandon(job.stoker, copy)
