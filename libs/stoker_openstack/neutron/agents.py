"""Places a network on the DHCP agents, or a router on the L3 agents, that its template names."""

from dataclasses import dataclass

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.service import Collection
from stoker_openstack.stages import StageContext

_AGENT = apis.NEUTRON.collection("agents")


@dataclass(frozen=True)
class AgentPlacement:
    """The agents of one kind that host the objects of one collection."""

    kind: str
    hosted: Collection

    def _named(self, values: JsonMap) -> set[str]:
        """Return the agents in the property `KIND_agent_ids`, or in the older `KIND_agent_id`."""
        return {*(values.get(f"{self.kind}_agent_ids") or ()), values.get(f"{self.kind}_agent_id") or ""} - {
            ""
        }

    async def _current(self, context: StageContext) -> set[str]:
        path = self.hosted.object_path(context.physical_id, f"{self.kind}-agents")
        return {each["id"] for each in (await context.cloud.request(_AGENT, "GET", path))["agents"]}

    async def place(self, context: StageContext) -> None:
        """If the named agents have changed, make them the only hosts. Most routers can have just one."""
        if (wanted := self._named(context.desired)) == self._named(context.previous):
            return
        current, subpath = await self._current(context), f"{self.kind}-{self.hosted.plural_key}"
        for agent in sorted(current - wanted):
            await context.cloud.delete(_AGENT, agent, subpath, context.physical_id)
        for agent in sorted(wanted - current):
            body = {f"{self.hosted.singular_key}_id": context.physical_id}
            await context.cloud.request(_AGENT, "POST", _AGENT.object_path(agent, subpath), body)

    async def observed(self, context: StageContext) -> JsonMap:
        """Return the list of agents, if the template gives one and the actual one differs."""
        key = f"{self.kind}_agent_ids"
        if context.desired.get(key) and (current := await self._current(context)) != {*context.desired[key]}:
            return {key: sorted(current)}
        return {}


DHCP_AGENTS = AgentPlacement("dhcp", apis.NETWORK)
L3_AGENTS = AgentPlacement("l3", apis.ROUTER)
