"""The resource registry, as one stack sees it: what each type stands for, and each resource's hooks."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, show
from stoker_hot.schema import Catalog, TypeSchema
from stoker_hot.values import JsonMap

GATES: Final = {
    "hooks": tuple(f"{when}-{verb}" for when in ("pre", "post") for verb in ("create", "update", "delete")),
    "restricted_actions": ("update", "replace"),
}
NO_GATES: Final[frozenset[str]] = frozenset()
_BUILT_IN: Final = {"OS::Quantum*": "OS::Neutron*"}
_MOST_STEPS: Final = 100


def is_template_file(name: str) -> bool:
    return name.endswith((".yaml", ".template"))


class Entry(NamedTuple):
    """One mapping: in the stack's own environment or the operator's, for all resources or for one."""

    layer: int
    key: str
    resource: str | None = None


class Target(NamedTuple):
    schema: TypeSchema | None
    file: str | None
    entry: Entry | None = None
    """The mapping that names the file."""


class Registry:
    def __init__(
        self,
        layers: Sequence[JsonMap],
        catalog: Catalog,
        resources: Sequence[JsonMap] | None = None,
        removed: frozenset[Entry] = frozenset(),
    ) -> None:
        self._layers = layers
        self._catalog = catalog
        self._resources = (
            [layer.get("resources") or {} for layer in layers] if resources is None else resources
        )
        self._removed = removed
        self._globs = [[key for key in layer if key.endswith("*")] for layer in layers]
        self._patterns = [[key for key in table if {*key} & {*"*?["}] for table in self._resources]
        self._has_resources = any(self._resources)
        self.wildcards = sum(map(len, (*self._globs, *self._patterns)))
        """Each resource may be compared with all of them."""
        self._targets: dict[str, Target | None] = {}
        self._children: dict[object, Registry] = {}

    @classmethod
    def of(cls, environment: JsonMap, catalog: Catalog) -> "Registry":
        site = environment.get("global", {}).get("resource_registry", {})
        return cls([environment.get("resource_registry") or {}, _BUILT_IN | site], catalog)

    def names(self) -> list[str]:
        mapped = (key for layer in self._layers for key in layer if key != "resources" and key[-1:] != "*")
        return [*self._catalog, *mapped]

    def find(self, kind: str, resource: str) -> Target | None:
        if self._has_resources and any(resource in table for table in self._resources):
            return next(self.targets(kind, resource), None)
        if kind not in self._targets:
            self._targets[kind] = next(self.targets(kind, None), None)
        return self._targets[kind]

    def targets(self, kind: str, resource: str | None) -> Iterator[Target]:
        """All that a type could stand for, the winner first. A mapping that leads nowhere is passed over."""
        pending: list[tuple[str, tuple[Entry, ...]]] = [(kind, ())]
        for _ in range(_MOST_STEPS):
            if not pending:
                return
            name, chain = pending.pop()
            if is_template_file(name):
                yield Target(None, name, chain[-1] if chain else None)
            elif chain and chain[-1].layer < 0:
                yield Target(self._catalog[name], None)
            else:
                if name in self._catalog:
                    pending.append((name, (*chain, Entry(-1, name))))
                steps = [(new, (*chain, it)) for it, new in self.mappings(name, resource) if it not in chain]
                pending += reversed(steps)
        raise Fault(f"the resource registry maps {show(kind)} through more than {_MOST_STEPS} steps")

    def mappings(self, name: str, resource: str | None) -> Iterator[tuple[Entry, str]]:
        """In Heat's order: by the text of the key, which puts a wildcard before an exact name."""
        for number, layer in enumerate(self._layers):
            own = self._resources[number].get(resource) if resource is not None else None
            if isinstance(own, dict) and isinstance(own.get(name), str) and name not in GATES:
                yield Entry(number, name, resource), own[name]
            globs = [key for key in self._globs[number] if name.startswith(key[:-1]) and layer[key] != name]
            for key in sorted({name, *globs}):
                entry, new = Entry(number, key), layer.get(key)
                if isinstance(new, str) and entry not in self._removed:
                    swaps_prefix = key.endswith("*") and new.endswith("*")
                    yield entry, new[:-1] + name[len(key) - 1 :] if swaps_prefix else new

    def _matching(self, layer: int, resource: str) -> list[str]:
        table = self._resources[layer]
        keys = [key for key in self._patterns[layer] if key != resource and fnmatchcase(resource, key)]
        return [key for key in (*keys, resource) if isinstance(table.get(key), dict)]

    def gates(self, resource: str, kind: str) -> frozenset[str]:
        """A resource's `hooks` or `restricted_actions`."""
        if not self._has_resources:
            return NO_GATES
        found: set[str] = set()
        for layer, table in enumerate(self._resources):
            for key in self._matching(layer, resource):
                names = table[key].get(kind) or []
                found.update([names] if isinstance(names, str) else names)
        return frozenset(found)

    def child(self, resource: str, chosen: Entry | None) -> "Registry":
        """A template does not inherit the mapping that chose it, so it can wrap the type it stands for."""
        chosen = chosen if chosen and chosen.resource is None else None
        if chosen is None and not self._has_resources:
            return self
        matched = tuple(tuple(self._matching(layer, resource)) for layer in range(len(self._layers)))
        if (matched, chosen) not in self._children:
            resources = [
                {name: inner for key in keys for name, inner in table[key].items() if isinstance(inner, dict)}
                for table, keys in zip(self._resources, matched, strict=True)
            ]
            removed = self._removed | {chosen} if chosen else self._removed
            self._children[matched, chosen] = Registry(self._layers, self._catalog, resources, removed)
        return self._children[matched, chosen]

    def overrides(self) -> JsonMap:
        """How this differs from the root's registry."""
        return {
            "resources": list(self._resources),
            "removed": sorted([it.layer, it.key] for it in self._removed),
        }

    def with_view(self, view: JsonMap) -> "Registry":
        key = repr(view)
        if key not in self._children:
            removed = frozenset(Entry(*entry) for entry in view["removed"])
            self._children[key] = Registry(self._layers, self._catalog, view["resources"], removed)
        return self._children[key]
