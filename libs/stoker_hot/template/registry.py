"""The resource registry of one stack: what each type name maps to, and each resource's hooks."""

from collections.abc import Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, quoted
from stoker_hot.schema import Catalog, TypeSchema
from stoker_hot.template.heat_types import DEFAULT_ALIASES, NO_OP_TYPE, PLACEHOLDER_TYPES
from stoker_hot.values import JsonMap

RESOURCE_OPTIONS: Final = {
    "hooks": tuple(f"{when}-{verb}" for when in ("pre", "post") for verb in ("create", "update", "delete")),
    "restricted_actions": ("update", "replace"),
}
"""The keys under `resource_registry.resources.NAME` that are not type mappings, with their allowed values."""
NO_NAMES: Final[frozenset[str]] = frozenset()
STACK_LAYER: Final = 0
"""The index of the stack's own environment among the layers. The global environment follows it."""
_MAX_MAPPING_STEPS: Final = 100


def is_template_file(name: str) -> bool:
    """Return whether a resource type or a file name refers to a nested template."""
    return name.endswith((".yaml", ".template"))


class RegistryEntry(NamedTuple):
    """Identifies one mapping in the registry."""

    layer: int
    key: str
    resource: str | None = None
    """The only resource that the mapping applies to, or None if it applies to all resources."""


class TypeMapping(NamedTuple):
    """A mapping that matches a type name, and the type or template that it maps the name to."""

    entry: RegistryEntry
    target: str


class TypeTarget(NamedTuple):
    """What a type name resolves to: the `schema` of an installed type, or a template `file`."""

    schema: TypeSchema | None = None
    file: str | None = None
    entry: RegistryEntry | None = None
    """The mapping that names the file."""
    placeholder: str | None = None
    """The placeholder of Heat's for which `schema`, the type that does nothing, stands."""


class _Candidate(NamedTuple):
    """A name that is still to be resolved, with the mappings that led to it."""

    name: str
    chain: tuple[RegistryEntry, ...]


