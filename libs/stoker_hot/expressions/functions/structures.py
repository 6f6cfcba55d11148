"""The functions on lists and maps, and the boolean functions of conditions."""

import itertools
import math
import re
from collections.abc import Hashable, Sequence
from typing import Final

from stoker_hot.diagnostics.errors import Fault, quoted
from stoker_hot.diagnostics.limits import VALUE_BYTES, WorkMeter, measure
from stoker_hot.expressions.context import EvaluationContext
from stoker_hot.expressions.conversions import to_integer, to_parameter_type
from stoker_hot.expressions.functions.base import MANY, Function, require_list, require_map, require_string
from stoker_hot.values import UNKNOWN, Json, JsonMap

_REPEAT_COST: Final = 6
"""Searching a value for one placeholder is this many times slower than measuring the value."""


def _hashable(value: Json) -> Hashable:
    """Return a hashable stand-in that is equal exactly when the values are, so that sets can compare long
    lists.
    """
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _concat(argument: Json, context: EvaluationContext) -> list[Json]:
    return [item for part in argument for item in require_list(part, "each argument")]


def _concat_unique(argument: Json, context: EvaluationContext) -> list[Json]:
    first: dict[Hashable, Json] = {}
    for item in _concat(argument, context):
        first.setdefault(_hashable(item), item)
    return list(first.values())


def _filter(argument: Json, context: EvaluationContext) -> Json:
    if not argument[1]:
        return argument[1]
    unwanted = set(map(_hashable, require_list(argument[0] or None, "the first argument")))
    return [
        item for item in require_list(argument[1], "the second argument") if _hashable(item) not in unwanted
    ]


def _contains(argument: Json, context: EvaluationContext) -> bool:
    wanted, collection = argument
    if isinstance(collection, str):
        return require_string(wanted, "the value to find in a string") in collection
    if not isinstance(collection, list):
        raise Fault(f"the second argument must be a list, not {quoted(collection)}")
    return wanted in collection


def _map_merge(argument: Json, context: EvaluationContext) -> JsonMap:
    return {key: item for part in argument for key, item in require_map(part, "each argument").items()}


def _map_replace(argument: Json, context: EvaluationContext) -> JsonMap:
    source, changes = (require_map(part, "each argument") for part in argument)
    if changes.keys() - {"keys", "values"}:
        raise Fault('the second argument takes only "keys" and "values"')
    keys, values = (require_map(changes.get(part), part) for part in ("keys", "values"))
    result: JsonMap = {}
    for old, item in source.items():
        new = old
        if keys.get(old) is not None:
            new = (
                quoted(keys[old])
                if isinstance(keys[old], bool)
                else _scalar_to_string(keys[old], "a new key")
            )
            if new in result or (new != old and new in source):
                raise Fault(f"the new key {quoted(new)} is already in the map")
        result[new] = values.get(item, item) if isinstance(item, str) else item
    return result


def _scalar_to_string(value: Json, what: str) -> str:
    return str(value) if isinstance(value, int | float) else require_string(value, what)


def _repeat(
    argument: Json, context: EvaluationContext, *, allow_maps: bool = True, allow_pairing: bool = True
) -> list[Json]:
    """Fill in a template for each combination of the `for_each` items.

    `allow_maps` lets a map supply its keys as items, and `allow_pairing` honours `permutations: false`. Older
    template versions have neither.
    """
    permute = argument.get("permutations", True) if allow_pairing else True
    if not isinstance(permute, bool):
        raise Fault(f"permutations must be true or false, not {quoted(permute)}")
    loops = require_map(argument["for_each"], "for_each")
    if not loops:
        raise Fault("for_each is empty")
    lists = [
        list(items)
        if allow_maps and permute and isinstance(items, dict)
        else require_list(items, quoted(key))
        for key, items in loops.items()
    ]
    if not permute and len({len(items) for items in loops.values() if items is not None}) > 1:
        raise Fault("without permutations, the lists of for_each must be of one length")
    template, limits = argument["template"], context.meter.limits
    count = math.prod(map(len, lists)) if permute else min(map(len, lists))
    size = count * measure(template, limits, stop_at=limits.max_value_bytes)[0]
    context.meter.reserve(size)
    context.meter.spend(_REPEAT_COST * (1 + len(lists)) * (size + count * 2 * VALUE_BYTES))
    rows = itertools.product(*lists) if permute else zip(*lists, strict=False)
    return [_substitute(template, list(zip(loops, row, strict=True)), context.meter) for row in rows]


def _substitute(template: Json, substitutions: Sequence[tuple[str, Json]], meter: WorkMeter) -> Json:
    """Return a copy of `template` with each placeholder replaced, in keys as well as in values."""
    if isinstance(template, str):
        work = 0
        for key, value in substitutions:
            work += VALUE_BYTES + len(template) // 8
            if key in template:
                value = _scalar_to_string(value, f"an item of {quoted(key)}")
                meter.reserve(template.count(key) * len(value))
                template = template.replace(key, value)
        meter.spend(work)
        return template
    if isinstance(template, dict):
        return {
            _substitute(key, substitutions, meter): _substitute(item, substitutions, meter)
            for key, item in template.items()
        }
    return (
        [_substitute(item, substitutions, meter) for item in template]
        if isinstance(template, list)
        else template
    )


