"""The actions of `Stoker::Local::Command`. Each action has its own run, which all its attempts share."""

import json
import shutil
import time

from stoker_hot.values import JsonMap, same
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, Step
from stoker_resources.local.runs import Run, delete_runs, find, poll_delay, runs_folder
from stoker_resources.naming import derived_id

__all__ = ["cancel", "create", "delete", "find", "poll", "read", "update"]

_GRACE_SECONDS = 2
_MAX_OUTPUTS_BYTES = 1024 * 1024


def create(call: Call) -> Step:
    """Start the command for `call.verb`, unless it has been started.

    Runs of earlier actions are stopped and deleted.
    """
    run, command = _run(call), call.properties.get(call.verb)
    for earlier in run.folder.parent.glob("*"):
        if earlier != run.folder:
            _stop(Run(earlier))
            shutil.rmtree(earlier, ignore_errors=True)
    if not command:
        return _finish(call, None)
    if run.start_record() is None:
        variables = {
            "STOKER_ACTION": call.verb.upper(),
            "STOKER_OUTPUTS": str(run.folder / "outputs"),
            "STOKER_PREVIOUS_OUTPUTS": call.attributes.get("outputs") or {},
        }
        run.start(call, command, variables=variables, start_fields={}, stderr="errors")
    return Checkpoint(physical_id=runs_folder(call).name, delay=poll_delay(0))


delete = create


def update(call: Call) -> Step:
    """Run the update command if it, its environment or its directory has changed."""
    before = call.previous or {}
    unchanged = all(
        same(call.properties.get(key), before.get(key)) for key in ("update", "environment", "directory")
    )
    return Done() if unchanged else create(call)


def poll(call: Call, at: Checkpoint) -> Step:
    """Check on the command, and stop it if it has passed its timeout."""
    run = _run(call)
    started, timeout = run.start_record(), call.properties.get("timeout")
    if started is None and call.verb == "delete":
        return _finish(call, None)  # An earlier attempt succeeded and deleted the run's folder.
    if run.is_running():
        assert started is not None and started.started_at is not None
        elapsed = call.now - started.started_at
        if timeout is None or elapsed < timeout:
            return Checkpoint(physical_id=runs_folder(call).name, delay=poll_delay(elapsed))
        _stop(run)
        raise ActionFailed(f"the {call.verb} command was stopped after {timeout:g} s")
    if run.exit_status() != 0:
        raise ActionFailed(f"the {call.verb} command {run.describe_exit('errors')}")
    return _finish(call, run)


def cancel(call: Call) -> None:
    _stop(_run(call))


def read(call: Call) -> Step:
    return Done()


def _run(call: Call) -> Run:
    return Run(runs_folder(call) / ("create" if call.verb == "create" else derived_id(call.action_id)))


def _stop(run: Run) -> None:
    """Stop the program with SIGTERM, and then with SIGKILL."""
    run.prevent_start()
    for name in ("TERM", "KILL"):
        run.send(name)
        deadline = time.monotonic() + _GRACE_SECONDS
        while run.is_running() and time.monotonic() < deadline:
            time.sleep(0.02)


def _finish(call: Call, run: Run | None) -> Done:
    """Return the action's result. `run` is None if there is no output to read."""
    if call.verb == "delete":
        delete_runs(call)
        return Done()
    if run is None:
        return Done(runs_folder(call).name)
    outputs = {**(call.attributes.get("outputs") or {}), **_outputs(run)}
    return Done(
        runs_folder(call).name,
        {"stdout": run.tail("output"), "stderr": run.tail("errors"), "outputs": outputs},
    )


def _outputs(run: Run) -> JsonMap:
    """Return the JSON object that the command wrote to `STOKER_OUTPUTS`."""
    path = run.folder / "outputs"
    if not path.is_file():
        return {}
    if path.stat().st_size > _MAX_OUTPUTS_BYTES:
        raise ActionFailed("the command wrote more than 1 MiB to STOKER_OUTPUTS")
    try:
        outputs = json.loads(path.read_bytes() or b"{}")
    except ValueError as error:
        raise ActionFailed(f"what the command wrote to STOKER_OUTPUTS is not JSON: {error}") from error
    if not isinstance(outputs, dict):
        raise ActionFailed("what the command wrote to STOKER_OUTPUTS is not a JSON object")
    return outputs
