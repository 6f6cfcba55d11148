"""The actions of `Stoker::Local::File`."""

import hashlib
import stat
from pathlib import Path

from stoker_hot.values import JsonMap
from stoker_resources.local import state
from stoker_resources.local.claims import PathActions, desired_mode

_READ_BEYOND_BYTES = 64 * 1024
"""How far past its desired length a file is read in a drift check."""


class _FileKind:
    """The `PathKind` of regular files."""

    noun = "file"

    def matches_mode(self, mode: int) -> bool:
        return stat.S_ISREG(mode)

    def write(self, path: Path, desired: JsonMap, token: str, exists: bool) -> None:
        state.write_atomically(
            path, _content(desired), desired_mode(desired), temporary_id=token, overwrite=exists
        )

    def remove(self, path: Path, desired: JsonMap) -> None:
        path.unlink(missing_ok=True)

    def observe(self, path: Path, desired: JsonMap) -> JsonMap:
        with path.open("rb", buffering=0) as file:
            content = file.read(len(_content(desired)) + _READ_BEYOND_BYTES)
        return {"content": content.decode(errors="replace")}

    def attributes(self, path: Path, properties: JsonMap) -> JsonMap:
        return {"path": str(path), "sha256": hashlib.sha256(_content(properties)).hexdigest()}


def _content(properties: JsonMap) -> bytes:
    return str(properties.get("content", "")).encode()


_files = PathActions(_FileKind())
create = update = _files.write
delete, find, read, adopt = _files.delete, _files.find, _files.read, _files.adopt
other_owners = _files.other_owners
