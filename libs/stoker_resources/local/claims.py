"""Who holds a path, so that a file or directory is changed or deleted only by the stack that made it.

A replacement at the same path exists beside the old generation until clean-up, and either may be the
one that stays. So a path has a list of holders, all of one tree of stacks, each with the properties
that it wants. The last one's are on disk, and the object goes when the list is empty.
"""

import hashlib
import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import ActionFailed, Call, Done, Gone
from stoker_resources.local import state
from stoker_resources.local.checks import parse_mode

FORMAT = 1


class Shape(Protocol):
    """What differs between a file and a directory."""

    noun: str

    def is_one(self, mode: int) -> bool: ...
    def put(self, path: Path, wanted: JsonMap, token: str, exists: bool) -> None: ...
    def remove(self, path: Path, wanted: JsonMap) -> None: ...
    def observe(self, path: Path, wanted: JsonMap) -> JsonMap: ...
    def attributes(self, path: Path, properties: JsonMap) -> JsonMap: ...


@dataclass
class Claim:
    path: Path
    root_id: str
    holders: dict[str, JsonMap]
    """By create token, oldest first."""

    @classmethod
    def load(cls, path: Path) -> "Claim":
        try:
            stored = json.loads(_record(path).read_bytes())
        except FileNotFoundError:
            return cls(path, "", {})
        return cls(path, stored["root_id"], stored["holders"])

    def save(self) -> None:
        if not self.holders:
            _record(self.path).unlink(missing_ok=True)
            return
        body = {"format": FORMAT, "path": str(self.path), "root_id": self.root_id, "holders": self.holders}
        state.write_atomically(_record(self.path), json.dumps(body).encode(), 0o600, scratch="claim")


def _record(path: Path) -> Path:
    return state.folder("claims") / hashlib.sha256(os.fsencode(path)).hexdigest()


@dataclass(frozen=True)
class Claimed:
    """The actions of a type whose object is a path."""

    shape: Shape

    def put(self, call: Call) -> Done:
        path = _path(call)
        with state.locked():
            claim, exists = Claim.load(path), os.path.lexists(path)
            before = Claim(path, claim.root_id, dict(claim.holders))
            if exists and (claim.root_id != call.root_id or not self._present(path)):
                raise ActionFailed(f"{path} exists, and is not a {self.shape.noun} that this stack made")
            others = claim.holders if claim.root_id == call.root_id else {}
            others.pop(call.token, None)
            Claim(path, call.root_id, {**others, call.token: call.properties}).save()
            try:
                state.enter(call)
                if not path.parent.is_dir():
                    raise ActionFailed(f"{path} cannot be made: there is no directory {path.parent}")
                self.shape.put(path, call.properties, call.token, exists)
            except (OSError, ActionFailed):
                before.save()
                if call.token not in before.holders:
                    state.leave(call)
                raise
        return Done(str(path), self.shape.attributes(path, call.properties), {"holder": call.token})

    def delete(self, call: Call) -> Done:
        path = _path(call)
        with state.locked():
            claim = Claim.load(path)
            if call.token in claim.holders:
                was_on_disk = call.token == list(claim.holders)[-1]
                wanted = claim.holders.pop(call.token)
                if path.parent.is_dir():
                    state.draft_of(path, call.token).unlink(missing_ok=True)
                if was_on_disk and self._present(path):
                    self._hand_over(claim, wanted, call.token)
                claim.save()
            state.leave(call)
        return Done()

    def _hand_over(self, claim: Claim, wanted: JsonMap, token: str) -> None:
        if claim.holders:
            self.shape.put(claim.path, list(claim.holders.values())[-1], token, exists=True)
        else:
            self.shape.remove(claim.path, wanted)

    def find(self, call: Call) -> list[str]:
        path = _path(call)
        return [str(path)] if call.token in Claim.load(path).holders else []

    def read(self, call: Call) -> Done:
        path = _path(call)
        if not self._present(path):
            raise Gone(f"there is no {self.shape.noun} at {path}")
        observed = self.shape.observe(path, call.properties)
        return Done(attributes=self.shape.attributes(path, observed), observed=observed)

    def adopt(self, call: Call) -> Done:
        """Only an export names the last holder. Without one, the path is read but stays its owner's."""
        path, found = _path(call), self.read(call)
        with state.locked():
            if Claim.load(path).holders.keys().isdisjoint({call.data.get("holder"), call.token}):
                return Done(attributes=found.attributes)
            Claim(path, call.root_id, {call.token: call.properties}).save()
        return Done(attributes=found.attributes, data={"holder": call.token})

    def _present(self, path: Path) -> bool:
        return os.path.lexists(path) and self.shape.is_one(path.lstat().st_mode)


def _path(call: Call) -> Path:
    return state.locate(call, call.physical_id or call.properties["path"])


def wanted_mode(wanted: JsonMap) -> int:
    return parse_mode(wanted.get("mode")) or 0


def observed_mode(path: Path, wanted: JsonMap) -> Json:
    """A mode that is as wanted keeps the template's spelling, or it would show as drift."""
    mode = stat.S_IMODE(path.lstat().st_mode)
    return wanted.get("mode") if mode == wanted_mode(wanted) else f"{mode:04o}"
