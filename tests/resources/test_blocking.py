"""A slow or frozen action does not stop the others."""

import asyncio
import fcntl
import threading

import pytest
import yaml

from stoker_resources.contract import ActionFailed
from stoker_resources.local import lock, state
from stoker_resources.software import derived, mime
from stoker_resources.threads import compute_in_thread


async def test_a_projects_computations_wait_only_for_each_other():
    busy, other, finish = "busy", "other", threading.Event()
    first = asyncio.create_task(compute_in_thread(busy, lambda: finish.wait(60)))
    second = asyncio.create_task(compute_in_thread(busy, finish.is_set))
    await asyncio.sleep(0)

    assert await compute_in_thread(other, lambda: "done") == "done"
    finish.set()
    assert await asyncio.gather(first, second) == [True, True]


@pytest.mark.parametrize(
    ("type", "properties", "module", "function"),
    [
        ("CloudConfig", {"cloud_config": {"a": 1}}, yaml, "dump"),
        ("MultipartMime", {"parts": [{"config": "text"}]}, mime, "assemble"),
        ("StructuredDeployment", {"server": "s", "signal_transport": "NO_SIGNAL"}, derived, "derive"),
    ],
)
async def test_a_config_is_built_outside_the_event_loop(
    stack, monkeypatch, type, properties, module, function
):
    threads, build = [], getattr(module, function)

    def recording_build(*arguments, **keywords):
        threads.append(threading.current_thread())
        return build(*arguments, **keywords)

    monkeypatch.setattr(module, function, recording_build)
    await stack.add(f"OS::Heat::{type}", **properties)
    assert threads
    assert threading.current_thread() not in threads


async def test_the_lock_of_a_frozen_executor_is_taken_over(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "TAKEOVER_SECONDS", 0.05)
    with (state.folder("claims") / "lock").open("w") as frozen:
        fcntl.flock(frozen, fcntl.LOCK_EX)
        await stack.add("Stoker::Local::File", path=str(tmp_path / "it"), content="written")
    assert (tmp_path / "it").read_text() == "written"


def test_a_holder_that_lost_the_lock_writes_nothing(stack, tmp_path):
    with state.locked():
        (state.folder("claims") / "lock").unlink()
        with pytest.raises(ActionFailed, match="lost the local types' lock") as raised:
            state.write_atomically(tmp_path / "it", b"stale", 0o600, temporary_id="t")
    assert raised.value.retry
    assert not (tmp_path / "it").exists()


def test_a_slow_holder_keeps_the_lock(stack, monkeypatch):
    def wait_for_lock():
        with state.locked():
            pass

    monkeypatch.setattr(lock, "TAKEOVER_SECONDS", 0.5)
    waiter = threading.Thread(target=wait_for_lock)
    with state.locked():
        waiter.start()
        waiter.join(1)
        assert waiter.is_alive()
        assert not lock.lock_was_lost()
    waiter.join()
