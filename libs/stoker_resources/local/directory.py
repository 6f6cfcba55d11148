"""The actions of Stoker::Local::Directory."""

import os
import shutil
import stat
from pathlib import Path

from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed
from stoker_resources.local.claims import Claimed, observed_mode, wanted_mode


class _Directory:
    noun = "directory"

    def is_one(self, mode: int) -> bool:
        return stat.S_ISDIR(mode)

    def put(self, path: Path, wanted: JsonMap, token: str, exists: bool) -> None:
        if not exists:
            path.mkdir(mode=0o700)
        path.chmod(wanted_mode(wanted))

    def remove(self, path: Path, wanted: JsonMap) -> None:
        if wanted.get("purge"):
            shutil.rmtree(path)
        elif left := sorted(os.listdir(path)):
            names = ", ".join(map(repr, left[:3])) + (f" and {len(left) - 3} more" if left[3:] else "")
            raise ActionFailed(f"{path} still holds {names}; move that away, then try again")
        else:
            path.rmdir()

    def observe(self, path: Path, wanted: JsonMap) -> JsonMap:
        return {"mode": observed_mode(path, wanted)}

    def attributes(self, path: Path, properties: JsonMap) -> JsonMap:
        return {"path": str(path)}


_directories = Claimed(_Directory())
create = update = _directories.put
delete, find, read, adopt = _directories.delete, _directories.find, _directories.read, _directories.adopt
