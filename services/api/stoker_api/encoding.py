"""Encodes and decodes the JSON of requests and responses, and formats their times.

Workers use this module too, so it imports no web framework.
"""

import json
import time
from dataclasses import asdict, dataclass
from typing import Final, Generic, TypeVar, overload

import msgspec

from stoker_api.errors import BadRequest, OverLimit
from stoker_hot.values import Json

Body = TypeVar("Body")

MAX_NESTING: Final = 100
_REQUEST_BODY: Final = "The request's body"
_MAX_DETAIL_CHARACTERS: Final = 300
_encode_fast = msgspec.json.Encoder().encode


@dataclass(frozen=True, slots=True)
class Encoded(Generic[Body]):
    """A response body that a worker has encoded, so that a large body costs the server only a copy."""

    data: bytes


def encode(value: Json) -> bytes:
    """Return a value as JSON."""
    try:
        return _encode_fast(value)
    except (UnicodeEncodeError, TypeError):  # msgspec refuses a lone surrogate, and keys such as null.
        return json.dumps(value, default=asdict).encode()


def encode_body(body: Body) -> Encoded[Body]:
    """Encode a response body in a worker. `Encoded[Body]` keeps the body's type, for type checking."""
    return Encoded(encode(body))


def decode(raw: bytes | str, subject: str = _REQUEST_BODY) -> Json:
    """Parse a client's JSON. `subject` names the text at the start of an error message.

    This refuses only nesting that the parser cannot handle. Call `check_depth` to enforce `MAX_NESTING`.
    """
    try:
        return json.loads(raw)
    except json.JSONDecodeError as error:
        raise BadRequest(f"{subject} is not JSON: {error}.") from None
    except UnicodeDecodeError as error:
        raise BadRequest(f"{subject} is not UTF-8, at byte {error.start}.") from None
    except ValueError:
        raise OverLimit(f"{subject} contains a number with too many digits.") from None
    except RecursionError:
        raise OverLimit(f"{subject} is nested more than {MAX_NESTING} levels deep.") from None


def check_depth(value: Json, subject: str = _REQUEST_BODY) -> Json:
    """Return `value`, or refuse it if it is nested too deeply for recursive code to walk."""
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
    raise OverLimit(f"{subject} is nested more than {MAX_NESTING} levels deep.")


def convert(
    value: Json, body_type: type[Body], subject: str = _REQUEST_BODY, *, strict: bool = False
) -> Body:
    """Check a parsed value against a request type, and return it as that type.

    Unless `strict` is set, numbers and booleans may be given as text, as Heat's clients send them.
    """
    try:
        return msgspec.convert(value, body_type, strict=strict)
    except msgspec.ValidationError as error:
        raise BadRequest(f"{subject} is not valid: {str(error)[:_MAX_DETAIL_CHARACTERS]}.") from None
    except UnicodeEncodeError:
        raise BadRequest(f"{subject} has a name or a number that is not valid Unicode.") from None


@overload
def iso_time(seconds: float) -> str: ...
@overload
def iso_time(seconds: None) -> None: ...
def iso_time(seconds: float | None) -> str | None:
    """Format seconds since the epoch as Heat formats times: UTC in ISO 8601, in whole seconds."""
    return None if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
