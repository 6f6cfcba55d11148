"""Validates an environment, and merges the registries and parameters of several environments."""

from collections.abc import Callable, Container, Iterator
from typing import Final

from stoker_hot.diagnostics.errors import DocumentPath, Fault, UnknownName, comma_list, quoted
from stoker_hot.expressions.conversions import to_number, to_parameter_type
from stoker_hot.template.locations import find_file_key, resolve_url
from stoker_hot.template.parameters import unknown_key_faults
from stoker_hot.template.registry import RESOURCE_OPTIONS, is_template_file
from stoker_hot.values import Json, JsonMap

SECTIONS: Final = {
    "parameters": dict,
    "parameter_defaults": dict,
    "resource_registry": dict,
    "parameter_merge_strategies": dict,
    "encrypted_param_names": list,
    "event_sinks": list,
}
STRATEGIES: Final = ("overwrite", "merge", "deep_merge")


def empty_environment() -> JsonMap:
    """Return a merged environment in which every section is empty."""
    sections = {name: kind() for name, kind in SECTIONS.items() if name != "parameter_merge_strategies"}
    return sections | {"resource_registry": {"resources": {}}}


def environment_faults(body: Json) -> Iterator[Fault]:
    """Yield the faults in the structure of one environment."""
    if not isinstance(body, dict):
        yield Fault(f"an environment must be a map, not {quoted(body)}")
        return
    yield from unknown_key_faults(body, list(SECTIONS), (), "a section of an environment")
    for name, kind in SECTIONS.items():
        if body.get(name) and not isinstance(body[name], kind):
            yield Fault(f"the section {name} must be a {'map' if kind is dict else 'list'}", (name,))
    if isinstance(registry := body.get("resource_registry"), dict):
        yield from _registry_faults(registry, ("resource_registry",))
    if body.get("event_sinks"):
        hint = "Read events from Kafka, or from the API's event stream."
        yield Fault(
            "event_sinks is accepted, but nothing is sent there", ("event_sinks",), hint=hint, warning=True
        )


def _registry_faults(table: JsonMap, path: DocumentPath) -> Iterator[Fault]:
    """Yield the faults in one level of a registry.

    The length of `path` is 1 for the registry itself, 2 for its `resources` section, and more inside one
    resource's entry.
    """
    for key, value in table.items():
        key_path = (*path, key)
        if value is None:
            continue
        if key in RESOURCE_OPTIONS and len(path) > 2:
            for name in value if isinstance(value, list) else [value]:
                if name not in RESOURCE_OPTIONS[key]:
                    message = f"{quoted(name)} is not among the {key}: {comma_list(RESOURCE_OPTIONS[key])}"
                    yield Fault(message, key_path, hint=UnknownName(str(name), RESOURCE_OPTIONS[key]))
        elif isinstance(value, dict) and (len(path) > 1 or key == "resources"):
            yield from _registry_faults(value, key_path)
        elif (key == "resources" and len(path) == 1) or len(path) == 2:
            yield Fault(f"{quoted(key)} must be a map here, not {quoted(value)}", key_path)
        elif not isinstance(value, str):
            yield Fault(f"{quoted(key)} must map to a type or a template, not to {quoted(value)}", key_path)


def template_targets(table: JsonMap, base: str) -> Iterator[tuple[JsonMap, str, str]]:
    """Yield each mapping to a template, as its table, its key, and the base URL for its target."""
    if isinstance(table.get("base_url"), str):
        base = resolve_url(base, table["base_url"].rstrip("/") + "/")
    for key, value in table.items():
        if isinstance(value, dict):
            yield from template_targets(value, base)
        elif isinstance(value, str) and is_template_file(value):
            yield table, key, base


def with_resolved_files(registry: JsonMap, base: str, files: Container[str]) -> JsonMap:
    """Return a copy of a registry whose templates are keys of `files`.

    The copy does not depend on the location of the environment file, so it can be merged with others.
    """
    registry = overlay_registry({}, registry, apply_nulls=False)
    for table, key, base_url in template_targets(registry, base):
        table[key] = find_file_key(table[key], files, base_url) or table[key]
    registry.pop("base_url", None)
    return registry


