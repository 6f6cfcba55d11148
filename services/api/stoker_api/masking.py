"""Masks hidden values, and the fields that a type declares sensitive, in responses."""

from collections.abc import Iterable, Mapping

from stoker_converge.state.masking import Secrets
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import MASK, Json, JsonMap


class Masker:
    """Replaces the texts of one stack's hidden values with asterisks."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = Secrets(secrets)

    def value(self, value: Json) -> Json:
        """Mask each hidden value, wherever it occurs in `value`."""
        return self._secrets.mask(value)

    def properties(self, values: JsonMap, schema: TypeSchema | None) -> JsonMap:
        """Mask a resource's sensitive properties, and the hidden values in its other properties."""
        return self._fields(values, schema.properties if schema else {})

    def attributes(self, values: JsonMap, schema: TypeSchema | None) -> JsonMap:
        """Mask a resource's sensitive attributes, and the hidden values in its other attributes."""
        return self._fields(values, schema.attributes if schema else {})

    def _fields(self, values: JsonMap, declared: Mapping[str, Property | Attribute]) -> JsonMap:
        return {key: self._field(value, declared.get(key)) for key, value in values.items()}

    def _field(self, value: Json, declared: Property | Attribute | None) -> Json:
        if declared is not None and declared.sensitive and value is not None:
            return MASK
        if isinstance(declared, Property):
            if declared.fields and isinstance(value, dict):
                return self._fields(value, declared.fields)
            if declared.item and isinstance(value, list):
                return [self._field(item, declared.item) for item in value]
        return self.value(value)
