"""Zaqar's queues, subscriptions and signed URLs."""

from typing import ClassVar

from stoker_hot.values import Json, JsonMap, same
from stoker_openstack.apis import MISTRAL, WORKFLOW
from stoker_openstack.identity import MarkInMetadata, NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import attribute, between, immutable, mutable, one_of, schema
from stoker_openstack.service import Service, quoted
from stoker_openstack.stages import OBSERVE, Plans, Stage, StageContext, StagedResource
from stoker_resources.contract import ActionFailed, Gone

ZAQAR = Service(
    "message",
    "v2",
    headers={"Client-ID": "0d6b2c4e-7c1f-4f0b-9a55-73746f6b6572"},
    enveloped=False,
    update="PATCH",
    conflict_is_transient=False,
)
QUEUE = ZAQAR.collection("queues", id_field="name", list_query={"detailed": "true", "limit": 20})

_NAME_LENGTH = {"length": {"max": 64}}
_SUBSCRIPTION = {
    "queue_name": immutable("string", "The queue.", {"length": {"min": 1, "max": 64}}, required=True),
    "ttl": mutable("integer", "After how many seconds it ends.", between(60), default=220367260800),
}


class Queue(RestResource):
    """A Zaqar queue, whose name is its id. Only a list shows whether a queue exists."""

    collection = QUEUE
    identity = MarkInMetadata()
    serial_field = ("metadata", MarkInMetadata.KEY)
    max_generated_name_length = 64
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "adopt": (Stage("create_if_unused", stored_as="create_if_unused"), OBSERVE),
    }
    schema = schema(
        "OS::Zaqar::Queue",
        "A message queue.",
        {
            "name": immutable("string", "Its name; by default one is generated.", _NAME_LENGTH),
            "metadata": mutable(
                "map", "Its metadata, which includes settings such as `_default_message_ttl`."
            ),
        },
        {"href": attribute("string", "Its URL."), "queue_id": attribute("string", "Its name.", "name")},
        holds_data="persistent",
    )

    def object_name(self, context: StageContext) -> str:
        import re

        return context.desired.get("name") or re.sub(r"[^A-Za-z0-9_-]", "-", super().object_name(context))

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        response = await context.cloud.send(ZAQAR, "PUT", QUEUE.object_path(body["name"]), body["metadata"])
        if response.status != 201 and body["name"] not in await self.find_marked(context):
            raise ActionFailed(
                f'The queue "{body["name"]}" exists already, and this resource did not create it.'
            )
        return body

    async def create_if_unused(self, context: StageContext) -> None:
        """Create an adopted queue that does not exist. Heat leaves that to the queue's first message."""
        if not await context.cloud.list_named(QUEUE, context.physical_id):
            await context.cloud.send(ZAQAR, "PUT", QUEUE.object_path(context.physical_id), {})

    async def fetch(self, context: StageContext) -> JsonMap:
        for queue in await context.cloud.list_named(QUEUE, context.physical_id):
            return queue
        raise Gone(f"The queue {context.physical_id} no longer exists.")

    async def update_object(self, context: StageContext) -> None:
        """Set and remove the keys that the template has changed. Zaqar's own settings are left."""
        actual, wanted = (await self.fetch(context))["metadata"], context.desired.get("metadata", {})
        removed = [key for key in context.previous.get("metadata", {}) if key in actual and key not in wanted]

        def path(key: str) -> str:
            return "/metadata/" + key.replace("~", "~0").replace("/", "~1")

        patch = [{"op": "remove", "path": path(key)} for key in removed] + [
            {"op": "add", "path": path(key), "value": value}
            for key, value in wanted.items()
            if not same(actual.get(key), value)
        ]
        if patch:
            headers = {"Content-Type": "application/openstack-messaging-v2.0-json-patch"}
            await context.cloud.send(
                ZAQAR, "PATCH", QUEUE.object_path(context.physical_id), patch, headers=headers
            )

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"href": await context.cloud.endpoint(ZAQAR) + QUEUE.object_path(context.physical_id)}


