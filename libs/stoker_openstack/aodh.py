"""Aodh's alarms. Each has a generated name, which holds the create token."""

from typing import ClassVar

from stoker_hot.schema import Property, TypeSchema
from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis
from stoker_openstack.field_mapping import api_field
from stoker_openstack.identity import NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    TEXT,
    between,
    immutable,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.service import Service
from stoker_openstack.stages import Plans, Stage, StageContext

AODH = Service("alarming", "v2", enveloped=False, id_field="alarm_id", conflict_is_transient=False)

_STATES = {"alarm": "alarm", "ok": "ok", "insufficient_data": "insufficient data"}
_OPERATORS = one_of("le", "ge", "eq", "lt", "gt", "ne")
_TIME_CONSTRAINT = map_of(
    name=immutable("string", "Its name, which is unique in the alarm.", required=True),
    description=immutable("string", "What it is for."),
    start=immutable(
        "string", "A cron expression for its start.", {"custom_constraint": "cron_expression"}, required=True
    ),
    duration=immutable("integer", "How many seconds it lasts.", between(0), required=True),
    timezone=immutable("string", "The time zone of `start`.", {"custom_constraint": "timezone"}),
)
_COMMON: dict[str, Property] = {
    "description": mutable("string", "What it is for."),
    "enabled": mutable("boolean", "Whether Aodh evaluates it.", default=True),
    "severity": mutable("string", "How serious it is.", one_of("low", "moderate", "critical"), default="low"),
    "repeat_actions": mutable(
        "boolean", "Whether actions run at every evaluation, or only when the state changes.", default=True
    ),
    "time_constraints": immutable(
        "list", "If given, Aodh evaluates it only in these periods.", default=[], item=_TIME_CONSTRAINT
    ),
    **{
        f"{key}_actions": mutable("list", f"The URLs that Aodh calls in the state `{state}`.")
        for key, state in _STATES.items()
    },
    **{
        f"{key}_queues": mutable(
            "list", f"The Zaqar queues that get a message in the state `{state}`.",
            default=[], item=TEXT, sent=False,
        )
        for key, state in _STATES.items()
    },
}  # fmt: skip
_THRESHOLD = {
    "threshold": mutable("number", "The limit that the value is compared with.", required=True),
    "comparison_operator": mutable("string", "The comparison that raises the alarm.", _OPERATORS),
}
_PERIODS = mutable("integer", "In how many periods in a row the comparison must hold.")
_GNOCCHI = _THRESHOLD | {
    "aggregation_method": mutable("string", "How measures become one value, such as `mean` or `rate:mean`."),
    "granularity": mutable("integer", "The seconds in a period, as in the metric's archive policy."),
    "evaluation_periods": _PERIODS,
}
_METRIC = {
    "metric": mutable("string", "The metric's name.", required=True),
    "resource_type": mutable("string", "The type of resource in Gnocchi, such as `instance`.", required=True),
}
_CONDITION = map_of(
    field=immutable("string", "The field to compare."),
    op=immutable("string", "The comparison.", _OPERATORS),
    value=immutable("string", "What the field is compared with."),
    type=immutable(
        "string",
        "How the value is read.",
        one_of("integer", "float", "string", "boolean", "datetime"),
        default="string",
    ),
)
_NOVA_METERS = (
    r"instance|vcpus|cpu(_util)?|memory(\.usage|\.resident)?|disk\.(root|ephemeral)\.size"
    r"|(disk\.(device\.)?(read|write)\.(requests|bytes)|network\.(incoming|outgoing)\.(bytes|packets))(\.rate)?"
)
"""Matches the meters whose samples hold a server's metadata under `user_metadata`."""


def _alarm_schema(name: str, description: str, rule: dict[str, Property], *, old: bool = False) -> TypeSchema:
    return schema(f"OS::Aodh::{name}", description, rule | _COMMON, deprecated=old, holds_data="none")


def _queue_url(queue: str) -> str:
    from urllib.parse import urlencode

    return f"trust+zaqar://?{urlencode({'queue_name': queue})}"


def _actions(values: JsonMap, state: str) -> list[str]:
    """Return the distinct URLs that Aodh calls in a state: the actions, and one for each queue."""
    urls = [*values.get(f"{state}_actions", ()), *map(_queue_url, values.get(f"{state}_queues", ()))]
    return list(dict.fromkeys(str(url) for url in urls if url))


