"""The example type in docs/plugins.md loses no data, and notices that its object is gone."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from stoker_resources.contract import ActionFailed, Checkpoint, Gone

GUIDE = Path(__file__).parents[2] / "docs/plugins.md"


async def test_the_example_disk_is_kept_after_a_failed_resize_and_is_checked():
    disks = {"d1": SimpleNamespace(error="no room", busy=False, device="/dev/a", size=1)}

    async def volume(identifier):
        return disks.get(identifier)

    module = {"acme": lambda: SimpleNamespace(volume=volume)}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], module)
    disk, call = module["Volume"](), SimpleNamespace(physical_id="d1")

    with pytest.raises(ActionFailed, match="no room"):
        await disk.poll(call, Checkpoint())
    assert disk.schema.repairs
    assert (await disk.read(call)).observed == {"size": 1}
    disks.clear()
    with pytest.raises(Gone):
        await disk.read(call)
