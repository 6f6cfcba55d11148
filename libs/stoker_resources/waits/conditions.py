"""Wait conditions and their handles.

A handle's signals go to the channel named by its create token. The handle stores that channel in a record,
keyed by the handle's `get_resource` value, so that a condition in any stack of the project can find it.
"""

from collections.abc import Sequence
from dataclasses import replace

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, ResourceType, Step
from stoker_resources.naming import derived_id

HANDLE_RECORD = "wait_handle"
_FIELDS = ("status", "reason", "data", "id")
_CLOUDFORMATION_FIELDS = dict(zip(("Status", "Reason", "Data", "UniqueId"), _FIELDS, strict=True))


def _check_signal(body: Json, fields: Sequence[str] = _FIELDS) -> str | None:
    """Return what is wrong with a signal's body, or None. The first of `fields` is the status."""
    if body is None:
        return None
    if not isinstance(body, dict):
        return "a wait condition's signal must be a JSON object"
    if unknown_keys := sorted(set(body) - set(fields)):
        return f"a wait condition's signal takes only {', '.join(fields)}; it has {unknown_keys[0][:80]!r}"
    if body.get(fields[0], "SUCCESS") not in ("SUCCESS", "FAILURE"):
        return f"{fields[0]} must be SUCCESS or FAILURE"
    return None


def _check_either_spelling(body: Json) -> str | None:
    """Check a signal that has either Heat's field names or CloudFormation's."""
    is_cloudformation = isinstance(body, dict) and not _CLOUDFORMATION_FIELDS.keys().isdisjoint(body)
    return _check_signal(body, tuple(_CLOUDFORMATION_FIELDS) if is_cloudformation else _FIELDS)


class WaitConditionHandle(ResourceType):
    """A signed URL whose signals a wait condition counts."""

    schema = TypeSchema(
        "OS::Heat::WaitConditionHandle",
        "A signed URL that collects signals for a wait condition.",
        properties={
            "signal_transport": Property(
                "string",
                "Accepted so that existing templates load; a signal is always a POST to the signed URL.",
                default="TOKEN_SIGNAL",
                constraints=[
                    {
                        "allowed_values": [
                            "CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "ZAQAR_SIGNAL",
                            "TOKEN_SIGNAL",
                        ]
                    }
                ],
            )
        },
        attributes={
            "curl_cli": Attribute("string", "A curl command that signals; add `--data-binary` for a body."),
            "endpoint": Attribute("string", "The signed URL."),
            "token": Attribute("string", "A placeholder for scripts that send one. The URL needs no token."),
            "signal": Attribute("string", "JSON text that has the URL as `alarm_url`."),
        },
        signals="store",
        check_signal=_check_signal,
        holds_data="none",
    )  # fmt: skip

    def reference(self, call: Call) -> str:
        """Return the value that `get_resource` has for this handle."""
        return call.physical_id or call.token

    def attributes(self, url: str) -> JsonMap:
        import json
        import shlex

        headers = "-H 'Content-Type: application/json' -H 'Accept: application/json'"
        return {
            "curl_cli": f"curl -i --retry 10 -X POST {headers} {shlex.quote(url)}",
            "endpoint": url,
            "token": "signed-url",
            "signal": json.dumps({"alarm_url": url}),
        }

    async def create(self, call: Call) -> Step:
        await call.host.put_record(
            call, HANDLE_RECORD, derived_id(self.reference(call)), {"channel": call.token}
        )
        return Done(call.physical_id or call.token, self.attributes(call.host.signal_url(call)))

    adopt = create

    async def delete(self, call: Call) -> Step:
        await call.host.delete_record(call, HANDLE_RECORD, derived_id(self.reference(call)))
        return Done()

    async def find(self, call: Call) -> Sequence[str]:
        return [call.token] if await _handle_channel(call, self.reference(call)) else []


class UpdateWaitConditionHandle(WaitConditionHandle):
    """A handle that every stack update replaces."""

    schema = TypeSchema(
        "OS::Heat::UpdateWaitConditionHandle",
        "A handle that every stack update replaces, so that its wait condition waits afresh each time. "
        "`get_resource` gives its signed URL.",
        attributes={"endpoint": Attribute("string", "The signed URL.")},
        reference="endpoint",
        replace_always=True,
        signals="store",
        check_signal=_check_either_spelling,
        holds_data="none",
    )

    def reference(self, call: Call) -> str:
        return call.attributes.get("endpoint") or call.host.signal_url(call)

    def attributes(self, url: str) -> JsonMap:
        return {"endpoint": url}


