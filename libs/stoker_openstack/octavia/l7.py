"""Layer 7 policies and their rules."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_openstack import apis
from stoker_openstack.octavia.base import OctaviaResource
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    ENABLED,
    NAME,
    between,
    live,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import StageContext

_TARGETS = {"REDIRECT_TO_POOL": "redirect_pool", "REDIRECT_TO_URL": "redirect_url"}


def _policy_problems(values: JsonMap) -> Iterator[str]:
    for action, key in _TARGETS.items():
        is_known = UNKNOWN not in (values.get("action"), values.get(key))
        if is_known and (values.get("action") == action) != bool(values.get(key)):
            yield f'"{key}" goes with the action {action}, and with no other'


class L7Policy(OctaviaResource):
    """What a listener does with the requests that match some rules."""

    collection = apis.L7_POLICY
    schema = schema(
        "OS::Octavia::L7Policy",
        "Rejects or redirects the HTTP requests that match all its rules.",
        {
            "listener": reference(apis.LISTENER, "Its listener", "listener_id", required=True),
            "action": mutable("string", "What is done.", one_of("REJECT", *_TARGETS), required=True),
            "redirect_pool": reference(
                apis.POOL, "The pool that gets the requests", "redirect_pool_id", on_change="in_place"
            ),
            "redirect_url": mutable("string", "The URL that clients are sent to."),
            "position": mutable(
                "number",
                "Its place among the listener's policies; by default the last.",
                between(1),
                encode=int,
            ),
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
        },
        {"rules": live("list", "Its rules.")},
        check=_policy_problems,
        holds_data="none",
    )

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Send the action only together with its target. Octavia clears the other target by itself."""
        keys = ("action", *_TARGETS.values())
        if context.changed(*keys):
            body |= await self.request_body(context, {key: context.desired.get(key) or None for key in keys})
        return body

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        """Accept any position, because Octavia renumbers a listener's policies as others come and go."""
        return key == "position" or await super().matches_desired(context, key, actual)


def _rule_problems(values: JsonMap) -> Iterator[str]:
    if values.get("type") in ("HEADER", "COOKIE") and "key" not in values:
        yield f'the type {values["type"]} needs "key"'


class L7Rule(OctaviaResource):
    """One condition of a layer 7 policy."""

    collection = apis.OCTAVIA.collection("lbaas/l7policies/{l7policy}/rules", "L7 rule")
    schema = schema(
        "OS::Octavia::L7Rule",
        "Compares one part of an HTTP request with a value.",
        {
            "l7policy": reference(apis.L7_POLICY, "Its policy", required=True),
            "type": mutable(
                "string",
                "The part of the request.",
                one_of("HOST_NAME", "PATH", "FILE_TYPE", "HEADER", "COOKIE"),
                required=True,
            ),
            "key": mutable("string", "The name of the header or the cookie.", reset=None),
            "compare_type": mutable(
                "string",
                "The comparison.",
                one_of("REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO"),
                required=True,
            ),
            "value": mutable("string", "What it is compared with.", required=True),
            "invert": mutable("boolean", "Whether it matches if the comparison fails.", default=False),
            "admin_state_up": ENABLED,
        },
        check=_rule_problems,
        holds_data="none",
    )