class AodhAlarm(RestResource):
    """The base class of the alarms. The properties that not all alarms have make up the alarm's rule."""

    alarm_type: ClassVar[str]
    collection = AODH.collection("alarms", "alarm", plural_key="")
    identity = NewMatch("name", unique=True, filtered=False)
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "suspend": (Stage("disable", stored_as="disable"),),
        "resume": (Stage("enable", stored_as="enable"),),
    }

    def rule(self, context: StageContext, fields: JsonMap) -> JsonMap:
        """Return the alarm's rule, from the fields of the type's own properties."""
        return fields

    async def create_body(self, context: StageContext) -> JsonMap:
        fields = await self.request_body(context, context.desired)
        return {
            **{key: value for key, value in fields.items() if key in _COMMON},
            **{f"{state}_actions": _actions(context.desired, state) for state in _STATES},
            "name": self.object_name(context),
            "type": self.alarm_type,
            f"{self.alarm_type}_rule": self.rule(
                context, {key: value for key, value in fields.items() if key not in _COMMON}
            ),
        }

    async def _put(self, context: StageContext, **overrides: Json) -> None:
        """Send the whole alarm, because Aodh resets each field that a request leaves out."""
        actual = await self.fetch(context)
        kept = {"name": actual["name"], "state": actual["state"]}
        await self.send_update(context, await self.create_body(context) | kept | overrides)

    async def update_object(self, context: StageContext) -> None:
        if context.changed(*self.schema.properties):
            await self._put(context)

    async def disable(self, context: StageContext) -> None:
        """Stop the alarm's evaluation."""
        await self._put(context, enabled=False)

    async def enable(self, context: StageContext) -> None:
        """Give the alarm the `enabled` value of its template again."""
        await self._put(context)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        from urllib.parse import parse_qs, urlsplit

        rule, observed = actual[f"{self.alarm_type}_rule"], {}
        for key, value in context.desired.items():
            declared = self.schema.properties[key]
            if declared.on_change == "in_place" and (field := api_field(key, declared)) in rule:
                observed[key] = (
                    value if await self.matches_desired(context, key, rule[field]) else rule[field]
                )
        for state in _STATES:
            actions, queues = f"{state}_actions", f"{state}_queues"
            requested = _actions(context.desired, state)
            # Aodh writes `scheme://?query` back as `scheme:?query`.
            if {urlsplit(url) for url in actual[actions]} == {urlsplit(url) for url in requested}:
                observed |= {key: context.desired[key] for key in (actions, queues) if key in context.desired}
                continue
            to_queues = [url for url in actual[actions] if url.startswith("trust+zaqar:")]
            observed[actions] = [url for url in actual[actions] if url not in to_queues]
            observed[queues] = [
                name for url in to_queues for name in parse_qs(urlsplit(url).query).get("queue_name", ())
            ]
        return observed


class GnocchiResourcesAlarm(AodhAlarm):
    """An alarm on one metric of one resource."""

    alarm_type = "gnocchi_resources_threshold"
    schema = _alarm_schema(
        "GnocchiResourcesAlarm",
        "An alarm on one metric of one resource in Gnocchi.",
        {"resource_id": mutable("string", "The resource's id.", required=True)} | _METRIC | _GNOCCHI,
    )


class GnocchiAggregationByMetricsAlarm(AodhAlarm):
    """An alarm on the aggregate of listed metrics."""

    alarm_type = "gnocchi_aggregation_by_metrics_threshold"
    schema = _alarm_schema(
        "GnocchiAggregationByMetricsAlarm",
        "An alarm on the aggregate of several metrics in Gnocchi.",
        {"metrics": mutable("list", "The ids of the metrics.", required=True)} | _GNOCCHI,
    )