class Subscription(RestResource):
    """A subscription to a queue, which can have each subscriber once."""

    collection = ZAQAR.collection("queues/{queue_name}/subscriptions")
    identity = NewMatch("subscriber", unique=True, filtered=False)
    schema = schema(
        "OS::Zaqar::Subscription",
        "Sends a queue's messages to a URL or a mail address.",
        {
            **_SUBSCRIPTION,
            "subscriber": mutable(
                "string",
                "Where messages go: a URL of `http`, `https` or `mailto`. With `trust+`, a POST has a token.",
                {"allowed_pattern": r"((trust\+)?https?|mailto):.*"},
                required=True,
            ),
            "options": mutable("map", "Settings for the delivery, such as `post_data` or `subject`."),
        },
        holds_data="none",
    )

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return {"id": (await super().send_create(context, body))["subscription_id"]}

    async def update_object(self, context: StageContext) -> None:
        """Send the fields that differ. Zaqar keeps a subscriber's trust among the options."""
        if not context.changed(*self.schema.properties):
            return
        actual, body = await self.fetch(context), await self.create_body(context)
        trust = {key: value for key, value in actual["options"].items() if key == "trust_id"}
        body["options"] = body.get("options", {}) | trust
        if changed := {key: value for key, value in body.items() if not same(actual.get(key), value)}:
            await self.send_update(context, changed)


class MistralTrigger(Subscription):
    """A subscription whose subscriber is Mistral's collection of executions."""

    schema = schema(
        "OS::Zaqar::MistralTrigger",
        "Runs a workflow for each message of a queue. The workflow gets the message as `env().notification`.",
        {
            **_SUBSCRIPTION,
            "workflow_id": mutable("string", "The workflow, by name or id.", required=True),
            "input": mutable("map", "The workflow's input.", default={}),
            "params": mutable("map", "The execution's parameters.", default={}),
        },
        holds_data="none",
    )

    async def _execution(self, context: StageContext) -> JsonMap:
        """Return the request that Zaqar sends to Mistral."""
        values = context.desired
        environment = values["params"].get("env", {}) | {"notification": "$zaqar_message$"}
        return {
            "workflow_id": (await context.cloud.get(WORKFLOW, values["workflow_id"]))["id"],
            "input": values["input"],
            "params": values["params"] | {"env": environment},
        }

    async def create_body(self, context: StageContext) -> JsonMap:
        import json

        return {
            "subscriber": f"trust+{await context.cloud.endpoint(MISTRAL)}/executions",
            "ttl": context.desired["ttl"],
            "options": {"post_data": json.dumps(await self._execution(context))},
        }

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        import json

        stored = json.loads(actual["options"].get("post_data", "{}"))
        return {
            key: stored.get(key)
            for key, value in (await self._execution(context)).items()
            if stored.get(key) not in (value, context.desired[key])
        }


class SignedQueueURL(StagedResource):
    """A signature that Zaqar computes and does not store. The data has its fields as text, as in Heat."""

    plans: ClassVar[Plans] = {"create": (Stage("sign", stored_as="sign"),), "delete": (), "read": ()}
    schema = schema(
        "OS::Zaqar::SignedQueueURL",
        "A signature with which a client can use a queue without a token. A delete cannot revoke it.",
        {
            "queue": immutable("string", "The queue's name.", required=True),
            "paths": immutable("list", "Which of `messages`, `claims` and `subscriptions` it allows."),
            "methods": immutable(
                "list",
                "The HTTP methods that it allows; by default GET.",
                item=immutable("string", "", one_of("GET", "DELETE", "PATCH", "POST", "PUT")),
            ),
            "ttl": immutable("integer", "After how many seconds it expires; by default a day."),
        },
        {
            "signature": attribute("string", "The signature.", sensitive=True),
            "query_str": attribute("string", "All of these values as a URL's query.", sensitive=True),
            "expires": attribute("string", "When it expires."),
            "paths": attribute("list", "The URL paths that it allows."),
            "methods": attribute("list", "The methods that it allows."),
            "project": attribute("string", "The queue's project."),
        },
        holds_data="persistent",
    )

    async def sign(self, context: StageContext) -> None:
        """Ask Zaqar for the signature, and store it."""
        import json
        import time

        values = context.desired
        body: dict[str, Json] = {key: values[key] for key in ("paths", "methods") if values.get(key)}
        if "ttl" in values:
            expires = time.gmtime(context.call.now + min(max(values["ttl"], 0), 10**11))
            body["expires"] = time.strftime("%Y-%m-%dT%H:%M:%S", expires)
        signed = await context.cloud.request(QUEUE, "POST", f"/queues/{quoted(values['queue'])}/share", body)
        context.data |= signed | {key: json.dumps(signed[key]) for key in ("paths", "methods")}
        context.physical_id = context.call.token

    async def attributes(self, context: StageContext) -> JsonMap:
        import json
        from urllib.parse import urlencode

        texts = {key: context.data.get(key) for key in ("signature", "expires")}
        lists = {key: json.loads(context.data.get(key, "[]")) for key in ("paths", "methods")}
        project = context.data.get("project")
        query = texts | {key: ",".join(items) for key, items in lists.items()}
        query |= {"project_id": project, "queue_name": context.desired["queue"]}
        return texts | lists | {"project": project, "query_str": urlencode(query), "show": None}
