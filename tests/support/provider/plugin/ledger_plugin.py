"""The resource type of the ledger provider. With this folder on PYTHONPATH it is an installed plug-in."""

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, ResourceType

POLL_SECONDS = 0.1


class LedgerObject(ResourceType):
    """Manages one object at the ledger provider."""

    schema = TypeSchema(
        "Test::Ledger::Object",
        "An object at the ledger provider.",
        properties={
            "provider": Property("string", "The provider's URL.", required=True),
            "label": Property("string", "Its name in the ledger; the resource's name if not set."),
            "image": Property("string", "A change replaces it.", default=""),
            "value": Property("any", "A change updates it.", on_change="in_place"),
            "uses": Property("list", "The ids of the objects it needs.", default=[], on_change="in_place"),
            "seconds": Property("number", "How long each action takes.", default=0, on_change="in_place"),
            "fail": Property("boolean", "Creates and updates fail.", default=False, on_change="in_place"),
        },
        attributes={"id": Attribute("string"), "image": Attribute("string"), "value": Attribute("any")},
    )
    _client = None

    async def _request(self, call, method, **arguments):
        """Call a method of the provider, and turn its errors into those of the plug-in contract."""
        import httpx

        if self._client is None:
            unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=20)
            self._client = httpx.AsyncClient(timeout=None, trust_env=False, verify=False, limits=unlimited)
        label = call.properties.get("label", call.name)
        try:
            response = await self._client.post(
                f"{call.properties['provider']}/call/{method}", json={"label": label, **arguments}
            )
        except httpx.TransportError as error:
            raise ActionFailed(f"the provider did not answer: {error!r}", retry=True) from error
        if response.status_code == 404:
            raise Gone(response.json())
        if response.is_error:
            raise ActionFailed(response.json(), retry=response.status_code == 503)
        return response.json()

    async def create(self, call):
        created = await self._request(
            call, "create", token=call.token, image=call.properties["image"], **_desired_fields(call)
        )
        return _done_or_checkpoint(created)

    async def update(self, call):
        return _done_or_checkpoint(
            await self._request(
                call, "update", id=call.physical_id, action=call.action_id, **_desired_fields(call)
            )
        )

    async def delete(self, call):
        return _done_or_checkpoint(
            await self._request(call, "delete", id=call.physical_id, seconds=call.properties["seconds"])
        )

    async def poll(self, call, at):
        return _done_or_checkpoint(await self._request(call, "get", id=at.physical_id))

    async def recover(self, call):
        return _done_or_checkpoint(await self._request(call, "get", id=call.physical_id))

    async def find(self, call):
        return await self._request(call, "find", token=call.token)

    async def read(self, call):
        found = await self._request(call, "get", id=call.physical_id)
        observed = {key: found[key] for key in ("image", "value", "uses") if found[key] is not None}
        return Done(attributes=_attributes(found), observed=observed)


def _desired_fields(call):
    return {key: call.properties.get(key) for key in ("value", "uses", "seconds", "fail")}


def _attributes(found):
    return {key: found[key] for key in ("id", "image", "value")}


def _done_or_checkpoint(found):
    """Return the result of an action, given the object's current state."""
    if found["state"] == "error":
        raise ActionFailed(f"the provider failed {found['label']}", physical_id=found["id"])
    if found["state"] in ("ready", "deleted"):
        return Done(found["id"], _attributes(found))
    return Checkpoint(physical_id=found["id"], delay=POLL_SECONDS)


TYPES = [LedgerObject]