class WaitCondition(ResourceType):
    """A resource that completes when its handle has received enough success signals."""

    schema = TypeSchema(
        "OS::Heat::WaitCondition",
        "Completes once its handle has had enough signals of success. One failure, or the timeout, fails it.",
        properties={
            "handle": Property("string", "The handle, from `get_resource`.", required=True),
            "timeout": Property(
                "number",
                "How many seconds to wait.",
                required=True,
                constraints=[{"range": {"min": 1, "max": 43200}}],
            ),
            "count": Property(
                "integer",
                "How many signals, with distinct ids, to wait for.",
                default=1,
                on_change="in_place",
                constraints=[{"range": {"min": 1}}],
            ),
        },
        attributes={
            "data": Attribute("string", "JSON text: the `data` of each signal, by its id.", live=True)
        },
        pure_wait=True,
        holds_data="none",
    )

    def spell(self, name: str) -> str:
        """Return the type's name for a property or an attribute."""
        return name

    async def create(self, call: Call) -> Step:
        from stoker_resources.checkpoints import WaitConditionCheckpoint

        channel = await _handle_channel(call, call.properties[self.spell("handle")])
        if channel is None:
            raise ActionFailed(
                f'"{self.spell("handle")}" is not a wait condition handle; give it one with get_resource'
            )
        deadline = call.now + call.properties[self.spell("timeout")]
        state = WaitConditionCheckpoint(deadline=deadline, channel=channel)
        return await self.poll(call, Checkpoint(state.to_state()))

    update = create

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        from stoker_resources.checkpoints import WaitConditionCheckpoint

        state = WaitConditionCheckpoint.from_checkpoint(at)
        channel, deadline = state.channel, state.deadline
        bodies = await call.host.signals(call, channel)
        signals, needed = _signals_by_id(bodies), call.properties[self.spell("count")]
        if failures := [str(each["reason"]) for each in signals.values() if each["status"] == "FAILURE"]:
            raise ActionFailed(f"WaitConditionFailure: {'; '.join(failures)[:1000]}")
        if len(signals) >= needed:
            return Done(call.physical_id or call.token, self._attributes(signals))
        if call.now >= deadline:
            raise ActionFailed(f"WaitConditionTimeout: {len(signals)} of {needed} received")
        return Checkpoint(at.state, delay=deadline - call.now, channel=channel, seen=len(bodies))

    async def read(self, call: Call) -> Step:
        if call.data.get("data"):  # The condition was imported from Heat, which received the signals.
            return Done(attributes={self.spell("data"): call.data["data"]}, data=call.data)
        if (channel := await _handle_channel(call, call.properties[self.spell("handle")])) is None:
            return Done()
        return Done(attributes=self._attributes(_signals_by_id(await call.host.signals(call, channel))))

    def _attributes(self, signals: dict[str, JsonMap]) -> JsonMap:
        import json

        return {self.spell("data"): json.dumps({key: signal["data"] for key, signal in signals.items()})}


class AwsWaitConditionHandle(UpdateWaitConditionHandle):
    """A handle whose reference is its URL, for `cfn-signal`."""

    schema = replace(
        UpdateWaitConditionHandle.schema,
        name="AWS::CloudFormation::WaitConditionHandle",
        description="A handle for `cfn-signal`. `Ref` and `get_resource` give its signed URL.",
        replace_always=False,
    )


class AwsWaitCondition(WaitCondition):
    """A wait condition with CloudFormation's property names."""

    schema = replace(
        WaitCondition.schema,
        name="AWS::CloudFormation::WaitCondition",
        properties={name.title(): each for name, each in WaitCondition.schema.properties.items()}
        | {"Timeout": replace(WaitCondition.schema.properties["timeout"], kind="integer")},
        attributes={"Data": WaitCondition.schema.attributes["data"]},
    )

    def spell(self, name: str) -> str:
        return name.title()


async def _handle_channel(call: Call, reference: str) -> str | None:
    """Return the signal channel of the handle with this `get_resource` value, or None."""
    record = await call.host.get_record(call, HANDLE_RECORD, derived_id(reference))
    return str(record["channel"]) if record else None


def _signals_by_id(bodies: list[Json]) -> dict[str, JsonMap]:
    """Return the valid signals by id, with defaults filled in.

    A later signal replaces one with the same id.
    """
    signals: dict[str, JsonMap] = {}
    for body in bodies:
        if _check_either_spelling(body) is None:
            given = {_CLOUDFORMATION_FIELDS.get(key, key): value for key, value in (body or {}).items()}
            number = len(signals) + 1
            signal = {"status": "SUCCESS", "reason": f"signal {number}", "data": None, "id": number, **given}
            signals[str(signal["id"])] = signal
    return signals