def overlay_registry(old: JsonMap, new: JsonMap, *, apply_nulls: bool = True) -> JsonMap:
    """Merge `new` over `old` at every depth.

    With `apply_nulls`, null removes a mapping, or every mapping that matches a wildcard.
    """
    result = dict(old)
    for key, value in new.items():
        if isinstance(value, dict):
            existing = result.get(key)
            result[key] = overlay_registry(
                existing if isinstance(existing, dict) else {}, value, apply_nulls=apply_nulls
            )
        elif value is not None or not apply_nulls:
            result[key] = value
        elif key.endswith("*"):
            result = {
                name: item
                for name, item in result.items()
                if isinstance(item, dict) or not name.startswith(key[:-1])
            }
        elif key != "resources":
            result.pop(key, None)
    return result


def only_resource_options(table: JsonMap) -> JsonMap:
    """Return the hooks and restricted actions in a registry's `resources`, without the type mappings."""
    inner = {key: only_resource_options(value) for key, value in table.items() if isinstance(value, dict)}
    options = {key: table[key] for key in RESOURCE_OPTIONS if table.get(key)}
    return {key: value for key, value in inner.items() if value} | options


class ParameterMerger:
    """Merges parameter values from a sequence of files.

    All the files must agree on each parameter's strategy.
    """

    def __init__(self, type_of: Callable[[str], str | None]) -> None:
        self._type_of = type_of
        self._strategies: dict[str, str] = {}
        """The strategy that the first file to set each parameter used."""

    def merge(self, old: JsonMap, body: JsonMap, section: str, faults: list[Fault]) -> JsonMap:
        """Return `old` with one section of the environment `body` merged in. Faults go to `faults`."""
        result = dict(old)
        for name, value in (body.get(section) or {}).items():
            try:
                if value is not None:
                    strategy = self._strategy(name, body.get("parameter_merge_strategies") or {})
                    kind = self._type_of(name) if strategy != "overwrite" and name in old else None
                    result[name] = _merge_values(kind, old[name], value, strategy) if kind else value
            except Fault as fault:
                faults.append(fault.at((section, name)))
        return result

    def _strategy(self, name: str, declared: JsonMap) -> str:
        """Return a parameter's merge strategy, or raise `Fault` if an earlier file used another."""
        default = declared.get("default", "overwrite")
        strategy: Json = declared.get(name, self._strategies.get(name, default))
        if strategy not in STRATEGIES:
            strategy = default if default in STRATEGIES else "overwrite"
        if self._strategies.setdefault(name, strategy) != strategy and self._type_of(name):
            raise Fault(
                f"its merge strategy is {strategy} here, but {self._strategies[name]} in an earlier file"
            )
        return str(strategy)


def _merge_values(kind: str, old: Json, new: Json, strategy: str) -> Json:
    """Combine two values of a parameter: add numbers, concatenate strings and lists, and merge maps."""
    if old is None:
        return new
    if kind == "number":
        return to_number(old) + to_number(new)
    if kind == "boolean":
        raise Fault(f"a boolean cannot have the merge strategy {strategy}")
    old, new = to_parameter_type(kind, old), to_parameter_type(kind, new)
    if kind != "json":
        return old + new
    if not old:
        return new
    if not isinstance(old, dict) or not isinstance(new, dict):
        raise Fault(f"the strategy {strategy} needs a map in each file")
    return _merge_maps(old, new, deep=strategy == "deep_merge")


def _merge_maps(old: JsonMap, new: JsonMap, *, deep: bool) -> JsonMap:
    result = dict(old)
    for key, value in new.items():
        existing: Json = old.get(key)
        if deep and isinstance(value, dict) and isinstance(existing, dict) and existing:
            result[key] = _merge_maps(existing, value, deep=True)
        elif deep and type(existing) is type(value) and type(value) in (list, str):
            result[key] = existing + value
        elif value is not None:
            result[key] = value
    return result
