"""Finds, without evaluating anything, which features a revision's templates may use.

The answers err towards "may": a function could compute any name or value.
"""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from stoker_hot.diagnostics.limits import Limits
from stoker_hot.expressions.versions import VERSIONS
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.template import Template, compile_template, may_be_template
from stoker_hot.values import Json

_GET_ATTR_FUNCTIONS: Final = ("get_attr", "Fn::GetAtt")
_UPDATE_POLICY_KEYS: Final = ("update_policy", "UpdatePolicy")
_FUNCTION_NAMES: Final = frozenset(name for version in VERSIONS for name in version.functions)


class AttributeUsage(NamedTuple):
    """What the `get_attr` calls of a bundle may read. Names of different templates are not told apart."""

    attributes: frozenset[str]
    resources: frozenset[str] | None
    """The resources that a call names; None if a function computes such a name."""
    whole_resources: frozenset[str] | None
    """The same, for the calls that name no attribute and so read them all."""


def attribute_usage(root: Template, bundle: Bundle, limits: Limits) -> AttributeUsage:
    """Return the names that the `get_attr` calls in the bundle may use.

    All the arguments after the resource count as attributes, because a group forwards them to its members, as
    in `[group, attributes, NAME]` and `[group, resource.0.NAME]`. If a function computes such an argument,
    a parameter could supply the name, so each word in the bundle's values counts as well.
    """
    names: set[str] = set()
    strings: set[str] = set()
    calls: list[list[Json]] = []
    has_computed_name = False
    for value in _maps_and_strings(root, bundle, limits):
        if isinstance(value, str):
            strings.add(value)
            continue
        strings.update(value)
        if arguments := _get_attr_arguments(value):
            calls.append(arguments)
        for argument in arguments[1:]:
            if isinstance(argument, str):
                names.update((argument, *argument.split(".", 2), *argument.split(".")))
            has_computed_name |= isinstance(argument, dict)
    if has_computed_name:
        names.update(strings, *(re.findall(r"[\w-]+", string) for string in strings))
    whole = [arguments for arguments in calls if len(arguments) == 1]
    return AttributeUsage(frozenset(names), _resource_names(calls), _resource_names(whole))


def _resource_names(calls: list[list[Json]]) -> frozenset[str] | None:
    names = [arguments[0] for arguments in calls]
    return None if any(isinstance(name, dict) for name in names) else frozenset(map(str, names))


class PolicyUsage(NamedTuple):
    """What the `update_policy` maps of a bundle ask for."""

    keys: frozenset[str]
    """The keys that are written out in them or, if one is computed, in any map of the bundle."""
    is_computed: bool
    """A function computes a whole policy, which may then have any key but `moved_from`."""
    may_delete_first: bool
    moved_from: frozenset[str]

    def may_have(self, key: str) -> bool:
        return self.is_computed or key in self.keys


def policy_usage(root: Template, bundle: Bundle, limits: Limits) -> PolicyUsage:
    """Return what any `update_policy` in the bundle sets, or may compute."""
    policies = [
        policy
        for value in _maps_and_strings(root, bundle, limits)
        if not (isinstance(value, str) or value.keys().isdisjoint(_UPDATE_POLICY_KEYS))
        for policy in map(value.get, _UPDATE_POLICY_KEYS)
        if isinstance(policy, dict)
    ]
    keys = frozenset(key for policy in policies for key in policy)
    is_computed = not keys.isdisjoint(_FUNCTION_NAMES)
    if is_computed:
        maps = (value for value in _maps_and_strings(root, bundle, limits) if not isinstance(value, str))
        keys = keys.union(*maps)
    cleanups = [policy.get("cleanup") for policy in policies]
    paths = (policy.get("moved_from") for policy in policies)
    return PolicyUsage(
        keys=keys,
        is_computed=is_computed,
        may_delete_first=is_computed
        or any(one == "delete_first" or isinstance(one, dict) for one in cleanups),
        moved_from=frozenset(str(path) for path in paths if isinstance(path, str | int)),
    )


def _maps_and_strings(root: Template, bundle: Bundle, limits: Limits) -> Iterator[dict[str, Json] | str]:
    """Yield every map and every distinct string in the bundle, and in the templates that its strings hold."""
    seen: set[str] = set()
    pending: list[Json] = [root.document.value, bundle.environment, *bundle.files.values()]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
            yield value
        elif isinstance(value, str) and value not in seen:
            seen.add(value)
            yield value
            if may_be_template(value):  # a nested template's file, or the text given to an OS::Heat::Stack
                pending.append(compile_template(value, limits).document.value)


def _get_attr_arguments(mapping: dict[str, Json]) -> list[Json]:
    """Return the arguments if `mapping` is a `get_attr` call, or else none."""
    for function in _GET_ATTR_FUNCTIONS:
        if isinstance(arguments := mapping.get(function), list):
            return arguments
    return []
