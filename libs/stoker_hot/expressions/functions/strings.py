"""Functions that make and take apart strings."""

import json
from functools import partial
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, Miss, listing, show
from stoker_hot.diagnostics.limits import VALUE_BYTES
from stoker_hot.expressions.conversions import to_integer
from stoker_hot.expressions.functions.base import MANY, Function, list_or_null, map_or_null, text
from stoker_hot.values import Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

_URL_TEXTS: Final = ("scheme", "username", "password", "host", "path", "fragment")


def _piece(value: Json, what: str, *, structures: bool, numbers: bool) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, dict | list):
        if structures:
            return json.dumps(value, sort_keys=True)
    elif numbers:
        return str(value)
    raise Fault(f"{what} must be a string, not {show(value)}")


def _join(argument: Json, on: "Evaluation", *, structures: bool) -> str:
    delimiter, *lists = argument
    items = [item for part in lists for item in list_or_null(part or None, "what is joined")]
    on.meter.make(len(text(delimiter, "the delimiter")) * len(items))
    return str(delimiter).join(
        _piece(item, "an item", structures=structures, numbers=False) for item in items
    )


def _replace(argument: Json, on: "Evaluation", *, structures: bool = True, strictness: int = 0) -> str:
    """Longer keys go first, and what was put in is never searched."""
    params = argument["params"]
    if not isinstance(params, dict):
        raise Fault(f"params must be a map, not {show(params)}")
    parts = [text(argument["template"], "the template")]  # text to search, and values, in turn
    size, unused = len(parts[0]), []
    for key in sorted(sorted(params), key=len, reverse=True):
        if not key:
            raise Fault("a key of params is empty")
        if strictness > 1 and params[key] in (None, "", [], {}):
            raise Fault(f"the value of {show(key)} is empty")
        value = _piece(params[key], f"the value of {show(key)}", structures=structures, numbers=True)
        found = sum(part.count(key) for part in parts[::2])
        on.meter.spend(size // 8 + VALUE_BYTES * len(parts))
        on.meter.make(found * (len(value) + 2 * VALUE_BYTES))
        if found:
            parts = _interleave(parts, key, value)
        else:
            unused.append(key)
    if strictness and unused:
        raise Fault(f"the template does not contain {listing(map(show, unused))}")
    on.meter.make(sum(map(len, parts)))
    return "".join(parts)


def _interleave(parts: list[str], key: str, value: str) -> list[str]:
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


def _cfn_replace(argument: Json, on: "Evaluation") -> str:
    return _replace({"params": argument[0], "template": argument[1]}, on, structures=False)


def _split(argument: Json, on: "Evaluation") -> Json:
    delimiter, whole, *rest = argument
    if whole is None:
        return None
    if delimiter is not None and not text(delimiter, "the delimiter"):
        raise Fault("the delimiter is empty")
    on.meter.make(VALUE_BYTES * text(whole, "what is split").count(delimiter or " "))
    pieces = whole.split(delimiter)
    if not rest or rest[0] is None:
        return pieces
    if not -len(pieces) <= (index := to_integer(rest[0])) < len(pieces):
        raise Fault(f"the index is {index}, but the pieces are numbered 0 to {len(pieces) - 1}")
    return pieces[index]


def _digest(argument: Json, on: "Evaluation") -> str:
    import hashlib

    algorithm, value = text(argument[0], "the algorithm").lower(), text(argument[1], "the value")
    try:
        data = value.encode("latin-1")  # as Heat, which can digest nothing else
    except UnicodeEncodeError:
        data = value.encode("utf-8", "surrogatepass")
    try:
        return hashlib.new(algorithm, data).hexdigest()
    except (ValueError, TypeError):
        hint = Miss(algorithm, sorted(hashlib.algorithms_guaranteed))
        raise Fault(f"{show(algorithm)} is not a digest algorithm", hint=hint) from None


def _make_url(argument: JsonMap, on: "Evaluation") -> str:
    from urllib.parse import quote, urlencode, urlunsplit

    scheme, user, password, host, path, fragment = (text(argument.get(key, ""), key) for key in _URL_TEXTS)
    if ":" in scheme:
        raise Fault("the scheme must not contain a colon")
    if "port" in argument and not 0 < to_integer(argument["port"]) < 65536:
        raise Fault(f"the port must be from 1 to 65535, not {show(argument['port'])}")
    try:
        host = quote(host[1:-1] if host.startswith("[") and host.endswith("]") else host, safe=":")
        place = f"[{host}]" if ":" in host else host
        if user or password:
            place = f"{quote(user, safe='')}{':' if password else ''}{quote(password, safe='')}@{place}"
        if "port" in argument:
            place += f":{argument['port']}"
        query = urlencode(map_or_null(argument.get("query"), "query")).replace("%2F", "/")
        return urlunsplit((scheme, place, quote(path), query, quote(fragment)))
    except UnicodeError:
        raise Fault("a part of the URL is not valid Unicode") from None


_REPLACE: Final = Function(
    _replace,
    "Replaces each key of `params` in a text; a list or a map is written as JSON.",
    "{template: TEXT, params: {KEY: VALUE, ...}}",
    keys=("template", "params"),
)
STR_REPLACE: Final = _REPLACE
STR_REPLACE_SCALARS: Final = _REPLACE._replace(
    run=partial(_replace, structures=False), summary="Replaces each key of `params` in a text."
)
STR_REPLACE_STRICT: Final = _REPLACE._replace(
    run=partial(_replace, strictness=1), summary="As `str_replace`, but each key must occur in the text."
)
STR_REPLACE_VSTRICT: Final = _REPLACE._replace(
    run=partial(_replace, strictness=2), summary="As `str_replace_strict`, and no value may be empty."
)
CFN_REPLACE: Final = Function(
    _cfn_replace, "Replaces each key of a map in a text.", "[{KEY: VALUE, ...}, TEXT]", (2, 2)
)
JOIN_ONE: Final = Function(
    partial(_join, structures=False), "Joins a list of strings.", "[DELIMITER, LIST]", (2, 2)
)
JOIN: Final = Function(
    partial(_join, structures=True),
    "Joins the items of lists; a list or a map among them is written as JSON.",
    "[DELIMITER, LIST, ...]",
    (2, MANY),
)
STR_SPLIT: Final = Function(
    _split, "Splits a text; with an index, gives that piece.", "[DELIMITER, TEXT, INDEX]", (2, MANY)
)
CFN_SPLIT: Final = Function(_split, "Splits a text into a list.", "[DELIMITER, TEXT]", (2, 2))
DIGEST: Final = Function(_digest, "The hash of a text, in hexadecimal.", "[ALGORITHM, TEXT]", (2, 2))
BASE64: Final = Function(
    lambda argument, on: text(argument, "the argument"), "Gives its text unchanged, as in Heat.", "TEXT"
)
MAKE_URL: Final = Function(
    _make_url,
    "Builds a URL, escaping each part. Every key is optional.",
    "{scheme: S, username: U, password: P, host: H, port: N, path: P, query: MAP, fragment: F}",
    keys=(),
    optional=(*_URL_TEXTS, "port", "query"),
)
