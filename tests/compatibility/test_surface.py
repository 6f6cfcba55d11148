"""Today's public surface contains that of each release: additions pass, and removals and changes fail."""

import sys

import pytest

from tests.compatibility import surface
from tests.compatibility.fixture import RELEASES, read_json
from tests.compatibility.views import losses
from tests.support.commands import REPOSITORY, STOKER

RELEASED = {folder.name: read_json(folder / "surface.json.xz") for folder in RELEASES}


@pytest.fixture(scope="module")
def today():
    plugin_folder = RELEASES[0] / "plugin"
    return surface.describe(
        checkout=REPOSITORY, python=sys.executable, command=STOKER, plugin_folder=plugin_folder
    )


@pytest.mark.parametrize(("release", "section"), [(name, key) for name in RELEASED for key in RELEASED[name]])
def test_the_released_surface_is_kept(today, release, section):
    released = RELEASED[release][section]

    assert released
    assert not (lost := losses(released, today[section], section)), "\n".join(lost[:50])


@pytest.mark.parametrize(
    ("changed", "count"),
    [
        ({"kept": {"default": 0, "new": 1}, "order": ["a", "b"], "new": 1}, 0),
        ({"order": ["a", "b"]}, 1),
        ({"kept": {"default": False}, "order": ["a", "b"]}, 1),
        ({"kept": {"default": 0}, "order": ["a", "b", "c"]}, 1),
        ({"kept": {"default": 0}, "order": ["b", "a"]}, 2),
    ],
)
def test_only_a_new_key_is_no_loss(changed, count):
    assert len(losses({"kept": {"default": 0}, "order": ["a", "b"]}, changed)) == count
