"""Functions on lists and maps."""

import itertools
import math
import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, show
from stoker_hot.diagnostics.limits import VALUE_BYTES, WorkMeter, weigh
from stoker_hot.expressions.conversions import to_integer
from stoker_hot.expressions.functions.base import MANY, Function, list_or_null, map_or_null, text
from stoker_hot.template.parameters import convert
from stoker_hot.values import UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

_REPEAT_COST: Final = 6
"""Looking for one key in a value is this much slower than counting the value."""


def _hashable(value: Json) -> Hashable:
    """Equal exactly where the values are, so that long lists are compared through sets."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _concat(argument: Json, on: "Evaluation") -> list[Json]:
    return [item for part in argument for item in list_or_null(part, "each argument")]


def _concat_unique(argument: Json, on: "Evaluation") -> list[Json]:
    first: dict[Hashable, Json] = {}
    for item in _concat(argument, on):
        first.setdefault(_hashable(item), item)
    return list(first.values())


def _filter(argument: Json, on: "Evaluation") -> Json:
    if not argument[1]:
        return argument[1]
    unwanted = set(map(_hashable, list_or_null(argument[0] or None, "the first argument")))
    return [
        item for item in list_or_null(argument[1], "the second argument") if _hashable(item) not in unwanted
    ]


def _contains(argument: Json, on: "Evaluation") -> bool:
    wanted, among = argument
    if isinstance(among, str):
        return text(wanted, "what is sought in a string") in among
    if not isinstance(among, list):
        raise Fault(f"the second argument must be a list, not {show(among)}")
    return wanted in among


def _merge(argument: Json, on: "Evaluation") -> JsonMap:
    return {key: item for part in argument for key, item in map_or_null(part, "each argument").items()}


def _map_replace(argument: Json, on: "Evaluation") -> JsonMap:
    source, changes = (map_or_null(part, "each argument") for part in argument)
    if changes.keys() - {"keys", "values"}:
        raise Fault('the second argument takes only "keys" and "values"')
    keys, values = (map_or_null(changes.get(part), part) for part in ("keys", "values"))
    result: JsonMap = {}
    for old, item in source.items():
        new = old
        if keys.get(old) is not None:
            new = show(keys[old]) if isinstance(keys[old], bool) else _as_text(keys[old], "a new key")
            if new in result or (new != old and new in source):
                raise Fault(f"the new key {show(new)} is taken")
        result[new] = values.get(item, item) if isinstance(item, str) else item
    return result


def _as_text(value: Json, what: str) -> str:
    return str(value) if isinstance(value, int | float) else text(value, what)


def _repeat(argument: Json, on: "Evaluation", *, maps: bool = True, pairing: bool = True) -> list[Json]:
    permute = argument.get("permutations", True) if pairing else True
    if not isinstance(permute, bool):
        raise Fault(f"permutations must be true or false, not {show(permute)}")
    loops = map_or_null(argument["for_each"], "for_each")
    if not loops:
        raise Fault("for_each is empty")
    lists = [
        list(items) if maps and permute and isinstance(items, dict) else list_or_null(items, show(key))
        for key, items in loops.items()
    ]
    if not permute and len({len(items) for items in loops.values() if items is not None}) > 1:
        raise Fault("without permutations, the lists of for_each must be of one length")
    template, limits = argument["template"], on.meter.limits
    count = math.prod(map(len, lists)) if permute else min(map(len, lists))
    size = count * weigh(template, limits, limits.max_value_bytes)[0]
    on.meter.make(size)
    on.meter.spend(_REPEAT_COST * (1 + len(lists)) * (size + count * 2 * VALUE_BYTES))
    rows = itertools.product(*lists) if permute else zip(*lists, strict=False)
    return [_fill(template, list(zip(loops, row, strict=True)), on.meter) for row in rows]


def _fill(template: Json, swaps: Sequence[tuple[str, Json]], meter: WorkMeter) -> Json:
    if isinstance(template, str):
        work = 0
        for key, value in swaps:
            work += VALUE_BYTES + len(template) // 8
            if key in template:
                value = _as_text(value, f"an item of {show(key)}")
                meter.make(template.count(key) * len(value))
                template = template.replace(key, value)
        meter.spend(work)
        return template
    if isinstance(template, dict):
        return {_fill(key, swaps, meter): _fill(item, swaps, meter) for key, item in template.items()}
    return [_fill(item, swaps, meter) for item in template] if isinstance(template, list) else template


def _select(argument: Json, on: "Evaluation") -> Json:
    index, among = argument
    if isinstance(among, str):
        among = convert("json", among)
    if among is None or among == "":
        return ""
    if isinstance(among, dict):
        return among.get(text(index, "the key of a map"), "")
    items, position = list_or_null(among, "the second argument"), to_integer(index)
    return items[position] if -len(items) <= position < len(items) else ""


def _member_list(argument: Json, on: "Evaluation") -> JsonMap:
    key_name, value_name = text(argument[0], "the key's name"), text(argument[1], "the value's name")
    items = list_or_null(argument[2], "the third argument")
    fields = dict(text(item, "each item").partition("=")[::2] for item in items)
    members: dict[str, JsonMap] = {}
    for field, value in fields.items():
        if found := re.fullmatch(r"\.member\.(\d+)\.(.*)", field):
            members.setdefault(found[1], {})[found[2]] = value
    return {it[key_name]: it[value_name] for it in members.values() if key_name in it and value_name in it}


def _equals(argument: Json, on: "Evaluation") -> Json:
    return bool(argument[0] == argument[1])


def _combine(argument: Json, on: "Evaluation", *, decisive: bool) -> Json:
    """One decisive operand settles it, even where another is unknown."""
    result: Json = not decisive
    for operand in argument:
        if (truth := on.truth(operand)) is decisive:
            return decisive
        if truth is UNKNOWN:
            result = UNKNOWN
    return result


def _not(argument: Json, on: "Evaluation") -> Json:
    return UNKNOWN if (truth := on.truth(argument)) is UNKNOWN else not truth


LIST_CONCAT: Final = Function(_concat, "Joins lists into one.", "[LIST, ...]", (0, MANY), needs="items")
LIST_CONCAT_UNIQUE: Final = Function(
    _concat_unique, "Joins lists into one, keeping the first of equal items.", "[LIST, ...]", (0, MANY)
)
FILTER: Final = Function(_filter, "A list without the given values.", "[[VALUE, ...], LIST]", (2, 2))
CONTAINS: Final = Function(_contains, "Whether a list holds a value.", "[VALUE, LIST]", (2, 2))
MAP_MERGE: Final = Function(_merge, "Merges maps; a later key wins.", "[MAP, ...]", (0, MANY), needs="items")
MAP_REPLACE: Final = Function(
    _map_replace,
    "Renames a map's keys and replaces its values.",
    "[MAP, {keys: {OLD: NEW}, values: {OLD: NEW}}]",
    (2, 2),
)
REPEAT: Final = Function(
    _repeat,
    "Fills in a template for each combination of items; with `permutations: false`, for each position.",
    "{for_each: {KEY: LIST, ...}, template: VALUE, permutations: BOOLEAN}",
    keys=("for_each", "template"),
)
REPEAT_MAPS: Final = REPEAT._replace(
    run=lambda argument, on: _repeat(argument, on, pairing=False),
    summary="Fills in a template for each combination of the items of lists or the keys of maps.",
    usage="{for_each: {KEY: LIST, ...}, template: VALUE}",
)
REPEAT_LISTS: Final = REPEAT_MAPS._replace(
    run=lambda argument, on: _repeat(argument, on, maps=False, pairing=False),
    summary="Fills in a template for each combination of the items of lists.",
)
SELECT: Final = Function(
    _select, "An item of a list or a map; an empty string if it is missing.", "[INDEX, LIST]", (2, 2)
)
MEMBER_LIST_TO_MAP: Final = Function(
    _member_list, "A map from items such as `.member.0.Name=key`.", "[KEY_NAME, VALUE_NAME, LIST]", (3, 3)
)
EQUALS: Final = Function(_equals, "Whether two values are equal.", "[VALUE, VALUE]", (2, 2))
AND: Final = Function(
    lambda argument, on: _combine(argument, on, decisive=False),
    "Whether all the conditions hold.",
    "[CONDITION, CONDITION, ...]",
    (2, MANY),
    needs="nothing",
)
OR: Final = AND._replace(
    run=lambda argument, on: _combine(argument, on, decisive=True),
    summary="Whether any of the conditions holds.",
)
NOT: Final = Function(_not, "Whether a condition does not hold.", "CONDITION", needs="nothing")
CFN_NOT: Final = NOT._replace(
    run=lambda argument, on: _not(argument[0], on), usage="[CONDITION]", items=(1, 1)
)
