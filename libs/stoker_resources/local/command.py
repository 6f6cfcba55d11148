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
_MAX_VARIABLE_BYTES = 100 * 1024
"""Linux refuses to start a program that has an environment variable of more than 128 KiB."""
_STDOUT_FILE, _STDERR_FILE, _OUTPUTS_FILE = "output", "errors", "outputs"


def create(call: Call) -> Step:
    return _start_command(call)


def delete(call: Call) -> Step:
    return _start_command(call)


def _start_command(call: Call) -> Step:
    """Start the command for `call.verb`, unless it has been started.

    Runs of earlier actions are stopped and deleted.
    """
    run, command = _run_of(call), call.properties.get(call.verb)
    for earlier in run.folder.parent.glob("*"):
        if earlier != run.folder:
            _stop(Run(earlier))
            shutil.rmtree(earlier, ignore_errors=True)
    if not command:
        return _finish(call, None)
    if run.start_record() is None:
        variables = {
            "STOKER_ACTION": call.verb.upper(),
            "STOKER_OUTPUTS": str(run.folder / _OUTPUTS_FILE),
            **_pass_previous_outputs(call, run),
        }
        run.start(call, command, variables=variables, start_fields={}, stderr=_STDERR_FILE)
    return Checkpoint(physical_id=runs_folder(call).name, delay=poll_delay(0))


def _pass_previous_outputs(call: Call, run: Run) -> JsonMap:
    """Return the variables that give a command the earlier outputs, and write the file that one names."""
    text = json.dumps(call.attributes.get("outputs") or {})
    variables = {"STOKER_PREVIOUS_OUTPUTS": text if len(text) <= _MAX_VARIABLE_BYTES else ""}
    if call.verb == "create":
        return variables
    run.create_folder()
    (file := run.folder / "previous_outputs").write_text(text)
    return variables | {"STOKER_PREVIOUS_OUTPUTS_FILE": str(file)}


def update(call: Call) -> Step:
    """Run the update command if it, its environment or its directory has changed."""
    before = call.previous or {}
    unchanged = all(
        same(call.properties.get(key), before.get(key)) for key in ("update", "environment", "directory")
    )
    return Done() if unchanged else _start_command(call)


def poll(call: Call, checkpoint: Checkpoint) -> Step:
    """Check on the command, and stop it if it has passed its timeout."""
    run = _run_of(call)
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
        raise ActionFailed(f"the {call.verb} command {run.describe_exit(_STDERR_FILE)}")
    return _finish(call, run)


def cancel(call: Call) -> None:
    _stop(_run_of(call))


def read(call: Call) -> Step:
    """Report no drift, because a command has no state that Stoker could read."""
    return Done()


def _run_of(call: Call) -> Run:
    """Return the run that belongs to this action, which may not have started."""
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
        {"stdout": run.tail(_STDOUT_FILE), "stderr": run.tail(_STDERR_FILE), "outputs": outputs},
    )


def _outputs(run: Run) -> JsonMap:
    """Return the JSON object that the command wrote to `STOKER_OUTPUTS`."""
    path = run.folder / _OUTPUTS_FILE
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
