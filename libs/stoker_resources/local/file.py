"""The actions of Stoker::Local::File."""

import hashlib
import stat
from pathlib import Path

from stoker_hot.values import JsonMap
from stoker_resources.local import state
from stoker_resources.local.claims import Claimed, observed_mode, wanted_mode

_READ_BEYOND_BYTES = 64 * 1024
"""How far past its wanted length a file that has drifted is read."""


class _File:
    noun = "file"

    def is_one(self, mode: int) -> bool:
        return stat.S_ISREG(mode)

    def put(self, path: Path, wanted: JsonMap, token: str, exists: bool) -> None:
        state.write_atomically(path, _content(wanted), wanted_mode(wanted), scratch=token, overwrite=exists)

    def remove(self, path: Path, wanted: JsonMap) -> None:
        path.unlink(missing_ok=True)

    def observe(self, path: Path, wanted: JsonMap) -> JsonMap:
        with path.open("rb") as file:
            content = file.read(len(_content(wanted)) + _READ_BEYOND_BYTES)
        return {"content": content.decode(errors="replace"), "mode": observed_mode(path, wanted)}

    def attributes(self, path: Path, properties: JsonMap) -> JsonMap:
        return {"path": str(path), "sha256": hashlib.sha256(_content(properties)).hexdigest()}


def _content(properties: JsonMap) -> bytes:
    return str(properties.get("content", "")).encode()


_files = Claimed(_File())
create = update = _files.put
delete, find, read, adopt = _files.delete, _files.find, _files.read, _files.adopt
