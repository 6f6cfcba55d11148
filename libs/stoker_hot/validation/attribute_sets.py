"""Checks that each `get_attr` names an attribute that its resource will have."""

from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import INVALID_ATTRIBUTE, Fault, UnknownName, comma_list, quoted
from stoker_hot.schema import Sample
from stoker_hot.stack.evaluation import UnknownResolver
from stoker_hot.values import UNKNOWN, Json

_NESTED_PREFIX: Final = "resource."
"""`resource.NAME.ATTRIBUTE` reads a resource inside a nested stack or a group."""


class AttributeSet(NamedTuple):
    """The attributes that `get_attr` may read from a resource, as far as they are known before it exists."""

    names: Collection[str] | None = None
    """None allows any attribute."""
    resources: "Mapping[str, AttributeSet] | None" = None
    """For a nested template: the attributes of each resource inside it."""
    sample: Sample | None = None
    """For a group: the sample of its members."""
    members: "Sequence[AttributeSet]" = ()
    """For a group: the attributes of each sampled member."""
    broken: Collection[str] = ()
    """For a nested template: the outputs that can never have a value."""

    def check(self, owner: str, attribute: Json, path: Sequence[Json]) -> Fault | None:
        """Return a fault if the attribute does not exist. `owner` names the resource in the message.

        A fault about a nested template is not unconditional, because Heat accepts such a read in an output.
        """
        if self.names is None or not isinstance(attribute, str) or attribute == "show":
            return None
        if self.sample and attribute in self.sample.member_attributes and path:
            return self._check_members(owner, path[0], path[1:])
        if attribute in self.broken:
            return Fault(
                f"the output {quoted(attribute)} of {owner} cannot be evaluated", kind=INVALID_ATTRIBUTE
            )
        if attribute in self.names:
            return None
        if attribute.startswith(_NESTED_PREFIX) and (self.sample or self.resources is not None):
            _, name, *rest = attribute.split(".", 2)
            return self._check_nested_resource(owner, name, [*rest, *path])
        if self.sample and self.sample.forwards:
            return self._check_members(owner, attribute, path)
        available = f"it has {comma_list(sorted(self.names))}" if self.names else "it has none"
        return Fault(
            f"{owner} has no attribute {quoted(attribute)}; {available}",
            hint=UnknownName(attribute, self.names),
            unconditional=self.resources is None,
            kind=INVALID_ATTRIBUTE,
        )

    def _check_nested_resource(self, owner: str, name: str, path: Sequence[Json]) -> Fault | None:
        """Check a read of `resource.NAME`. The first item of `path` is that resource's attribute."""
        if self.resources is None:
            return self._check_members(owner, path[0], path[1:]) if path else None
        if name not in self.resources:
            message = f"{owner} contains no resource {quoted(name)}"
            return Fault(message, hint=UnknownName(name, self.resources), kind=INVALID_ATTRIBUTE)
        return self.resources[name].check(f"{quoted(name)} in {owner}", path[0], path[1:]) if path else None

    def _check_members(self, owner: str, attribute: Json, path: Sequence[Json]) -> Fault | None:
        """Return a fault only if no member has the attribute, because a chain's members differ in type."""
        faults = [member.check(f"a member of {owner}", attribute, path) for member in self.members]
        return faults[0] if faults and all(faults) else None


ANY_ATTRIBUTE: Final = AttributeSet()


class ValidationResolver(UnknownResolver):
    """The resolver for validation: every value is UNKNOWN, but reading a missing attribute raises."""

    def __init__(self) -> None:
        self.attribute_sets: dict[str, AttributeSet] = {}
        """By resource name. Validation adds each resource before it evaluates that resource's dependents."""

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        attributes = self.attribute_sets.get(name, ANY_ATTRIBUTE)
        is_plain = attributes.sample is None and not attributes.broken
        if is_plain and attribute in (attributes.names or ()):  # the common case, kept fast
            return UNKNOWN
        if fault := attributes.check(quoted(name), attribute, path):
            fault.phrase = heat_phrases.attribute_incorrect(name, attribute)
            raise fault
        return UNKNOWN
