"""Security groups and their rules."""

from collections.abc import Iterator

from stoker_hot.schema import Property
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.schema_helpers import (
    CIDR,
    DESCRIPTION,
    NAME,
    between,
    immutable,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
    set_properties,
)
from stoker_openstack.stages import StageContext

_RULE: dict[str, Property] = {
    "direction": immutable(
        "string", "Which way the traffic goes.", one_of("ingress", "egress"), default="ingress"
    ),
    "ethertype": immutable("string", "The version of IP.", one_of("IPv4", "IPv6"), default="IPv4"),
    "port_range_min": immutable("integer", "The lowest port, or the ICMP type.", between(0, 65535)),
    "port_range_max": immutable("integer", "The highest port, or the ICMP code.", between(0, 65535)),
    "remote_ip_prefix": immutable("string", "The addresses at the other end.", CIDR),
    "description": immutable("string", "What it is for."),
}
_PROTOCOL = "The IP protocol, by name or number."
_ALL_EGRESS = [{"direction": "egress", "ethertype": version} for version in ("IPv4", "IPv6")]
_PROTOCOL_NAMES = {"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp", "icmpv6": "ipv6-icmp", "0": ""}


def _rule_key(rule: JsonMap) -> tuple[object, ...]:
    """Return a key that is equal for two rules that Neutron treats as the same, however each is spelled."""
    from ipaddress import ip_network

    protocol = str(rule.get("protocol") or "").lower()
    protocol = _PROTOCOL_NAMES.get(protocol, protocol)
    if protocol == "icmp" and rule["ethertype"] == "IPv6":
        protocol = "ipv6-icmp"
    ports = rule.get("port_range_min"), rule.get("port_range_max")
    remote = ip_network(rule.get("remote_ip_prefix") or "0.0.0.0/0", strict=False)
    return (
        rule["direction"], rule["ethertype"], protocol, (None, None) if ports == (1, 65535) else ports,
        remote if remote.prefixlen else None, rule.get("remote_group_id"),
    )  # fmt: skip


def _problems(values: JsonMap) -> Iterator[str]:
    if set_properties(values, "name") and values["name"] == "default":
        yield 'the name "default" is reserved by Neutron'


class SecurityGroup(NeutronResource):
    """A security group with its inline rules.

    After an adopt, the resource's data lists under `others` the ids of the rules that belong to other
    resources.
    """

    collection = apis.SECURITY_GROUP
    schema = schema(
        "OS::Neutron::SecurityGroup",
        "A set of firewall rules for ports. With no egress rule, all traffic may leave.",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "stateful": mutable("boolean", "Whether replies are let through by themselves."),
            "rules": mutable(
                "list",
                "What is allowed.",
                default=[],
                sent=False,
                item=map_of(
                    **_RULE,
                    protocol=immutable("string", _PROTOCOL),
                    remote_mode=immutable(
                        "string",
                        "Whether the other end is a range or a group.",
                        one_of("remote_ip_prefix", "remote_group_id"),
                        default="remote_ip_prefix",
                    ),
                    remote_group_id=immutable("string", "The group at the other end; by default this one."),
                ),
            ),
        },
        check=_problems,
        holds_data="none",
    )

    async def _rule_bodies(
        self, context: StageContext, rules: list[JsonMap]
    ) -> dict[tuple[object, ...], JsonMap]:
        """Return the API bodies for a `rules` property, by rule key.

        With no egress rule, all egress is allowed.
        """
        bodies = [] if any(rule["direction"] == "egress" for rule in rules) else list(_ALL_EGRESS)
        for rule in rules:
            fields = {key: value for key, value in rule.items() if value not in (None, "")}
            group = fields.pop("remote_group_id", context.physical_id)
            if fields.pop("remote_mode", None) == "remote_group_id":
                fields.pop("remote_ip_prefix", None)
                try:
                    fields["remote_group_id"] = await context.cloud.resolve_id(self.collection, group)
                except CloudObjectNotFound:
                    if rules is context.desired["rules"] and context.call.verb != "read":
                        raise
                    continue  # Neutron deletes a rule with the group that it names
            bodies.append(fields)
        return {_rule_key(rule): rule | {"security_group_id": context.physical_id} for rule in bodies}

    def _inline_rules(self, actual: JsonMap) -> dict[tuple[object, ...], JsonMap]:
        """Return the group's rules by key, without those that carry a token and so are resources of their
        own.
        """
        rules = actual["security_group_rules"]
        return {_rule_key(rule): rule for rule in rules if "stoker:" not in (rule["description"] or "")}

    async def configure(self, context: StageContext) -> None:
        """Bring the rules in line with the template.

        New rules are added before old ones are deleted, so that traffic which both allow never stops.
        """
        if not context.changed("rules"):
            return
        actual = await self.fetch(context)
        wanted = await self._rule_bodies(context, context.desired["rules"])
        present = set(map(_rule_key, actual["security_group_rules"]))
        if missing := [rule for key, rule in wanted.items() if key not in present]:
            rules = apis.SECURITY_RULE
            await context.cloud.request(rules, "POST", rules.path, {rules.plural_key: missing})
        before = (
            await self._rule_bodies(context, context.previous["rules"])
            if "rules" in context.previous
            else None
        )
        for key, rule in self._inline_rules(actual).items():
            is_managed = key in before if before is not None else rule["direction"] == "egress"
            if is_managed and key not in wanted:
                await context.cloud.delete(apis.SECURITY_RULE, rule["id"])

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        observed = await super().observe_extra(context, actual)
        wanted, inline = (
            await self._rule_bodies(context, context.desired["rules"]),
            self._inline_rules(actual),
        )
        if context.call.verb == "adopt":  # Rules that other resources created under Heat carry no token.
            context.data["others"] = [rule["id"] for key, rule in inline.items() if key not in wanted]
        inline = {
            key: rule for key, rule in inline.items() if rule["id"] not in context.data.get("others", ())
        }
        if inline.keys() != wanted.keys():
            observed["rules"] = [_as_property(rule) for rule in inline.values()]
        return observed


def _as_property(rule: JsonMap) -> JsonMap:
    """Return a Neutron rule as an item of the `rules` property."""
    mode = "remote_group_id" if rule["remote_group_id"] else "remote_ip_prefix"
    kept = {key: rule[key] for key in (*_RULE, "protocol", "remote_group_id") if rule[key] not in (None, "")}
    return kept | {"remote_mode": mode}


class SecurityGroupRule(NeutronResource):
    """One rule of a security group, as a resource of its own."""

    collection = apis.SECURITY_RULE
    schema = schema(
        "OS::Neutron::SecurityGroupRule",
        "One rule of a security group, which lets two groups refer to each other.",
        {
            "security_group": reference(apis.SECURITY_GROUP, "Its group", "security_group_id", required=True),
            "protocol": immutable("string", _PROTOCOL, default="tcp"),
            "remote_group": reference(apis.SECURITY_GROUP, "The group at the other end", "remote_group_id"),
            **_RULE,
        },
        holds_data="none",
    )
