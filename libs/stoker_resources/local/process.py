"""The actions of Stoker::Local::Process."""

import socket
from http.client import HTTPConnection, HTTPException

from stoker_hot.values import JsonMap, same
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, Gone, Step
from stoker_resources.local.runs import Run, find, forget, home_of, poll_delay

__all__ = ["create", "delete", "find", "poll", "read", "update"]

HOST = "127.0.0.1"
_READY_TIMEOUT_SECONDS = 30
_PROBE_TIMEOUT_SECONDS = 2
_SETTLE_WITHOUT_PORT_SECONDS = 0.5
"""With no port to probe, a program that survives this long counts as started."""
_RESIGNAL_SECONDS = 3
"""A program that is busy reloading may miss a signal, so it is asked again until it is ready."""


def create(call: Call) -> Step:
    run = Run(home_of(call))
    if run.started() is None:
        port = _take_port(call.properties.get("port"))
        command = [word.replace("%port%", str(port)) if port else word for word in call.properties["command"]]
        run.start(call, command, {"PORT": port} if port else {}, {"port": port}, stderr="output")
    return Checkpoint({"since": call.now}, run.folder.name, poll_delay(0))


def update(call: Call) -> Step:
    run = _running(call)
    if same(call.properties.get("reload_on"), (call.previous or {}).get("reload_on")):
        return Done()
    run.send(call.properties["reload_signal"])
    return Checkpoint({"since": call.now, "signalled": call.now}, delay=poll_delay(0))


def delete(call: Call) -> Step:
    run = Run(home_of(call))
    run.seal()
    run.send(call.properties.get("stop_signal", "TERM"))
    return _await_end(call, run, {"since": call.now})


def poll(call: Call, at: Checkpoint) -> Step:
    run = Run(home_of(call))
    return _await_end(call, run, at.state) if call.verb == "delete" else _await_ready(call, run, at.state)


def read(call: Call) -> Step:
    return Done(attributes=_attributes(_running(call)))


def _running(call: Call) -> Run:
    run = Run(home_of(call))
    if not run.is_running():
        raise Gone(f"the process {run.obituary('output')}")
    return run


def _take_port(wanted: int | None) -> int | None:
    """A port that another program holds would make this one seem ready, so it is refused."""
    if wanted is None:
        return None
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind((HOST, wanted))
        except OSError as error:
            advice = "a replacement on a fixed port needs `update_policy: {cleanup: delete_first}`"
            raise ActionFailed(f"port {wanted} cannot be used: {error.strerror}; {advice}") from error
        return int(trial.getsockname()[1])


def _await_ready(call: Call, run: Run, progress: JsonMap) -> Step:
    ready, port = call.properties.get("ready", {}), (run.started() or {}).get("port")
    obstacle = _probe(port, ready) if port else None
    if not run.is_running():
        raise ActionFailed(f"the process {run.obituary('output')}", physical_id=run.folder.name)
    elapsed, timeout = call.now - progress["since"], ready.get("timeout", _READY_TIMEOUT_SECONDS)
    if obstacle is None:
        progress = {"ready_since": call.now, **progress}
        if call.now - progress["ready_since"] >= ready.get(
            "settle", 0 if port else _SETTLE_WITHOUT_PORT_SECONDS
        ):
            return Done(run.folder.name, _attributes(run))
    elif elapsed >= timeout:
        reason = f"the process is not ready after {timeout:g} s: {obstacle}"
        raise ActionFailed(reason, physical_id=run.folder.name)
    else:
        progress = {key: value for key, value in progress.items() if key != "ready_since"}
        if call.now - progress.get("signalled", call.now) >= _RESIGNAL_SECONDS:
            run.send(call.properties["reload_signal"])
            progress["signalled"] = call.now
    return Checkpoint(progress, run.folder.name, poll_delay(elapsed))


def _probe(port: int, ready: JsonMap) -> str | None:
    """What stands between the program and being ready, if anything."""
    connection = HTTPConnection(HOST, port, timeout=_PROBE_TIMEOUT_SECONDS)
    try:
        connection.connect()
        if "path" not in ready:
            return None
        connection.request("GET", ready["path"])
        answer = connection.getresponse()
        if not 200 <= answer.status < 300:
            return f"GET {ready['path']} answers {answer.status}"
        text = answer.read(1024 * 1024).decode(errors="replace")
        return None if ready.get("contains", "") in text else f"GET {ready['path']} lacks the expected text"
    except (OSError, HTTPException) as error:
        return f"port {port}: {getattr(error, 'strerror', None) or type(error).__name__}"
    finally:
        connection.close()


def _await_end(call: Call, run: Run, progress: JsonMap) -> Step:
    if not run.is_running():
        forget(call)
        return Done()
    elapsed = call.now - progress["since"]
    if elapsed >= call.properties.get("stop_timeout", 0):
        run.send("KILL")
    return Checkpoint(progress, delay=poll_delay(elapsed))


def _attributes(run: Run) -> JsonMap:
    started = run.started() or {}
    port = started.get("port")
    return {
        "pid": started["program"][0],
        "port": port,
        "address": port and f"{HOST}:{port}",
        "url": port and f"http://{HOST}:{port}",
        "log": str(run.folder / "output"),
    }
