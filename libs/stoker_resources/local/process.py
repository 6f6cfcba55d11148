"""The actions of `Stoker::Local::Process`."""

import socket
from http.client import HTTPConnection, HTTPException

from stoker_hot.values import JsonMap, same
from stoker_resources.checkpoints import ProcessCheckpoint
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, Gone, Step
from stoker_resources.local.records import StartRecord
from stoker_resources.local.runs import Run, delete_runs, find, poll_delay, runs_folder

__all__ = ["create", "delete", "find", "poll", "read", "update"]

HOST = "127.0.0.1"
_READY_TIMEOUT_SECONDS = 30
_PROBE_TIMEOUT_SECONDS = 2
_SETTLE_WITHOUT_PORT_SECONDS = 0.5
"""With no port to probe, a program that survives this long counts as started."""
_RESIGNAL_SECONDS = 3
"""How often the reload signal is repeated until the program is ready, because a busy program may miss one."""


def create(call: Call) -> Step:
    """Start the program, unless an earlier attempt has."""
    run = Run(runs_folder(call))
    if run.start_record() is None:
        port = _choose_port(call.properties.get("port"))
        command = [word.replace("%port%", str(port)) if port else word for word in call.properties["command"]]
        run.start(
            call,
            command,
            variables={"PORT": port} if port else {},
            start_fields={"port": port},
            stderr="output",
        )
    return Checkpoint(
        ProcessCheckpoint(started_at=call.now).to_state(), physical_id=run.folder.name, delay=poll_delay(0)
    )


def update(call: Call) -> Step:
    """Send the reload signal if `reload_on` has changed."""
    run = _running(call)
    if same(call.properties.get("reload_on"), (call.previous or {}).get("reload_on")):
        return Done()
    run.send(call.properties["reload_signal"])
    progress = ProcessCheckpoint(started_at=call.now, reload_signalled_at=call.now)
    return Checkpoint(progress.to_state(), delay=poll_delay(0))


def delete(call: Call) -> Step:
    """Send the stop signal, and begin to wait for the program to exit."""
    run = Run(runs_folder(call))
    run.prevent_start()
    run.send(call.properties.get("stop_signal", "TERM"))
    return _wait_stopped(call, run, ProcessCheckpoint(started_at=call.now))


def poll(call: Call, at: Checkpoint) -> Step:
    run = Run(runs_folder(call))
    progress = ProcessCheckpoint.from_checkpoint(at)
    return _wait_stopped(call, run, progress) if call.verb == "delete" else _wait_ready(call, run, progress)


def read(call: Call) -> Step:
    """Raise `Gone` if the program has ended.

    Without the record of its start, the program may still be running, so a background read fails instead.
    """
    if call.background and Run(runs_folder(call)).start_record() is None:
        raise ActionFailed(f"{runs_folder(call)} has no record of the process, so it cannot be checked")
    return Done(attributes=_attributes(_running(call)))


def _running(call: Call) -> Run:
    """Return the resource's run, or raise `Gone` if its program has ended."""
    run = Run(runs_folder(call))
    if not run.is_running():
        raise Gone(f"the process {run.describe_exit('output')}")
    return run


def _choose_port(requested: int | None) -> int | None:
    """Return the requested port, a free one for 0, or None if the program has no port.

    A port that is in use is refused, because the other program's responses would make this one seem ready.
    """
    if requested is None:
        return None
    with socket.socket() as probe_socket:
        probe_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe_socket.bind((HOST, requested))
        except OSError as error:
            advice = "a replacement on a fixed port needs `update_policy: {cleanup: delete_first}`"
            raise ActionFailed(f"port {requested} cannot be used: {error.strerror}; {advice}") from error
        return int(probe_socket.getsockname()[1])


def _wait_ready(call: Call, run: Run, progress: ProcessCheckpoint) -> Step:
    """Probe the program once.

    Finish when it has been ready for `settle` seconds, and fail after the timeout.
    """
    ready, port = call.properties.get("ready", {}), (run.start_record() or StartRecord()).port
    problem = _probe(port, ready) if port else None
    if not run.is_running():
        raise ActionFailed(f"the process {run.describe_exit('output')}", physical_id=run.folder.name)
    elapsed, timeout = call.now - progress.started_at, ready.get("timeout", _READY_TIMEOUT_SECONDS)
    if problem is None:
        if progress.ready_since is None:
            progress.ready_since = call.now
        settle_seconds = ready.get("settle", 0 if port else _SETTLE_WITHOUT_PORT_SECONDS)
        if call.now - progress.ready_since >= settle_seconds:
            return Done(run.folder.name, _attributes(run))
    elif elapsed >= timeout:
        reason = f"the process is not ready after {timeout:g} s: {problem}"
        raise ActionFailed(reason, physical_id=run.folder.name)
    else:
        progress.ready_since = None
        signalled_at = progress.reload_signalled_at
        if signalled_at is not None and call.now - signalled_at >= _RESIGNAL_SECONDS:
            run.send(call.properties["reload_signal"])
            progress.reload_signalled_at = call.now
    return Checkpoint(progress.to_state(), physical_id=run.folder.name, delay=poll_delay(elapsed))


def _probe(port: int, ready: JsonMap) -> str | None:
    """Return why the program is not ready, or None if it is."""
    connection = HTTPConnection(HOST, port, timeout=_PROBE_TIMEOUT_SECONDS)
    try:
        connection.connect()
        if "path" not in ready:
            return None
        connection.request("GET", ready["path"])
        response = connection.getresponse()
        if not 200 <= response.status < 300:
            return f"GET {ready['path']} returned {response.status}"
        text = response.read(1024 * 1024).decode(errors="replace")
        return None if ready.get("contains", "") in text else f"GET {ready['path']} lacks the expected text"
    except (OSError, HTTPException) as error:
        return f"port {port}: {getattr(error, 'strerror', None) or type(error).__name__}"
    finally:
        connection.close()


def _wait_stopped(call: Call, run: Run, progress: ProcessCheckpoint) -> Step:
    """Finish if the program has exited. Kill it once `stop_timeout` has passed."""
    if not run.is_running():
        delete_runs(call)
        return Done()
    elapsed = call.now - progress.started_at
    if elapsed >= call.properties.get("stop_timeout", 0):
        run.send("KILL")
    return Checkpoint(progress.to_state(), delay=poll_delay(elapsed))


def _attributes(run: Run) -> JsonMap:
    started = run.start_record()
    assert started is not None and started.program is not None
    port = started.port
    return {
        "pid": started.program.pid,
        "port": port,
        "address": port and f"{HOST}:{port}",
        "url": port and f"http://{HOST}:{port}",
        "log": str(run.folder / "output"),
    }
