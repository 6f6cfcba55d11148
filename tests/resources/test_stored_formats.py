"""The built-in types read and write the checkpoints and files of release a14ca22."""

import json
from pathlib import Path

import pytest

from stoker_resources.checkpoints import (
    DelayCheckpoint,
    ProcessCheckpoint,
    SimulatedCheckpoint,
    WaitConditionCheckpoint,
)
from stoker_resources.contract import ActionFailed, Checkpoint
from stoker_resources.local.records import ProcessIdentity, StartRecord
from stoker_resources.local.runs import Run


@pytest.mark.parametrize(
    ("state", "record"),
    [
        ({"until": 1.5}, DelayCheckpoint(deadline=1.5)),
        ({"until": None}, SimulatedCheckpoint(deadline=None)),
        ({"until": 1.5, "channel": "c"}, WaitConditionCheckpoint(deadline=1.5, channel="c")),
        ({"since": 1.5}, ProcessCheckpoint(started_at=1.5)),
        (
            {"since": 1.5, "signalled": 2.5, "ready_since": 3.5},
            ProcessCheckpoint(started_at=1.5, reload_signalled_at=2.5, ready_since=3.5),
        ),
    ],
)
def test_a_checkpoint_keeps_its_stored_names_and_ignores_unknown_ones(state, record):
    assert record.to_state() == state
    assert type(record).from_checkpoint(Checkpoint(state | {"newer": 1})) == record


def test_an_unreadable_checkpoint_names_the_field():
    with pytest.raises(ActionFailed, match=r"checkpoint cannot be read: .*until"):
        DelayCheckpoint.from_checkpoint(Checkpoint({}))


async def test_a_claim_keeps_its_bytes_and_ignores_unknown_fields(stack, tmp_path):
    file = await stack.add("Stoker::Local::File", path="a", content='say "hi"\n')
    (claim,) = (each for each in (tmp_path / "state/claims").iterdir() if each.name != "lock")
    owners = {file.call.token: file.call.properties}
    released = {"format": 1, "path": file.id, "root_id": stack.id, "holders": owners}
    assert claim.read_text() == json.dumps(released)

    claim.write_text(json.dumps(released | {"newer": 1}))
    await file.run("delete")
    assert not Path(file.id).exists()


def test_the_records_of_a_released_run_are_read(tmp_path):
    started = '{"format": 1, "at": 1.5, "port": 80, "program": [7, "a/1"], "keeper": [6, null], "newer": 1}'
    (tmp_path / "started").write_text(started)
    (tmp_path / "ended").write_text('{"format": 1, "status": -15, "newer": 1}')
    run = Run(tmp_path)
    program, shim = ProcessIdentity(7, "a/1"), ProcessIdentity(6, None)
    assert run.start_record() == StartRecord(started_at=1.5, port=80, program=program, shim=shim)
    assert (run.exit_status(), run.is_running()) == (-15, False)


async def test_a_new_run_writes_the_released_files(stack, tmp_path):
    command = await stack.add("Stoker::Local::Command", create=["true"])
    folder = tmp_path / "state/runs" / command.id / "create"
    assert list(json.loads((folder / "started").read_text())) == ["format", "at", "program", "keeper"]
    assert (folder / "ended").read_text() == '{"format": 1, "status": 0}'
