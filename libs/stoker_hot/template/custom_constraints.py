"""The custom constraints that need no cloud. Each imports what it needs when it is first used."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Final

from stoker_hot.schema import Constraint
from stoker_hot.values import Json

_LONGEST_NAME: Final = 255


def _of_text(what: str, accept: Callable[[str], object], *, allow_empty: bool = False) -> Constraint:
    """`accept` refuses a text by giving False or by raising."""

    def check(value: Json) -> str | None:
        if allow_empty and not value:
            return None
        try:
            valid = isinstance(value, str) and accept(value) is not False
        except (ValueError, LookupError, OSError, RecursionError):
            valid = False
        return None if valid else f"it is not {what}"

    check.__doc__ = what
    return check


def _address(text: str) -> object:
    import ipaddress

    return "%" not in text and ipaddress.ip_address(text)


def _network(text: str) -> object:
    import ipaddress

    return "/" in text and ipaddress.ip_network(text, strict=False)


def _mac(text: str) -> bool:
    forms = r"x{1,2}([:-])x{1,2}(\1x{1,2}){4}|x{1,4}([:.-])x{1,4}\3x{1,4}|x{5,6}[:-]x{5,6}|x{11,12}"
    return bool(re.fullmatch(forms.replace("x", "[0-9a-fA-F]"), text))


def _time(text: str) -> object:
    from datetime import datetime

    return bool(re.fullmatch(r"\d{4}(-(0?[1-9]|1[0-2]))?", text)) or datetime.fromisoformat(text.strip())


def _cron(text: str) -> bool:
    from croniter import croniter

    return len(text) < 1000 and croniter.is_valid(text)


def _zone(text: str) -> object:
    from zoneinfo import ZoneInfo

    return ZoneInfo(text)


def _dns_name(text: str) -> bool:
    labels = text.removesuffix(".").split(".")
    numeric_top = text.endswith(".") and len(labels) > 1 and labels[-1].isdigit()
    label = r"(?!-)[a-zA-Z0-9-]{1,63}(?<!-)"
    return len(text) <= _LONGEST_NAME and not numeric_top and all(re.fullmatch(label, it) for it in labels)


def _relative_name(text: str) -> bool:
    return not text.endswith(".") and len(text) <= _LONGEST_NAME - 3 and _dns_name(text)


BUILT_IN_CONSTRAINTS: Final[Mapping[str, Constraint]] = {
    "ip_addr": _of_text("an IPv4 or IPv6 address", _address),
    "net_cidr": _of_text("a network in CIDR notation", _network),
    "ip_or_cidr": _of_text(
        "an IP address or a network", lambda it: (_network if "/" in it else _address)(it)
    ),
    "mac_addr": _of_text("a MAC address", _mac),
    "iso_8601": _of_text("an ISO 8601 date or time", _time),
    "expiration": _of_text("an ISO 8601 date or time", _time, allow_empty=True),
    "cron_expression": _of_text("a cron expression", _cron, allow_empty=True),
    "timezone": _of_text("the name of a time zone", _zone, allow_empty=True),
    "dns_name": _of_text("a DNS name", _dns_name, allow_empty=True),
    "rel_dns_name": _of_text("a DNS name with no final dot", _relative_name, allow_empty=True),
    "dns_domain": _of_text(
        "a DNS name with a final dot", lambda it: it.endswith(".") and _dns_name(it), allow_empty=True
    ),
    "json_string": _of_text("JSON text", lambda it: [json.loads(it)], allow_empty=True),
}
