"""JSON on the wire. Workers use this too, so it needs no web framework."""

import json
import time
from typing import Final, TypeVar

import msgspec

from stoker_api.errors import BadRequest, OverLimit
from stoker_hot.values import Json

Shape = TypeVar("Shape")

MAX_NESTING: Final = 100
_encode = msgspec.json.Encoder().encode


def encode(value: Json) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or a key that is not text.
        return json.dumps(value).encode()


def decode(raw: bytes | str, what: str = "The request's body") -> Json:
    try:
        return json.loads(raw)
    except json.JSONDecodeError as error:
        raise BadRequest(f"{what} is not JSON: {error}.") from None
    except UnicodeDecodeError as error:
        raise BadRequest(f"{what} is not UTF-8, at byte {error.start}.") from None
    except ValueError:
        raise OverLimit(f"{what} holds a number with too many digits.") from None
    except RecursionError:
        raise OverLimit(f"{what} is nested more than {MAX_NESTING} levels deep.") from None


def check_depth(value: Json, what: str = "The request's body") -> Json:
    """Returns `value`, unless it is too deep for the code that will walk it."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return value
    raise OverLimit(f"{what} is nested more than {MAX_NESTING} levels deep.")


def convert(value: Json, shape: type[Shape], what: str = "The request's body") -> Shape:
    """Numbers and booleans may come as text, as Heat's clients send them."""
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadRequest(f"{what} is not valid: {str(error)[:300]}.") from None
    except UnicodeEncodeError:
        raise BadRequest(f"{what} has a name or a number that is not valid Unicode.") from None


def iso_time(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
