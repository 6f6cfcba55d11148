"""Local files and directories: who owns a path, and what happens to it in a replacement."""

from pathlib import Path

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.resources.driver import StackDriver

FILE = "Stoker::Local::File"
DIRECTORY = "Stoker::Local::Directory"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it"


async def test_a_file_is_written_updated_and_removed_without_a_trace(stack, tmp_path):
    resource = await stack.add(FILE, path="note.txt", content="één\0", mode=0o600)
    path = Path(resource.id)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("één\0", 0o600)
    await resource.run("update", content="two", mode="0640")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("two", 0o640)
    await resource.run("delete")
    assert [each.name for each in (tmp_path / "state").glob("*/*")] == ["lock"]


@pytest.mark.parametrize("type", [FILE, DIRECTORY])
async def test_a_repeated_create_finds_the_path_that_it_created(stack, path, type):
    resource = stack.define(type, path=str(path))
    assert await resource.find() == []
    await resource.run("create")
    assert await resource.find() == [str(path)]
    assert (await resource.retry()).physical_id == str(path)


@pytest.mark.parametrize("type", [FILE, DIRECTORY])
@pytest.mark.parametrize("create_path", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
async def test_a_path_that_the_stack_did_not_create_is_neither_overwritten_nor_deleted(
    stack, path, type, create_path
):
    create_path(path)
    before = path.lstat()
    resource = stack.define(type, path=str(path))
    with pytest.raises(ActionFailed, match="that this stack created"):
        await resource.run("create")
    assert await resource.find() == []
    await resource.run("delete")
    assert path.lstat() == before


async def test_another_stacks_file_is_refused_under_any_spelling(stack, path):
    await stack.add(FILE, path=str(path), content="mine")
    (path.parent / "alias").symlink_to(path.parent)
    with pytest.raises(ActionFailed, match="that this stack created"):
        await StackDriver().add(FILE, path=f"{path.parent}/alias/./it")
    assert path.read_text() == "mine"


async def test_a_link_put_in_a_files_place_is_not_followed(stack, path):
    target = path.with_name("precious")
    target.write_text("keep")
    resource = await stack.add(FILE, path=str(path))
    path.unlink()
    path.symlink_to(target)
    with pytest.raises(ActionFailed):
        await resource.run("update", content="new")
    await resource.run("delete")
    assert path.read_text() == "keep"


async def test_a_replacement_at_the_same_path_survives_the_clean_up(stack, path):
    old = await stack.add(FILE, path=str(path), content="old")
    new = await stack.add(FILE, path=str(path), content="new")
    await old.run("delete")
    assert path.read_text() == "new"
    await new.run("delete")
    assert not path.exists()


async def test_a_rollback_of_a_replacement_at_the_same_path_restores_the_old_content(stack, path):
    await stack.add(FILE, path=str(path), content="old")
    new = await stack.add(FILE, path=str(path), content="new")
    await new.run("delete")
    assert path.read_text() == "old"


async def test_a_read_shows_drift_and_loss(stack, path):
    resource = await stack.add(FILE, path=str(path), content="a", mode=0o644)
    assert (await resource.run("read")).observed == {"content": "a", "mode": 0o644}
    path.write_text("b")
    path.chmod(0o600)
    assert (await resource.run("read")).observed == {"content": "b", "mode": "0600"}
    path.unlink()
    with pytest.raises(Gone):
        await resource.run("read")


async def test_a_missing_parent_is_named(stack, path):
    resource = stack.define(FILE, path=str(path / "child"))
    with pytest.raises(ActionFailed, match=f"no directory {path}"):
        await resource.run("create")
    assert await resource.find() == []


async def test_a_directory_keeps_unmanaged_files_unless_told_to_purge(stack, path):
    resource = await stack.add(DIRECTORY, path=str(path))
    (path / "thesis.tex").touch()
    with pytest.raises(ActionFailed, match=r"still holds 'thesis\.tex'"):
        await resource.run("delete")
    await resource.run("update", purge=True)
    await resource.run("delete")
    assert not path.exists()


@pytest.mark.parametrize("exported", [True, False])
async def test_only_an_export_lets_another_stack_take_a_file_over(stack, path, exported):
    original = await stack.add(FILE, path=str(path))
    successor = StackDriver().define(FILE, path=str(path))
    successor.call.physical_id, successor.call.data = original.id, original.call.data if exported else {}
    await successor.run("adopt")
    await successor.run("delete")
    assert path.exists() != exported
