"""Environments: reading one, and merging several in Heat's order."""

from collections.abc import Callable, Container, Iterator
from typing import Final

from stoker_hot.diagnostics.errors import Fault, Miss, Path, listing, show
from stoker_hot.expressions.conversions import to_number
from stoker_hot.template.locations import joined, locate
from stoker_hot.template.parameters import convert, unknown_keys
from stoker_hot.template.registry import GATES, is_template_file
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
    sections = {name: kind() for name, kind in SECTIONS.items() if name != "parameter_merge_strategies"}
    return sections | {"resource_registry": {"resources": {}}}


def environment_faults(body: Json) -> Iterator[Fault]:
    if not isinstance(body, dict):
        yield Fault(f"an environment must be a map, not {show(body)}")
        return
    yield from unknown_keys(body, list(SECTIONS), (), "a section of an environment")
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


def _registry_faults(table: JsonMap, path: Path) -> Iterator[Fault]:
    for key, value in table.items():
        at = (*path, key)
        if value is None:
            continue
        if key in GATES and len(path) > 2:
            for name in value if isinstance(value, list) else [value]:
                if name not in GATES[key]:
                    message = f"{show(name)} is not among the {key}: {listing(GATES[key])}"
                    yield Fault(message, at, hint=Miss(str(name), GATES[key]))
        elif isinstance(value, dict) and (len(path) > 1 or key == "resources"):
            yield from _registry_faults(value, at)
        elif (key == "resources" and len(path) == 1) or len(path) == 2:
            yield Fault(f"{show(key)} must be a map here, not {show(value)}", at)
        elif not isinstance(value, str):
            yield Fault(f"{show(key)} must map to a type or a template, not to {show(value)}", at)


def template_targets(table: JsonMap, base: str) -> Iterator[tuple[JsonMap, str, str]]:
    """Each mapping to a template: its table, its key, and the URL from which its target is read."""
    if isinstance(table.get("base_url"), str):
        base = joined(base, table["base_url"].rstrip("/") + "/")
    for key, value in table.items():
        if isinstance(value, dict):
            yield from template_targets(value, base)
        elif isinstance(value, str) and is_template_file(value):
            yield table, key, base


def anchored(registry: JsonMap, base: str, files: Container[str]) -> JsonMap:
    """A copy whose templates are keys of `files`, which no longer depend on the file that named them."""
    registry = overlay({}, registry, removing=False)
    for table, key, start in template_targets(registry, base):
        table[key] = locate(table[key], files, start) or table[key]
    registry.pop("base_url", None)
    return registry


def overlay(old: JsonMap, new: JsonMap, *, removing: bool = True) -> JsonMap:
    """Lays one registry over another, at every depth. Null removes a mapping, or all under a wildcard."""
    result = dict(old)
    for key, value in new.items():
        if isinstance(value, dict):
            under = result.get(key)
            result[key] = overlay(under if isinstance(under, dict) else {}, value, removing=removing)
        elif value is not None or not removing:
            result[key] = value
        elif key.endswith("*"):
            kept = (it for it in result.items() if isinstance(it[1], dict) or not it[0].startswith(key[:-1]))
            result = dict(kept)
        elif key != "resources":
            result.pop(key, None)
    return result


def only_gates(table: JsonMap) -> JsonMap:
    """The hooks and restricted actions of a registry's `resources`, without its mappings."""
    inner = {key: only_gates(value) for key, value in table.items() if isinstance(value, dict)}
    gates = {key: table[key] for key in GATES if table.get(key)}
    return {key: value for key, value in inner.items() if value} | gates


class ValueMerger:
    """Merges the parameters of a row of files. All the files must agree on a parameter's strategy."""

    def __init__(self, type_of: Callable[[str], str | None]) -> None:
        self._type_of = type_of
        self._agreed: dict[str, str] = {}

    def merge(self, old: JsonMap, body: JsonMap, section: str, faults: list[Fault]) -> JsonMap:
        result = dict(old)
        for name, value in (body.get(section) or {}).items():
            try:
                if value is not None:
                    strategy = self._strategy(name, body.get("parameter_merge_strategies") or {})
                    kind = self._type_of(name) if strategy != "overwrite" and name in old else None
                    result[name] = _merged(kind, old[name], value, strategy) if kind else value
            except Fault as fault:
                faults.append(fault.at((section, name)))
        return result

    def _strategy(self, name: str, stated: JsonMap) -> str:
        default = stated.get("default", "overwrite")
        strategy: Json = stated.get(name, self._agreed.get(name, default))
        if strategy not in STRATEGIES:
            strategy = default if default in STRATEGIES else "overwrite"
        if self._agreed.setdefault(name, strategy) != strategy and self._type_of(name):
            raise Fault(f"its merge strategy is {strategy} here, but {self._agreed[name]} in an earlier file")
        return str(strategy)


def _merged(kind: str, old: Json, new: Json, strategy: str) -> Json:
    if old is None:
        return new
    if kind == "number":
        return to_number(old) + to_number(new)
    if kind == "boolean":
        raise Fault(f"a boolean cannot have the merge strategy {strategy}")
    old, new = convert(kind, old), convert(kind, new)
    if kind != "json":
        return old + new
    if not old:
        return new
    if not isinstance(old, dict) or not isinstance(new, dict):
        raise Fault(f"the strategy {strategy} needs a map in each file")
    return _merged_maps(old, new, deep=strategy == "deep_merge")


def _merged_maps(old: JsonMap, new: JsonMap, *, deep: bool) -> JsonMap:
    result = dict(old)
    for key, value in new.items():
        under: Json = old.get(key)
        if deep and isinstance(value, dict) and isinstance(under, dict) and under:
            result[key] = _merged_maps(under, value, deep=True)
        elif deep and type(under) is type(value) and type(value) in (list, str):
            result[key] = under + value
        elif value is not None:
            result[key] = value
    return result
