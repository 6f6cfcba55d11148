"""The actions of `Stoker::Local::Directory`."""

import os
import shutil
import stat
from pathlib import Path

from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed
from stoker_resources.local.claims import PathActions, desired_mode


class _DirectoryKind:
    """The `PathKind` of directories."""

    noun = "directory"

    def matches_mode(self, mode: int) -> bool:
        return stat.S_ISDIR(mode)

    def write(self, path: Path, desired: JsonMap, token: str, exists: bool) -> None:
        if not exists:
            path.mkdir(mode=0o700)
        path.chmod(desired_mode(desired))

    def remove(self, path: Path, desired: JsonMap) -> None:
        if desired.get("purge"):
            shutil.rmtree(path)
        elif entries := sorted(os.listdir(path)):
            names = ", ".join(map(repr, entries[:3])) + (
                f" and {len(entries) - 3} more" if entries[3:] else ""
            )
            raise ActionFailed(f"{path} still holds {names}; move that away, then try again")
        else:
            path.rmdir()

    def observe(self, path: Path, desired: JsonMap) -> JsonMap:
        return {}

    def attributes(self, path: Path, properties: JsonMap) -> JsonMap:
        return {"path": str(path)}


_directories = PathActions(_DirectoryKind())
create = update = _directories.write
delete, find, read, adopt = _directories.delete, _directories.find, _directories.read, _directories.adopt
other_owners = _directories.other_owners
