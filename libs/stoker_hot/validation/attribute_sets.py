"""What `get_attr` may read from a resource, as far as that is known before it exists."""

from collections.abc import Collection, Mapping, Sequence
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, Miss, listing, show
from stoker_hot.schema import Sample
from stoker_hot.stack.evaluation import NothingYet
from stoker_hot.values import UNKNOWN, Json

_INNER: Final = "resource."
_KIND: Final = "InvalidTemplateAttribute"


class AttributeSet(NamedTuple):
    names: Collection[str] | None = None
    """None allows any attribute."""
    resources: "Mapping[str, AttributeSet] | None" = None
    """Those of a nested template."""
    sample: Sample | None = None
    members: "Sequence[AttributeSet]" = ()

    def refusal(self, owner: str, attribute: Json, path: Sequence[Json]) -> Fault | None:
        """Heat lets an output read anything of a nested template, so those faults are not `certain`."""
        if self.names is None or not isinstance(attribute, str) or attribute == "show":
            return None
        if self.sample and attribute in self.sample.member_attributes and path:
            return self._of_members(owner, path[0], path[1:])
        if attribute in self.names:
            return None
        if attribute.startswith(_INNER) and (self.sample or self.resources is not None):
            _, name, *rest = attribute.split(".", 2)
            return self._inner(owner, name, [*rest, *path])
        if self.sample and self.sample.forwards:
            return self._of_members(owner, attribute, path)
        has = f"it has {listing(sorted(self.names))}" if self.names else "it has none"
        message = f"{owner} has no attribute {show(attribute)}; {has}"
        return Fault(message, hint=Miss(attribute, self.names), certain=self.resources is None, kind=_KIND)

    def _inner(self, owner: str, name: str, path: Sequence[Json]) -> Fault | None:
        if self.resources is None:
            return self._of_members(owner, path[0], path[1:]) if path else None
        if name not in self.resources:
            message = f"{owner} holds no resource {show(name)}"
            return Fault(message, hint=Miss(name, self.resources), kind=_KIND)
        return self.resources[name].refusal(f"{show(name)} in {owner}", path[0], path[1:]) if path else None

    def _of_members(self, owner: str, attribute: Json, path: Sequence[Json]) -> Fault | None:
        """The members of a chain differ, so one that has the attribute is enough."""
        refusals = [member.refusal(f"a member of {owner}", attribute, path) for member in self.members]
        return refusals[0] if refusals and all(refusals) else None


ANYTHING: Final = AttributeSet()


class ValidationResolver(NothingYet):
    """The facts of a validation: every value is unknown, but an attribute must exist."""

    def __init__(self) -> None:
        self.by_name: dict[str, AttributeSet] = {}

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        offer = self.by_name.get(name, ANYTHING)
        if offer.sample is None and attribute in (offer.names or ()):
            return UNKNOWN
        if fault := offer.refusal(show(name), attribute, path):
            raise fault
        return UNKNOWN
