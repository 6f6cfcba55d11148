"""A third party's plug-in, written for release a14ca22. Never edit it: it must run unchanged.

It uses the released Python surface broadly, and passes arguments by position on purpose, because the order
of fields is released too. Its provider is the server that the variable ACME_URL names.
"""

import os

from stoker_api.auth import Authenticator
from stoker_hot.schema import Attribute, Property, Ref, ReplaceRule, TypeSchema
from stoker_hot.values import MASK, UNKNOWN, has_unknown, same
from stoker_resources import caller
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, NeedsReplacement, ResourceType
from stoker_resources.naming import derived_id, physical_name
from stoker_resources.software.server import DeployedServer, collector_settings

POLL_SECONDS = 0.2
GUEST_TOKEN = "acme-guest"

PROPERTIES = {
    "label": Property("string", "Its name.", False, None, "replace", [{"custom_constraint": "acme.label"}]),
    "value": Property("string", "A change updates it.", False, "first", "in_place", (), None, None, ["text"]),
    "image": Property("string", "A change replaces it.", False, "old"),
    "uses": Property("list", "Other things.", False, [], "in_place", (), None, Property("string")),
    "password": Property("string", "A secret.", False, None, "in_place", (), None, None, (), True),
    "options": Property("map", "Flags.", False, None, "in_place", (), {"frozen": Property("boolean")}),
}
ATTRIBUTES = {
    "value": Attribute("string", "Its value.", True),
    "key": Attribute("string", "A secret.", False, True),
    "console": Attribute("string", "Given only on request.", False, False, True),
}


def check_properties(properties):
    if properties.get("image") is not UNKNOWN and properties.get("image") == "broken":
        yield "the image is broken"


def follow_agents(sketch, neighbours):
    """Order a thing after each agent that does not itself refer to the thing."""
    for agent in neighbours("Acme::Agent"):
        if agent.properties.get("thing") != Ref(sketch.name):
            yield agent.name


class Thing(ResourceType):
    """An object whose every action is asynchronous at the provider."""

    schema = TypeSchema(
        "Acme::Thing",
        "An object at Acme.",
        PROPERTIES,
        ATTRIBUTES,
        {},
        False,
        False,
        [ReplaceRule({"options": {"frozen": True}}, ("value",))],
        False,
        False,
        ("value",),
        None,
        False,
        False,
        False,
        "none",
        None,
        "acme",
        False,
        follow_agents,
        check_properties,
    )
    _client = None

    async def _request(self, method, path="", body=None):
        import httpx

        if self._client is None:
            self._client = httpx.AsyncClient(trust_env=False, verify=False, timeout=None)
        response = await self._client.request(method, f"{os.environ['ACME_URL']}/things{path}", json=body)
        if response.status_code == 404:
            raise Gone("Acme has no such thing")
        if response.is_error:
            raise ActionFailed("Acme is busy", retry=True, physical_id=response.json().get("id"))
        return response.json()

    async def create(self, call):
        name = call.properties.get("label") or f"{call.stack_name}.{call.name}"
        fields = {key: call.properties[key] for key in ("value", "image", "uses")}
        fields |= {"name": name, "token": call.token, "description": physical_name(call)}
        created = await self._request("POST", body={"thing": fields})
        return Checkpoint({"verb": "create"}, created["thing"]["id"], 0.01)

    async def update(self, call):
        if call.properties["value"] == "incompatible" and not same(call.previous, call.properties):
            raise NeedsReplacement("Acme cannot convert it")
        fields = {key: call.properties[key] for key in ("value", "uses")}
        await self._request("PUT", f"/{call.physical_id}", {"thing": fields})
        return Checkpoint({"verb": "update"}, None, 0.01)

    async def delete(self, call):
        await self._request("DELETE", f"/{call.physical_id}")
        return Checkpoint({"verb": "delete"}, None, 0.01)

    async def _act(self, call):
        await self._request("POST", f"/{call.physical_id}/action", {call.verb: None})
        return Checkpoint({"verb": call.verb}, None, 0.01)

    read = adopt = suspend = resume = snapshot = delete_snapshot = prepare_replace = undo_prepare = _act

    async def poll(self, call, at):
        if at.state != {"verb": call.verb}:
            raise ActionFailed(f"the checkpoint {at.state} is not that of a {call.verb}")
        thing = (await self._request("GET", f"/{call.physical_id}"))["thing"]
        if thing["status"] == "ERROR":
            raise ActionFailed(f"Acme could not {call.verb} {thing['name']}", physical_id=thing["id"])
        if thing["status"] != "ACTIVE":
            return Checkpoint(at.state, at.physical_id, POLL_SECONDS)
        attributes = {"value": thing["value"], "key": derived_id(thing["id"], "key")}
        if "console" in call.asked:
            attributes["console"] = f"console of {thing['name']}"
        # A type's own data may use any key, also those that the engine uses for groups.
        data = {"names": "not a list", "unhealthy": True, "serial": call.data.get("serial", 0) + 1}
        return Done(thing["id"], attributes, data, {"value": thing["value"]})

    async def find(self, call):
        things = (await self._request("GET"))["things"]
        return [thing["id"] for thing in things if thing["token"] == call.token]

    async def recover(self, call):
        return Checkpoint({"verb": "create"}, call.physical_id, 0.01)


class Port(Thing):
    """A thing that is repaired after a failed update, and that prepares for its replacement."""

    schema = TypeSchema(
        "Acme::Port", "A port.", PROPERTIES, ATTRIBUTES, prepares_replacement=True, repairs=True, pool="acme"
    )


class Agent(ResourceType):
    """A resource that uses all of `Host`, and whose create waits for one signal."""

    schema = TypeSchema(
        "Acme::Agent",
        "A guest's agent.",
        {"thing": Property("string")},
        {name: Attribute() for name in ("url", "collector", "credentials", "signal")},
        pure_wait=True,
        signals="store",
        check_signal=lambda body: None if isinstance(body, dict) else "an agent sends an object",
    )

    async def create(self, call):
        await call.host.put_record(call, "acme", call.token, {"url": call.host.signal_url(call)}, call.name)
        return Checkpoint({}, call.token, 600_000_000, call.token, 0)

    async def poll(self, call, at):
        if not (signals := await call.host.signals(call, call.token)):
            return Checkpoint({}, call.token, 600_000_000, call.token, 0)
        attributes = await call.host.get_record(call, "acme", call.token) | {
            "collector": collector_settings(call, call.token),
            "credentials": await call.host.credentials(call),
            "signal": signals[0],
        }
        return Done(call.token, attributes)

    async def delete(self, call):
        await call.host.delete_record(call, "acme", call.token)
        return Done()


class Machine(DeployedServer):
    """A subclass of the released server type."""

    schema = TypeSchema("Acme::Machine", "A machine.", {}, DeployedServer.schema.attributes)


def check_label(value):
    if has_unknown(value) or value == MASK:
        return None
    if value == "reserved" and caller.TOKEN.get() == GUEST_TOKEN:
        return "a guest may not use the label reserved"
    return "a label has no spaces" if " " in value else None


class GuestAuthenticator(Authenticator):
    async def authenticate(self, token):
        return {"project": "default", "user": "guest", "roles": ["member"]} if token == GUEST_TOKEN else None

    async def credentials(self, token, stored):
        return None if stored else {"delegation": "guest-delegation"}


def authenticator(environ):
    return GuestAuthenticator() if "ACME_URL" in environ else None


TYPES = [Thing, Port, Agent, Machine]
CONSTRAINTS = {"acme.label": check_label}
