"""Finds the signal and metadata URLs that Heat has issued for a stack, and the resources that hold them."""

import json
import re
from collections.abc import Iterator
from typing import Final

from msgspec import Struct

from stoker_cli.client.heat_export.export import HeatExport
from stoker_cli.client.heat_export.stacks import Node, walk
from stoker_hot.values import Json, JsonMap

_SIGNAL_ATTRIBUTES: Final = ("alarm_url", "signal_url", "AlarmUrl", "endpoint")
_ACTION_KEYS: Final = ("alarm_actions", "ok_actions", "insufficient_data_actions")
_ISSUING_TYPES: Final = re.compile(r"::(ScalingPolicy|(Update)?WaitConditionHandle)$")
_SIGNATURE: Final = re.compile(r"\?.*|/[0-9a-f]{64}.*", re.DOTALL)


class HeldUrl(Struct):
    """A URL that Heat issued for a resource, without its signature, and who may still hold it."""

    resource: str
    kind: str
    """`signal` or `metadata`."""
    url: str
    alarms: list[str] = []
    """The stack's alarms that call it. `--rewrite` changes these."""
    guests: list[str] = []
    """The other resources that were given it, such as servers. Only their owner can change these."""


def find(export: HeatExport) -> list[HeldUrl]:
    """Return the URLs, which stop working when Heat forgets the stack. Their signatures are left out."""
    actions = {
        path: json.dumps([_whole(shown).get(key) for key in _ACTION_KEYS])
        for path, shown in export.shown.items()
        if "alarm_actions" in _whole(shown)
    }
    found = []
    for node in walk(export.tree):
        shown = export.shown[node.path]
        if _ISSUING_TYPES.search(export.resolved_type(node)):
            prefix = node.path.removesuffix(node.listed["resource_name"])
            users = sorted({prefix + name for name in node.listed.get("required_by") or ()} - actions.keys())
            for url in _signal_urls(node, shown):
                # Aodh inserts a trust's id before the host, so only the path is compared.
                alarms = sorted(path for path, text in actions.items() if url.split("/", 3)[-1] in text)
                found.append(HeldUrl(node.path, "signal", url, alarms, users))
        found += [HeldUrl(node.path, "metadata", url, [], [node.path]) for url in _metadata_urls(shown)]
    return found


def _whole(shown: JsonMap) -> JsonMap:
    return shown["show"] if isinstance(shown.get("show"), dict) else shown


def _unsigned(value: Json) -> str | None:
    is_url = isinstance(value, str) and value.startswith(("http://", "https://"))
    return _SIGNATURE.sub("", value) if is_url else None


def _signal_urls(node: Node, shown: JsonMap) -> list[str]:
    values = [shown.get(name) for name in _SIGNAL_ATTRIBUTES] + [node.listed["physical_resource_id"]]
    if isinstance(shown.get("signal"), str) and (
        match := re.search(r'"alarm_url": "([^"]+)"', shown["signal"])
    ):
        values.append(match[1])
    return list(dict.fromkeys(filter(None, map(_unsigned, values))))


def _metadata_urls(shown: JsonMap) -> Iterator[str]:
    """Yield where a server's os-collect-config polls. For Heat's own API, that is a path in the catalog's."""
    settings = shown.get("os_collect_config")
    for name, collector in settings.items() if isinstance(settings, dict) else ():
        if not isinstance(collector, dict):
            continue
        if url := _unsigned(collector.get("metadata_url")):
            yield url
        elif name == "heat" and collector.get("stack_id"):
            yield f"/stacks/{collector['stack_id']}/resources/{collector.get('resource_name')}/metadata"
        elif name == "zaqar" and collector.get("queue_id"):
            yield f"/v2/queues/{collector['queue_id']}"
