"""Security groups and their rules."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Property
from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import Missing
from stoker_openstack.fields import CIDR, NAME, between, entry, fixed, given, mutable, one_of, schema
from stoker_openstack.neutron.base import NeutronObject
from stoker_openstack.stages import Job
from stoker_openstack.wire import Field, Fields

_RULE: dict[str, Property] = {
    "direction": fixed(
        "string", "Which way the traffic goes.", one_of("ingress", "egress"), default="ingress"
    ),
    "ethertype": fixed("string", "The version of IP.", one_of("IPv4", "IPv6"), default="IPv4"),
    "port_range_min": fixed("integer", "The lowest port, or the ICMP type.", between(0, 65535)),
    "port_range_max": fixed("integer", "The highest port, or the ICMP code.", between(0, 65535)),
    "remote_ip_prefix": fixed("string", "The addresses at the other end.", CIDR),
    "description": fixed("string", "What it is for."),
}
_PROTOCOL = "The IP protocol, by name or number."
_ALL_EGRESS = [{"direction": "egress", "ethertype": version} for version in ("IPv4", "IPv6")]
_PROTOCOL_NAMES = {"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp", "icmpv6": "ipv6-icmp", "0": ""}


def _identity(rule: JsonMap) -> tuple[object, ...]:
    """Equal for two rules that Neutron holds to be the same, however it has respelled one."""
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
    if given(values, "name") and values["name"] == "default":
        yield 'Neutron keeps the name "default" for itself'


class SecurityGroup(NeutronObject):
    kind = kinds.SECURITY_GROUP
    fields: ClassVar[Fields] = {"rules": None}
    schema = schema(
        "OS::Neutron::SecurityGroup",
        "A set of firewall rules for ports. With no egress rule, all traffic may leave.",
        {
            "name": NAME,
            "description": mutable("string", "What it is for."),
            "stateful": mutable("boolean", "Whether replies are let through by themselves."),
            "rules": mutable(
                "list",
                "What is allowed.",
                default=[],
                item=entry(
                    **_RULE,
                    protocol=fixed("string", _PROTOCOL),
                    remote_mode=fixed(
                        "string",
                        "Whether the other end is a range or a group.",
                        one_of("remote_ip_prefix", "remote_group_id"),
                        default="remote_ip_prefix",
                    ),
                    remote_group_id=fixed("string", "The group at the other end; by default this one."),
                ),
            ),
        },
        check=_problems,
    )

    async def _rules(self, job: Job, rules: list[JsonMap]) -> dict[tuple[object, ...], JsonMap]:
        sent = [] if any(rule["direction"] == "egress" for rule in rules) else list(_ALL_EGRESS)
        for rule in rules:
            fields = {key: value for key, value in rule.items() if value not in (None, "")}
            group = fields.pop("remote_group_id", job.id)
            if fields.pop("remote_mode", None) == "remote_group_id":
                fields.pop("remote_ip_prefix", None)
                try:
                    fields["remote_group_id"] = await job.cloud.resolve(self.kind, group)
                except Missing:
                    if rules is job.want["rules"] and job.call.verb != "read":
                        raise
                    continue  # Neutron deletes a rule with the group that it names
            sent.append(fields)
        return {_identity(rule): rule | {"security_group_id": job.id} for rule in sent}

    def _inline(self, real: JsonMap) -> dict[tuple[object, ...], JsonMap]:
        """A rule with a token is another resource's."""
        rules = real["security_group_rules"]
        return {_identity(rule): rule for rule in rules if "stoker:" not in (rule["description"] or "")}

    async def furnish(self, job: Job) -> None:
        """New rules go in before old ones go out, so that traffic which both allow never stops."""
        if not job.changed("rules"):
            return
        real = await self.real(job)
        wanted = await self._rules(job, job.want["rules"])
        present = set(map(_identity, real["security_group_rules"]))
        if missing := [rule for key, rule in wanted.items() if key not in present]:
            rules = kinds.SECURITY_RULE
            await job.cloud.request(rules, "POST", rules.path, {rules.many: missing})
        before = await self._rules(job, job.had["rules"]) if "rules" in job.had else None
        for key, rule in self._inline(real).items():
            ours = key in before if before is not None else rule["direction"] == "egress"
            if ours and key not in wanted:
                await job.cloud.remove(kinds.SECURITY_RULE, rule["id"])

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        observed = await super().observe_more(job, real)
        wanted, inline = await self._rules(job, job.want["rules"]), self._inline(real)
        if job.call.verb == "adopt":  # rules that other resources made under Heat carry no token
            job.data["others"] = [rule["id"] for key, rule in inline.items() if key not in wanted]
        inline = {key: rule for key, rule in inline.items() if rule["id"] not in job.data.get("others", ())}
        if inline.keys() != wanted.keys():
            observed["rules"] = [_as_property(rule) for rule in inline.values()]
        return observed


def _as_property(rule: JsonMap) -> JsonMap:
    mode = "remote_group_id" if rule["remote_group_id"] else "remote_ip_prefix"
    kept = {key: rule[key] for key in (*_RULE, "protocol", "remote_group_id") if rule[key] not in (None, "")}
    return kept | {"remote_mode": mode}


class SecurityGroupRule(NeutronObject):
    kind = kinds.SECURITY_RULE
    fields: ClassVar[Fields] = {
        "security_group": Field("security_group_id", kinds.SECURITY_GROUP),
        "remote_group": Field("remote_group_id", kinds.SECURITY_GROUP),
    }
    schema = schema(
        "OS::Neutron::SecurityGroupRule",
        "One rule of a security group, which lets two groups refer to each other.",
        {
            "security_group": fixed("string", "Its group, by name or id.", required=True),
            "protocol": fixed("string", _PROTOCOL, default="tcp"),
            "remote_group": fixed("string", "The group at the other end, by name or id."),
            **_RULE,
        },
    )

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        return {}  # nothing in a rule can change