class ResourceRegistry:
    """Resolves type names through the stack's environment, and then the operator's global environment.

    Each environment is a layer. A nested stack has the same layers as its parent, but its own part of each
    `resources` section, and without the `removed` mappings.
    """

    def __init__(
        self,
        layers: Sequence[JsonMap],
        catalog: Catalog,
        resources: Sequence[JsonMap] | None = None,
        removed: frozenset[RegistryEntry] = frozenset(),
    ) -> None:
        self._layers = layers
        self._catalog = catalog
        self._resources = (
            [layer.get("resources") or {} for layer in layers] if resources is None else resources
        )
        self._removed = removed
        self._type_wildcards = [[key for key in layer if key.endswith("*")] for layer in layers]
        self._resource_globs = [[key for key in table if set(key) & set("*?[")] for table in self._resources]
        self._has_resources = any(self._resources)
        self.wildcard_count = sum(map(len, (*self._type_wildcards, *self._resource_globs)))
        """The number of patterns that each resource may be matched against."""
        self._target_cache: dict[str, TypeTarget | None] = {}
        self._nested_cache: dict[Hashable, ResourceRegistry] = {}

    @classmethod
    def from_environment(cls, environment: JsonMap, catalog: Catalog) -> "ResourceRegistry":
        """Return the registry of a root stack, given the environment of its bundle."""
        global_layer = environment.get("global", {}).get("resource_registry", {})
        return cls([environment.get("resource_registry") or {}, DEFAULT_ALIASES | global_layer], catalog)

    def type_names(self) -> list[str]:
        """Return the names of all installed and mapped types, without wildcards."""
        mapped = (key for layer in self._layers for key in layer if key != "resources" and key[-1:] != "*")
        return [*self._catalog, *mapped]

    def find(self, type_name: str, resource: str) -> TypeTarget | None:
        """Return what a type resolves to for one resource, or None if the type is unknown."""
        if self._has_resources and any(resource in table for table in self._resources):
            return next(self.targets(type_name, resource), None)
        if type_name not in self._target_cache:
            self._target_cache[type_name] = next(self.targets(type_name, None), None)
        return self._target_cache[type_name]

    def targets(self, type_name: str, resource: str | None) -> Iterator[TypeTarget]:
        """Yield everything that a type could resolve to, in order of precedence.

        The search is depth first. A name's mappings come before the installed type of that name, and a
        mapping to an unknown type yields nothing.
        """
        pending: list[_Candidate | TypeTarget] = [_Candidate(type_name, ())]
        for _ in range(_MAX_MAPPING_STEPS):
            if not pending:
                return
            item = pending.pop()
            if isinstance(item, TypeTarget):
                yield item
            elif is_template_file(item.name):
                yield TypeTarget(file=item.name, entry=item.chain[-1] if item.chain else None)
            else:
                if item.name in self._catalog:
                    pending.append(TypeTarget(schema=self._catalog[item.name]))
                elif item.name in PLACEHOLDER_TYPES and NO_OP_TYPE in self._catalog:
                    pending.append(TypeTarget(schema=self._catalog[NO_OP_TYPE], placeholder=item.name))
                mapped = [
                    _Candidate(mapping.target, (*item.chain, mapping.entry))
                    for mapping in self.mappings(item.name, resource)
                    if mapping.entry not in item.chain
                ]
                pending += reversed(mapped)
        raise Fault(
            f"the resource registry maps {quoted(type_name)} through more than {_MAX_MAPPING_STEPS} steps"
        )

    def mappings(self, name: str, resource: str | None) -> Iterator[TypeMapping]:
        """Yield the mappings that match a type name, in Heat's order.

        Within a layer, a mapping for this one resource comes first. The others are sorted by key, which
        puts a wildcard before an exact name.
        """
        for number, layer in enumerate(self._layers):
            own = self._resources[number].get(resource) if resource is not None else None
            if isinstance(own, dict) and isinstance(own.get(name), str) and name not in RESOURCE_OPTIONS:
                yield TypeMapping(RegistryEntry(number, name, resource), own[name])
            wildcards = [
                key
                for key in self._type_wildcards[number]
                if name.startswith(key[:-1]) and layer[key] != name
            ]
            for key in sorted({name, *wildcards}):
                entry, target = RegistryEntry(number, key), layer.get(key)
                if isinstance(target, str) and entry not in self._removed:
                    swaps_prefix = key.endswith("*") and target.endswith("*")
                    yield TypeMapping(entry, target[:-1] + name[len(key) - 1 :] if swaps_prefix else target)

    def _matching_keys(self, layer: int, resource: str) -> list[str]:
        """Return the keys of a layer's `resources` section that match a resource, the exact name last."""
        table = self._resources[layer]
        keys = [key for key in self._resource_globs[layer] if key != resource and fnmatchcase(resource, key)]
        return [key for key in (*keys, resource) if isinstance(table.get(key), dict)]

    def resource_option(self, resource: str, option: str) -> frozenset[str]:
        """Return a resource's `hooks` or `restricted_actions`, combined from all matching keys."""
        if not self._has_resources:
            return NO_NAMES
        found: set[str] = set()
        for layer, table in enumerate(self._resources):
            for key in self._matching_keys(layer, resource):
                names = table[key].get(option) or []
                found.update([names] if isinstance(names, str) else names)
        return frozenset(found)

    def for_nested_stack(self, resource: str, selected_by: RegistryEntry | None) -> "ResourceRegistry":
        """Return the registry of the stack inside a resource.

        The mapping that selected the nested template is removed, so the template can wrap the mapped type.
        """
        to_remove = selected_by if selected_by and selected_by.resource is None else None
        if to_remove is None and not self._has_resources:
            return self
        matched = tuple(tuple(self._matching_keys(layer, resource)) for layer in range(len(self._layers)))
        if (matched, to_remove) not in self._nested_cache:
            resources = [
                {name: inner for key in keys for name, inner in table[key].items() if isinstance(inner, dict)}
                for table, keys in zip(self._resources, matched, strict=True)
            ]
            removed = self._removed | {to_remove} if to_remove else self._removed
            self._nested_cache[matched, to_remove] = ResourceRegistry(
                self._layers, self._catalog, resources, removed
            )
        return self._nested_cache[matched, to_remove]

    def overrides(self) -> JsonMap:
        """Return the stored form of the differences between this registry and the root stack's."""
        return {
            "resources": list(self._resources),
            "removed": sorted([entry.layer, entry.key] for entry in self._removed),
        }

    def with_overrides(self, overrides: JsonMap) -> "ResourceRegistry":
        """Rebuild a nested stack's registry from the root's registry and the result of `overrides`."""
        key = repr(overrides)
        if key not in self._nested_cache:
            removed = frozenset(RegistryEntry(*entry) for entry in overrides["removed"])
            self._nested_cache[key] = ResourceRegistry(
                self._layers, self._catalog, overrides["resources"], removed
            )
        return self._nested_cache[key]
