from pathlib import Path

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.resources.bench import Stack

FILE = "Stoker::Local::File"
DIRECTORY = "Stoker::Local::Directory"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it"


async def test_a_file_is_written_updated_and_removed_without_a_trace(stack, tmp_path):
    it = await stack.add(FILE, path="note.txt", content="één\0", mode=0o600)
    path = Path(it.id)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("één\0", 0o600)
    await it.run("update", content="two", mode="0640")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("two", 0o640)
    await it.run("delete")
    assert [each.name for each in (tmp_path / "state").glob("*/*")] == ["lock"]


@pytest.mark.parametrize("type", [FILE, DIRECTORY])
async def test_a_repeated_create_finds_its_own_work(stack, path, type):
    it = stack.define(type, path=str(path))
    assert await it.find() == []
    await it.run("create")
    assert await it.find() == [str(path)]
    assert (await it.start_again()).physical_id == str(path)


@pytest.mark.parametrize("type", [FILE, DIRECTORY])
@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
async def test_what_a_stranger_made_is_neither_taken_nor_deleted(stack, path, type, make):
    make(path)
    before = path.lstat()
    it = stack.define(type, path=str(path))
    with pytest.raises(ActionFailed, match="that this stack made"):
        await it.run("create")
    assert await it.find() == []
    await it.run("delete")
    assert path.lstat() == before


async def test_another_stacks_file_is_refused_under_any_spelling(stack, path):
    await stack.add(FILE, path=str(path), content="mine")
    (path.parent / "alias").symlink_to(path.parent)
    with pytest.raises(ActionFailed, match="that this stack made"):
        await Stack().add(FILE, path=f"{path.parent}/alias/./it")
    assert path.read_text() == "mine"


async def test_a_link_put_in_a_files_place_is_not_followed(stack, path):
    precious = path.with_name("precious")
    precious.write_text("keep")
    it = await stack.add(FILE, path=str(path))
    path.unlink()
    path.symlink_to(precious)
    with pytest.raises(ActionFailed):
        await it.run("update", content="new")
    await it.run("delete")
    assert path.read_text() == "keep"


async def test_a_replacement_at_the_same_path_survives_the_clean_up(stack, path):
    old = await stack.add(FILE, path=str(path), content="old")
    new = await stack.add(FILE, path=str(path), content="new")
    await old.run("delete")
    assert path.read_text() == "new"
    await new.run("delete")
    assert not path.exists()


async def test_a_rollback_of_such_a_replacement_restores_the_old_content(stack, path):
    await stack.add(FILE, path=str(path), content="old")
    new = await stack.add(FILE, path=str(path), content="new")
    await new.run("delete")
    assert path.read_text() == "old"


async def test_a_read_shows_drift_and_loss(stack, path):
    it = await stack.add(FILE, path=str(path), content="a", mode=0o644)
    assert (await it.run("read")).observed == {"content": "a", "mode": 0o644}
    path.write_text("b")
    path.chmod(0o600)
    assert (await it.run("read")).observed == {"content": "b", "mode": "0600"}
    path.unlink()
    with pytest.raises(Gone):
        await it.run("read")


async def test_a_missing_parent_is_named(stack, path):
    it = stack.define(FILE, path=str(path / "child"))
    with pytest.raises(ActionFailed, match=f"no directory {path}"):
        await it.run("create")
    assert await it.find() == []


async def test_a_directory_keeps_a_strangers_files_unless_told_to_purge(stack, path):
    it = await stack.add(DIRECTORY, path=str(path))
    (path / "thesis.tex").touch()
    with pytest.raises(ActionFailed, match=r"still holds 'thesis\.tex'"):
        await it.run("delete")
    await it.run("update", purge=True)
    await it.run("delete")
    assert not path.exists()


@pytest.mark.parametrize("exported", [True, False])
async def test_only_an_export_lets_another_stack_take_a_file_over(stack, path, exported):
    original = await stack.add(FILE, path=str(path))
    heir = Stack().define(FILE, path=str(path))
    heir.call.physical_id, heir.call.data = original.id, original.call.data if exported else {}
    await heir.run("adopt")
    await heir.run("delete")
    assert path.exists() != exported
