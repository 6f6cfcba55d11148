"""The functions that build and split strings."""

import json
from functools import partial
from typing import Final

from stoker_hot.diagnostics.errors import Fault, UnknownName, comma_list, quoted
from stoker_hot.diagnostics.limits import VALUE_BYTES
from stoker_hot.expressions.context import EvaluationContext
from stoker_hot.expressions.conversions import to_integer
from stoker_hot.expressions.functions.base import MANY, Function, require_list, require_map, require_string
from stoker_hot.values import Json, JsonMap

_URL_STRING_KEYS: Final = ("scheme", "username", "password", "host", "path", "fragment")


def _as_string(value: Json, what: str, *, allow_structures: bool, allow_numbers: bool) -> str:
    """Convert a value for insertion into a string. Null is empty, and a list or a map becomes JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict | list):
        if allow_structures:
            return json.dumps(value, sort_keys=True)
    elif allow_numbers:
        return str(value)
    raise Fault(f"{what} must be a string, not {quoted(value)}")


def _join(argument: Json, context: EvaluationContext, *, allow_structures: bool) -> str:
    delimiter, *lists = argument
    items = [
        item for part in lists for item in require_list(part or None, "each argument after the delimiter")
    ]
    context.meter.reserve(len(require_string(delimiter, "the delimiter")) * len(items))
    return str(delimiter).join(
        _as_string(item, "an item", allow_structures=allow_structures, allow_numbers=False) for item in items
    )


def _str_replace(
    argument: Json,
    context: EvaluationContext,
    *,
    allow_structures: bool = True,
    require_used: bool = False,
    require_values: bool = False,
) -> str:
    """Replace each key of `params` in a string.

    Longer keys go first, and inserted values are never searched.
    """
    params = argument["params"]
    if not isinstance(params, dict):
        raise Fault(f"params must be a map, not {quoted(params)}")
    # The items at even indexes are text to search, and those at odd indexes are inserted values.
    parts = [require_string(argument["template"], "the template")]
    size, unused = len(parts[0]), []
    for key in sorted(sorted(params), key=len, reverse=True):
        if not key:
            raise Fault("a key of params is empty")
        if require_values and params[key] in (None, "", [], {}):
            raise Fault(f"the value of {quoted(key)} is empty")
        value = _as_string(
            params[key], f"the value of {quoted(key)}", allow_structures=allow_structures, allow_numbers=True
        )
        occurrences = sum(part.count(key) for part in parts[::2])
        context.meter.spend(size // 8 + VALUE_BYTES * len(parts))
        context.meter.reserve(occurrences * (len(value) + 2 * VALUE_BYTES))
        if occurrences:
            parts = _interleave(parts, key, value)
        else:
            unused.append(key)
    if require_used and unused:
        raise Fault(f"the template does not contain {comma_list(map(quoted, unused))}")
    context.meter.reserve(sum(map(len, parts)))
    return "".join(parts)


def _interleave(parts: list[str], key: str, value: str) -> list[str]:
    """Split each text part at `key`, and insert `value` between the pieces."""
    result: list[str] = []
    for index, part in enumerate(parts):
        if index % 2 or key not in part:
            result.append(part)
            continue
        pieces = part.split(key)
        mixed = [value] * (2 * len(pieces) - 1)
        mixed[::2] = pieces
        result += mixed
    return result


def _cfn_replace(argument: Json, context: EvaluationContext) -> str:
    return _str_replace({"params": argument[0], "template": argument[1]}, context, allow_structures=False)


def _split(argument: Json, context: EvaluationContext) -> Json:
    delimiter, whole, *rest = argument
    if whole is None:
        return None
    if delimiter is not None and not require_string(delimiter, "the delimiter"):
        raise Fault("the delimiter is empty")
    context.meter.reserve(VALUE_BYTES * require_string(whole, "the text to split").count(delimiter or " "))
    pieces = whole.split(delimiter)
    if not rest or rest[0] is None:
        return pieces
    if not -len(pieces) <= (index := to_integer(rest[0])) < len(pieces):
        raise Fault(f"the index is {index}, but the pieces are numbered 0 to {len(pieces) - 1}")
    return pieces[index]


def _digest(argument: Json, context: EvaluationContext) -> str:
    import hashlib

    algorithm = require_string(argument[0], "the algorithm").lower()
    value = require_string(argument[1], "the value")
    try:
        data = value.encode("latin-1")  # Heat digests Latin-1, and fails on other text
    except UnicodeEncodeError:
        data = value.encode("utf-8", "surrogatepass")
    try:
        return hashlib.new(algorithm, data).hexdigest()
    except (ValueError, TypeError):
        hint = UnknownName(algorithm, sorted(hashlib.algorithms_guaranteed))
        raise Fault(f"{quoted(algorithm)} is not a digest algorithm", hint=hint) from None


def _make_url(argument: JsonMap, context: EvaluationContext) -> str:
    from urllib.parse import quote, urlencode, urlunsplit

    scheme, user, password, host, path, fragment = (
        require_string(argument.get(key, ""), key) for key in _URL_STRING_KEYS
    )
    if ":" in scheme:
        raise Fault("the scheme must not contain a colon")
    if "port" in argument and not 0 < to_integer(argument["port"]) < 65536:
        raise Fault(f"the port must be from 1 to 65535, not {quoted(argument['port'])}")
    try:
        host = quote(host[1:-1] if host.startswith("[") and host.endswith("]") else host, safe=":")
        authority = f"[{host}]" if ":" in host else host
        if user or password:
            authority = (
                f"{quote(user, safe='')}{':' if password else ''}{quote(password, safe='')}@{authority}"
            )
        if "port" in argument:
            authority += f":{argument['port']}"
        query = urlencode(require_map(argument.get("query"), "query")).replace("%2F", "/")
        return urlunsplit((scheme, authority, quote(path), query, quote(fragment)))
    except UnicodeError:
        raise Fault("a part of the URL is not valid Unicode") from None


STR_REPLACE: Final = Function(
    _str_replace,
    "Replaces each key of `params` in a text; a list or a map is written as JSON.",
    "{template: TEXT, params: {KEY: VALUE, ...}}",
    keys=("template", "params"),
    role="substitution",
)
STR_REPLACE_SCALARS: Final = STR_REPLACE._replace(
    run=partial(_str_replace, allow_structures=False), summary="Replaces each key of `params` in a text."
)
STR_REPLACE_STRICT: Final = STR_REPLACE._replace(
    run=partial(_str_replace, require_used=True),
    summary="As `str_replace`, but each key must occur in the text.",
)
STR_REPLACE_VSTRICT: Final = STR_REPLACE._replace(
    run=partial(_str_replace, require_used=True, require_values=True),
    summary="As `str_replace_strict`, and no value may be empty.",
)
CFN_REPLACE: Final = Function(
    _cfn_replace,
    "Replaces each key of a map in a text.",
    "[{KEY: VALUE, ...}, TEXT]",
    item_count=(2, 2),
    role="substitution",
)
JOIN_ONE: Final = Function(
    partial(_join, allow_structures=False), "Joins a list of strings.", "[DELIMITER, LIST]", item_count=(2, 2)
)
JOIN: Final = Function(
    partial(_join, allow_structures=True),
    "Joins the items of lists; a list or a map among them is written as JSON.",
    "[DELIMITER, LIST, ...]",
    item_count=(2, MANY),
)
STR_SPLIT: Final = Function(
    _split,
    "Splits a text; with an index, gives that piece.",
    "[DELIMITER, TEXT, INDEX]",
    item_count=(2, MANY),
)
CFN_SPLIT: Final = Function(_split, "Splits a text into a list.", "[DELIMITER, TEXT]", item_count=(2, 2))
DIGEST: Final = Function(
    _digest, "The hash of a text, in hexadecimal.", "[ALGORITHM, TEXT]", item_count=(2, 2)
)
BASE64: Final = Function(
    lambda argument, context: require_string(argument, "the argument"),
    "Gives its text unchanged, as in Heat.",
    "TEXT",
)
MAKE_URL: Final = Function(
    _make_url,
    "Builds a URL, escaping each part. Every key is optional.",
    "{scheme: S, username: U, password: P, host: H, port: N, path: P, query: MAP, fragment: F}",
    keys=(),
    optional_keys=(*_URL_STRING_KEYS, "port", "query"),
)