def _select(argument: Json, context: EvaluationContext) -> Json:
    index, collection = argument
    if isinstance(collection, str):
        collection = to_parameter_type("json", collection)
    if collection is None or collection == "":
        return ""
    if isinstance(collection, dict):
        return collection.get(require_string(index, "the key of a map"), "")
    items, position = require_list(collection, "the second argument"), to_integer(index)
    return items[position] if -len(items) <= position < len(items) else ""


def _member_list_to_map(argument: Json, context: EvaluationContext) -> JsonMap:
    """Build a map from items such as `.member.0.Name=key` and `.member.0.Value=value`."""
    key_name, value_name = (
        require_string(argument[0], "the key's name"),
        require_string(argument[1], "the value's name"),
    )
    items = require_list(argument[2], "the third argument")
    fields = dict(require_string(item, "each item").partition("=")[::2] for item in items)
    members: dict[str, JsonMap] = {}
    for field, value in fields.items():
        if found := re.fullmatch(r"\.member\.(\d+)\.(.*)", field):
            members.setdefault(found[1], {})[found[2]] = value
    return {
        member[key_name]: member[value_name]
        for member in members.values()
        if key_name in member and value_name in member
    }


def _equals(argument: Json, context: EvaluationContext) -> Json:
    return bool(argument[0] == argument[1])


def _combine(argument: Json, context: EvaluationContext, *, decisive: bool) -> Json:
    """Evaluate `and` (False is decisive) or `or` (True is decisive).

    One decisive operand determines the result, even if another operand is unknown.
    """
    result: Json = not decisive
    for operand in argument:
        if (truth := context.truth(operand)) is decisive:
            return decisive
        if truth is UNKNOWN:
            result = UNKNOWN
    return result


def _not(argument: Json, context: EvaluationContext) -> Json:
    return UNKNOWN if (truth := context.truth(argument)) is UNKNOWN else not truth


LIST_CONCAT: Final = Function(
    _concat, "Joins lists into one.", "[LIST, ...]", item_count=(0, MANY), needs_known="items"
)
LIST_CONCAT_UNIQUE: Final = Function(
    _concat_unique,
    "Joins lists into one, keeping the first of equal items.",
    "[LIST, ...]",
    item_count=(0, MANY),
)
FILTER: Final = Function(
    _filter, "A list without the given values.", "[[VALUE, ...], LIST]", item_count=(2, 2)
)
CONTAINS: Final = Function(_contains, "Whether a list holds a value.", "[VALUE, LIST]", item_count=(2, 2))
MAP_MERGE: Final = Function(
    _map_merge, "Merges maps; a later key wins.", "[MAP, ...]", item_count=(0, MANY), needs_known="items"
)
MAP_REPLACE: Final = Function(
    _map_replace,
    "Renames a map's keys and replaces its values.",
    "[MAP, {keys: {OLD: NEW}, values: {OLD: NEW}}]",
    item_count=(2, 2),
)
REPEAT: Final = Function(
    _repeat,
    "Fills in a template for each combination of items; with `permutations: false`, for each position.",
    "{for_each: {KEY: LIST, ...}, template: VALUE, permutations: BOOLEAN}",
    keys=("for_each", "template"),
    role="substitution",
)
REPEAT_MAPS: Final = REPEAT._replace(
    run=lambda argument, context: _repeat(argument, context, allow_pairing=False),
    summary="Fills in a template for each combination of the items of lists or the keys of maps.",
    usage="{for_each: {KEY: LIST, ...}, template: VALUE}",
)
REPEAT_LISTS: Final = REPEAT_MAPS._replace(
    run=lambda argument, context: _repeat(argument, context, allow_maps=False, allow_pairing=False),
    summary="Fills in a template for each combination of the items of lists.",
)
SELECT: Final = Function(
    _select,
    "An item of a list or a map; an empty string if it is missing.",
    "[INDEX, LIST]",
    item_count=(2, 2),
)
MEMBER_LIST_TO_MAP: Final = Function(
    _member_list_to_map,
    "A map from items such as `.member.0.Name=key`.",
    "[KEY_NAME, VALUE_NAME, LIST]",
    item_count=(3, 3),
)
EQUALS: Final = Function(_equals, "Whether two values are equal.", "[VALUE, VALUE]", item_count=(2, 2))
AND: Final = Function(
    lambda argument, context: _combine(argument, context, decisive=False),
    "Whether all the conditions hold.",
    "[CONDITION, CONDITION, ...]",
    item_count=(2, MANY),
    needs_known="nothing",
)
OR: Final = AND._replace(
    run=lambda argument, context: _combine(argument, context, decisive=True),
    summary="Whether any of the conditions holds.",
)
NOT: Final = Function(_not, "Whether a condition does not hold.", "CONDITION", needs_known="nothing")
CFN_NOT: Final = NOT._replace(
    run=lambda argument, context: _not(argument[0], context), usage="[CONDITION]", item_count=(1, 1)
)
