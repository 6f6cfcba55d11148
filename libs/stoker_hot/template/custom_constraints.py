"""The built-in custom constraints, which need no cloud.

Each imports its library on first use, to keep start-up fast.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Final

from stoker_hot.schema import Constraint
from stoker_hot.values import Json

_MAX_NAME_LENGTH: Final = 255


def _string_constraint(
    description: str, accept: Callable[[str], object], *, allow_empty: bool = False
) -> Constraint:
    """Build a constraint on strings. `accept` rejects a string by returning False or by raising."""

    def check(value: Json) -> str | None:
        if allow_empty and not value:
            return None
        try:
            valid = isinstance(value, str) and accept(value) is not False
        except (ValueError, LookupError, OSError, RecursionError):
            valid = False
        return None if valid else f"it is not {description}"

    check.__doc__ = description  # the manual's table of constraints shows this
    return check


def _ip_address(text: str) -> object:
    import ipaddress

    return "%" not in text and ipaddress.ip_address(text)


def _cidr_network(text: str) -> object:
    import ipaddress

    return "/" in text and ipaddress.ip_network(text, strict=False)


def _is_mac_address(text: str) -> bool:
    # Each x is one hexadecimal digit.
    forms = r"x{1,2}([:-])x{1,2}(\1x{1,2}){4}|x{1,4}([:.-])x{1,4}\3x{1,4}|x{5,6}[:-]x{5,6}|x{11,12}"
    return bool(re.fullmatch(forms.replace("x", "[0-9a-fA-F]"), text))


def _iso_time(text: str) -> object:
    from datetime import datetime

    return bool(re.fullmatch(r"\d{4}(-(0?[1-9]|1[0-2]))?", text)) or datetime.fromisoformat(text.strip())


def _is_cron_expression(text: str) -> bool:
    from croniter import croniter

    return len(text) < 1000 and croniter.is_valid(text)


def _time_zone(text: str) -> object:
    from zoneinfo import ZoneInfo

    return ZoneInfo(text)


def _is_dns_name(text: str) -> bool:
    labels = text.removesuffix(".").split(".")
    numeric_top = text.endswith(".") and len(labels) > 1 and labels[-1].isdigit()
    label = r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)"
    return (
        len(text) <= _MAX_NAME_LENGTH
        and not numeric_top
        and all(re.fullmatch(label, text) for text in labels)
    )


def _is_relative_dns_name(text: str) -> bool:
    return not text.endswith(".") and len(text) <= _MAX_NAME_LENGTH - 3 and _is_dns_name(text)


BUILT_IN_CONSTRAINTS: Final[Mapping[str, Constraint]] = {
    "ip_addr": _string_constraint("an IPv4 or IPv6 address", _ip_address),
    "net_cidr": _string_constraint("a network in CIDR notation", _cidr_network),
    "ip_or_cidr": _string_constraint(
        "an IP address or a network", lambda text: (_cidr_network if "/" in text else _ip_address)(text)
    ),
    "mac_addr": _string_constraint("a MAC address", _is_mac_address),
    "iso_8601": _string_constraint("an ISO 8601 date or time", _iso_time),
    "expiration": _string_constraint("an ISO 8601 date or time", _iso_time, allow_empty=True),
    "cron_expression": _string_constraint("a cron expression", _is_cron_expression, allow_empty=True),
    "timezone": _string_constraint("the name of a time zone", _time_zone, allow_empty=True),
    "dns_name": _string_constraint("a DNS name", _is_dns_name, allow_empty=True),
    "rel_dns_name": _string_constraint(
        "a DNS name with no final dot", _is_relative_dns_name, allow_empty=True
    ),
    "dns_domain": _string_constraint(
        "a DNS name with a final dot",
        lambda text: text.endswith(".") and _is_dns_name(text),
        allow_empty=True,
    ),
    "json_string": _string_constraint("JSON text", lambda text: [json.loads(text)], allow_empty=True),
}