class GnocchiAggregationByResourcesAlarm(AodhAlarm):
    """An alarm on the aggregate of one metric over the resources that a query selects."""

    alarm_type = "gnocchi_aggregation_by_resources_threshold"
    schema = _alarm_schema(
        "GnocchiAggregationByResourcesAlarm",
        "An alarm on one metric of all the resources that a Gnocchi query finds, such as a group's servers.",
        {"query": mutable("string", "The search, as JSON text.", required=True)} | _METRIC | _GNOCCHI,
    )

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        """Accept a query to which Aodh has added its filter on the project."""
        import json

        if key != "query":
            return await super().matches_desired(context, key, actual)
        stored = json.loads(actual)
        try:
            return json.loads(context.desired[key]) in (stored, *stored.get("and", ())[1:2])
        except ValueError:
            return False


class PrometheusAlarm(AodhAlarm):
    """An alarm on the result of a Prometheus query."""

    alarm_type = "prometheus"
    schema = _alarm_schema(
        "PrometheusAlarm",
        "An alarm on the result of a Prometheus query.",
        {"query": mutable("string", "The query, in PromQL.", required=True)} | _THRESHOLD,
    )


class EventAlarm(AodhAlarm):
    """An alarm that an event raises."""

    alarm_type = "event"
    schema = _alarm_schema(
        "EventAlarm",
        "An alarm that is raised by an event of the cloud, such as a server's shutdown.",
        {
            "event_type": mutable("string", "The event's type; `*` stands for any text.", default="*"),
            "query": mutable("list", "The conditions that the event must meet.", item=_CONDITION),
        },
    )


class LBMemberHealthAlarm(AodhAlarm):
    """An alarm on the health of a pool's members."""

    alarm_type = "loadbalancer_member_health"
    schema = _alarm_schema(
        "LBMemberHealthAlarm",
        "An alarm that is raised when a member of an Octavia pool fails its health checks.",
        {
            "pool": reference(apis.POOL, "The pool", "pool_id", required=True, on_change="in_place"),
            "stack": immutable("string", "The top-level stack.", required=True, field="stack_id"),
            "autoscaling_group_id": mutable("string", "The group that holds the members.", required=True),
        },
    )


class CompositeAlarm(AodhAlarm):
    """An alarm on several threshold rules."""

    alarm_type = "composite"
    schema = _alarm_schema(
        "CompositeAlarm",
        "An alarm that combines several threshold rules.",
        {
            "composite_rule": mutable(
                "map",
                "The rules, and how they combine.",
                required=True,
                encode=lambda rule: {rule["operator"]: rule["rules"]},
                fields={
                    "operator": mutable(
                        "string", "Whether one rule or all must hold.", one_of("or", "and"), required=True
                    ),
                    "rules": mutable(
                        "list", "Rules in Aodh's own form, each with a `type`.", {"length": {"min": 2}},
                        required=True,
                    ),
                },
            )
        },
    )  # fmt: skip

    def rule(self, context: StageContext, fields: JsonMap) -> JsonMap:
        return dict(fields["composite_rule"])


class Alarm(AodhAlarm):
    """An alarm on a Ceilometer meter."""

    alarm_type = "threshold"
    schema = _alarm_schema(
        "Alarm",
        "An alarm on a Ceilometer meter. Current releases of Aodh refuse it: use a Gnocchi alarm instead.",
        {
            "meter_name": immutable("string", "The meter.", required=True),
            "statistic": mutable(
                "string", "How samples become one value.", one_of("count", "avg", "sum", "min", "max")
            ),
            "period": mutable("integer", "The seconds in a period."),
            "evaluation_periods": _PERIODS,
            "query": mutable("list", "The conditions that a sample must meet.", item=_CONDITION),
            "matching_metadata": mutable("map", "The metadata that a sample must have.", default={}),
        }
        | _THRESHOLD,
        old=True,
    )

    def rule(self, context: StageContext, fields: JsonMap) -> JsonMap:
        """Return the rule, with a condition in its query for each item of `matching_metadata`."""
        import re

        prefix = "user_metadata" if re.fullmatch(_NOVA_METERS, fields["meter_name"]) else "metering"
        query = list(fields.pop("query", ()))
        for key, value in fields.pop("matching_metadata").items():
            name = re.sub(r"^(metadata\.)?((metering|user_metadata)\.)?", "", key)
            query.append({"field": f"metadata.{prefix}.{name}", "op": "eq", "value": str(value)})
        return fields | ({"query": query} if query else {})

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        """Accept any query, because the stored one also holds `matching_metadata`."""
        return key == "query" or await super().matches_desired(context, key, actual)
