"""The base class of the types that are another type under Amazon's names, and their shared properties."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from stoker_hot.schema import Kind, Property
from stoker_hot.values import Json, JsonMap
from stoker_openstack.schema_helpers import immutable, map_of, unsupported
from stoker_openstack.stages import StagedResource
from stoker_resources.contract import Call, Checkpoint, Done, Step

KEY_AND_VALUE = map_of(
    Key=immutable("string", "The key.", required=True), Value=immutable("string", "The value.", required=True)
)
IGNORED_TAGS = immutable("list", "Has no effect.", item=KEY_AND_VALUE, sent=False)


def amazon_only(kind: Kind) -> Property:
    """Return a property of Amazon's that Heat refuses too."""
    return replace(unsupported(kind, "OpenStack has no such setting."), on_change="replace")


def tags_as_map(tags: list[JsonMap] | None) -> JsonMap:
    """Return Amazon's list of tags as a map."""
    return {tag["Key"]: tag["Value"] for tag in tags or ()}


class TranslatedResource(StagedResource):
    """Runs the actions of the type `implementation`, on translated properties."""

    implementation: ClassVar[type[StagedResource]]
    renamed: ClassVar[Mapping[str, str]] = {}
    """The implementation's name for each property whose value needs no translation."""

    def translate(self, values: JsonMap) -> JsonMap:
        """Return those of the implementation's properties that are not just renamed."""
        return {}

    def translate_observed(self, desired: JsonMap, observed: JsonMap) -> JsonMap:
        """Return those observed properties that are not just renamed. `observed` has only what differs."""
        return {}

    def translate_attributes(self, attributes: JsonMap) -> JsonMap:
        """Return this type's attributes, other than `show`, from those of the implementation."""
        return {}

    def _properties(self, values: JsonMap) -> JsonMap:
        defaults = {key: each.default for key, each in self.implementation.schema.properties.items()}
        renamed = {name: values[key] for key, name in self.renamed.items() if key in values}
        found: dict[str, Json] = defaults | renamed | self.translate(values)
        return {key: value for key, value in found.items() if value is not None}

    def _call(self, call: Call) -> Call:
        previous = None if call.previous is None else self._properties(call.previous)
        return replace(call, properties=self._properties(call.properties), previous=previous)

    async def _run_plan(self, verb: str, call: Call, at: Checkpoint | None = None) -> Step:
        inner = self._call(call)
        step = await self.implementation()._run_plan(verb, inner, at)
        if isinstance(step, Done) and step.attributes is not None:
            attributes = self.translate_attributes(step.attributes) | {"show": step.attributes["show"]}
            step = replace(step, attributes=attributes)
        if isinstance(step, Done) and step.observed is not None:
            differing = {
                key: value for key, value in step.observed.items() if value != inner.properties.get(key)
            }
            renamed = {key: differing[name] for key, name in self.renamed.items() if name in differing}
            step = replace(step, observed=renamed | self.translate_observed(call.properties, differing))
        return step

    async def find(self, call: Call) -> Sequence[str]:
        return await self.implementation().find(self._call(call))

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        await self.implementation().cancel(self._call(call), at)
