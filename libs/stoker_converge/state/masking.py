"""Masks hidden values in reasons, shown parameters and previews, by searching for their texts."""

import json
from collections.abc import Iterable, Iterator

from stoker_converge.model.rows import Resource
from stoker_hot.schema import Catalog
from stoker_hot.values import MASK, Json

SHORTEST_EMBEDDED_SECRET = 4
"""A shorter secret is masked only where it is a whole value: masking each "1" in a text would reveal it."""


def _strings_in(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def sensitive_texts(catalog: Catalog, rows: Iterable[Resource]) -> Iterator[str]:
    """Yield the strings in the properties and attributes that these rows' types declare sensitive."""
    for row in rows:
        if schema := catalog.get(row.resolved_type):
            update = row.in_flight and row.in_flight.update
            pending = update.properties if update else {}
            for key, property in schema.properties.items():
                if property.sensitive:
                    yield from _strings_in([row.properties.get(key), pending.get(key)])
            for key, attribute in schema.attributes.items():
                if attribute.sensitive:
                    yield from _strings_in(row.attributes.get(key))


class Secrets:
    """A set of secret texts, which it can mask in other texts and values."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts: set[str] = set()
        self.add(texts)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text and text not in self._texts:
                # An error that quotes a value shows the value escaped.
                self._texts |= {text, repr(text)[1:-1], json.dumps(text)[1:-1]}

    def mask_text(self, text: str, catalog: Catalog | None = None, rows: Iterable[Resource] = ()) -> str:
        """Return the text with each secret masked, and with the sensitive values of `rows` masked too."""
        secrets = self._texts.union(sensitive_texts(catalog, rows)) if catalog else self._texts
        if text and text in secrets:
            return MASK
        found = [secret for secret in secrets if len(secret) >= SHORTEST_EMBEDDED_SECRET and secret in text]
        for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
            text = text.replace(secret, MASK)
        return text

    def mask(self, value: Json) -> Json:
        """Return a copy of a JSON value with each secret masked, in keys too."""
        if isinstance(value, str):
            return self.mask_text(value)
        if isinstance(value, dict):
            return {self.mask_text(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        return MASK if isinstance(value, int | float) and str(value) in self._texts else value
