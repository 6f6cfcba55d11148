"""Finds resource types and parameter constraints through entry points.

`stoker validate` loads the catalog on every run, so this module, and every plug-in module, leaves
heavy imports to the actions that need them.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from stoker_converge.groups import CONTAINER_SCHEMAS
from stoker_hot.schema import Catalog, Constraint, TypeSchema
from stoker_resources.contract import ResourceType

TYPES_GROUP = "stoker.types"
CONSTRAINTS_GROUP = "stoker.constraints"

Item = TypeVar("Item")


class EntryPoint(NamedTuple):
    name: str
    target: str

    def load(self) -> Any:
        module, _, attributes = self.target.partition("[")[0].partition(":")
        found: Any = import_module(module.strip())
        for attribute in filter(None, attributes.strip().split(".")):
            found = getattr(found, attribute)
        return found


def load_types() -> dict[str, type[ResourceType]]:
    """Every installed type, by name."""
    return dict(_types())


def load_catalog() -> Catalog:
    """The schemas of all installed types, and of the groups that the planner expands itself."""
    return {**{name: kind.schema for name, kind in _types().items()}, **CONTAINER_SCHEMAS}


def load_constraints() -> dict[str, Constraint]:
    """The installed `custom_constraint` checks; each entry point is a mapping of them by name."""
    return _gather(CONSTRAINTS_GROUP, dict)


@cache
def _types() -> dict[str, type[ResourceType]]:
    return _gather(TYPES_GROUP, _by_name)


def _by_name(kinds: Any) -> dict[str, type[ResourceType]]:
    named = {}
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, ResourceType)):
            raise TypeError(f"{kind!r} is not a subclass of ResourceType")
        if not isinstance(getattr(kind, "schema", None), TypeSchema):
            raise TypeError(f"{kind.__name__} has no schema")
        named[kind.schema.name] = kind
    return named


def _gather(group: str, convert: Callable[[Any], Mapping[str, Item]]) -> dict[str, Item]:
    """Loads each plug-in whole or not at all. The first to define a name keeps it, and built-ins go first."""
    found: dict[str, Item] = {}
    for entry in sorted(entry_points(group), key=lambda e: (not e.target.startswith(f"{__package__}."), e)):
        try:
            items = convert(entry.load())
        except (Exception, SystemExit) as error:
            _report(entry, f"is left out: {type(error).__name__}: {error}")
            continue
        for name, item in items.items():
            if found.setdefault(name, item) is not item:
                _report(entry, f"defines {name}, which another plug-in already does; the other is used")
    return found


def _report(entry: EntryPoint, problem: str) -> None:
    import logging

    logging.getLogger(__name__).warning('The plug-in "%s" (%s) %s', entry.name, entry.target, problem)


def entry_points(group: str) -> set[EntryPoint]:
    """Reads the installed distributions' `entry_points.txt`.

    `importlib.metadata` finds the same, but would alone use a third of `stoker validate`'s time.
    """
    found = set()
    for text in _declarations():
        _, _, section = text.partition(f"[{group}]")
        for line in map(str.strip, section.splitlines()):
            if line.startswith("["):
                break
            name, equals, target = line.partition("=")
            if equals and not line.startswith(("#", ";")):
                found.add(EntryPoint(name.strip(), target.strip()))
    return found


def _declarations() -> Iterator[str]:
    """One text for each distribution; of two with the same name, the earlier on the path counts."""
    seen = set()
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except OSError:
            continue
        for name in names:
            distribution = name.rpartition(".")[0].partition("-")[0].lower()
            if not name.endswith((".dist-info", ".egg-info")) or distribution in seen:
                continue
            seen.add(distribution)
            try:
                with open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    yield file.read().decode(errors="replace")
            except OSError:
                continue
