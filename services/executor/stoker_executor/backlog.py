"""Decides which waiting attempts to claim next: projects take turns, within the limits in flight."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from stoker_store.work import Hint, Key

_SHORTEST_TURN = 10


@dataclass(frozen=True, slots=True)
class Limits:
    capacity: int
    """Actions in flight in this executor."""
    project: int
    """Actions in flight for one project, in the whole pool."""
    types: Mapping[str, int] = field(default_factory=dict)
    """The same for each type, by glob; the first match counts."""


class Backlog:
    """Each executor keeps to an equal share of a pool-wide limit, so a claim never has to count rows."""

    def __init__(self, limits: Limits) -> None:
        self.peers = 1
        """Live executors that serve any of our pools, this one included."""
        self._limits = limits
        self._lanes: OrderedDict[str, dict[str, OrderedDict[Key, Hint]]] = OrderedDict()
        self._urgent: dict[Key, Hint] = {}
        self._waiting = 0
        self._taken: dict[Key, Hint] = {}
        self._projects: Counter[str] = Counter()
        self._types: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._waiting

    @property
    def room(self) -> int:
        return self._limits.capacity - len(self._taken)

    def add(self, hints: Iterable[Hint]) -> None:
        for hint in hints:
            key = hint.root_id, hint.task_id
            if key in self._taken:
                continue
            lanes = self._lanes.get(hint.project) or self._lanes.setdefault(hint.project, {})
            lane = lanes.get(hint.type) or lanes.setdefault(hint.type, OrderedDict())
            self._waiting += key not in lane
            lane[key] = hint

    def add_urgent(self, hints: Iterable[Hint]) -> None:
        """For cancelled attempts, which must not wait behind the limits."""
        self._urgent.update(((hint.root_id, hint.task_id), hint) for hint in hints)

    def take(self, most: int) -> list[Key]:
        """Each key counts as in flight until `release`."""
        taken = [key for key, hint in self._urgent.items() if self._admit(key, hint)]
        self._urgent.clear()
        most = min(most, self.room)
        while len(taken) < most and self._lanes:
            before = len(taken)
            turn = max((most - before) // len(self._lanes), _SHORTEST_TURN)
            for project in list(self._lanes):
                if len(taken) < most:
                    self._take_turn(project, min(turn, most - len(taken)), taken)
            if len(taken) == before:
                break
        return taken

    def release(self, key: Key) -> None:
        hint = self._taken.pop(key)
        for counts, name in ((self._projects, hint.project), (self._types, hint.type)):
            counts[name] -= 1
            if not counts[name]:
                del counts[name]

    def saturated(self) -> tuple[list[str], list[str]]:
        """The projects and the types that are at their limits."""
        projects = [project for project in self._projects if self._project_room(project) <= 0]
        return projects, [type for type in self._types if self._type_room(type) <= 0]

    def shed(self, most: int) -> None:
        """Forgets the newest hints of the longest lanes. Their rows are found again when they are overdue."""
        while self._waiting > most:
            lane = max((lane for lanes in self._lanes.values() for lane in lanes.values()), key=len)
            for _ in range(min(self._waiting - most, (len(lane) + 1) // 2)):
                lane.popitem()
                self._waiting -= 1

    def _take_turn(self, project: str, most: int, taken: list[Key]) -> None:
        lanes = self._lanes[project]
        most = min(most, self._project_room(project))
        for type, lane in list(lanes.items()):
            count = max(min(most, len(lane), self._type_room(type)), 0)
            for _ in range(count):
                key, hint = lane.popitem(last=False)
                if self._admit(key, hint):
                    taken.append(key)
            most -= count
            self._waiting -= count
            if not lane:
                del lanes[type]
        if lanes:
            self._lanes.move_to_end(project)
        else:
            del self._lanes[project]

    def _admit(self, key: Key, hint: Hint) -> bool:
        if key in self._taken:
            return False
        self._taken[key] = hint
        self._projects[hint.project] += 1
        self._types[hint.type] += 1
        return True

    def _project_room(self, project: str) -> int:
        return self._share(self._limits.project) - self._projects[project]

    def _type_room(self, type: str) -> int:
        for pattern, limit in self._limits.types.items():
            if fnmatchcase(type, pattern):
                return self._share(limit) - self._types[type]
        return self._limits.capacity

    def _share(self, limit: int) -> int:
        return max(limit // self.peers, 1)
