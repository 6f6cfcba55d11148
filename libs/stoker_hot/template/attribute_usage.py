"""Finds the attributes that a revision's templates may read.

An `on_request` attribute costs or grants something, so the planner asks for it only if a template reads it.
"""

import re
from typing import Final

from stoker_hot.diagnostics.limits import Limits
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.template import compile_template, may_be_template
from stoker_hot.values import Json

_GET_ATTR_FUNCTIONS: Final = ("get_attr", "Fn::GetAtt")


def readable_attribute_names(bundle: Bundle, limits: Limits) -> frozenset[str]:
    """Return every name that a `get_attr` call in the bundle may use as an attribute.

    All the arguments after the resource count, because a group forwards them to its members, as in
    `[group, attributes, NAME]` and `[group, resource.0.NAME]`. If a function computes such an argument,
    a parameter could supply the name, so each word in the bundle's values counts as well.
    """
    names: set[str] = set()
    strings: set[str] = set()
    has_computed_name = False
    root = compile_template(bundle.template, limits).document.value
    pending: list[Json] = [root, bundle.environment, *bundle.files.values()]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += (*value, *value.values())
            for argument in _attribute_arguments(value):
                if isinstance(argument, str):
                    names.update((argument, *argument.split(".", 2), *argument.split(".")))
                has_computed_name |= isinstance(argument, dict)
        elif isinstance(value, str) and value not in strings:
            strings.add(value)
            if may_be_template(value):  # a nested template's file, or the text given to an OS::Heat::Stack
                pending.append(compile_template(value, limits).document.value)
    if has_computed_name:
        names.update(strings, *(re.findall(r"[\w-]+", string) for string in strings))
    return frozenset(names)


def _attribute_arguments(mapping: dict[str, Json]) -> list[Json]:
    """Return the arguments after the resource's name if `mapping` is a `get_attr` call, or else none."""
    for function in _GET_ATTR_FUNCTIONS:
        if isinstance(arguments := mapping.get(function), list):
            return arguments[1:]
    return []
