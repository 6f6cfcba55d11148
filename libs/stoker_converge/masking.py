"""Keeps hidden values out of reasons, shown parameters and previews."""

import json
from collections.abc import Iterable, Iterator

from stoker_converge.rows import Resource
from stoker_hot.schema import Catalog
from stoker_hot.values import MASK, Json

SHORTEST_EMBEDDED = 4
"""A shorter secret is masked only where it is a whole value: hiding each "1" in a text would show it."""


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def sensitive_texts(catalog: Catalog, rows: Iterable[Resource]) -> Iterator[str]:
    for row in rows:
        if schema := catalog.get(row.resolved_type):
            wanted = (row.pending or {}).get("properties") or {}
            for key, property in schema.properties.items():
                if property.sensitive:
                    yield from _texts([row.properties.get(key), wanted.get(key)])
            for key, attribute in schema.attributes.items():
                if attribute.sensitive:
                    yield from _texts(row.attributes.get(key))


class Secrets:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts: set[str] = set()
        self.add(texts)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if text and text not in self._texts:
                # An error that quotes a value shows it escaped.
                self._texts |= {text, repr(text)[1:-1], json.dumps(text)[1:-1]}

    def scrub(self, text: str, catalog: Catalog | None = None, nearby: Iterable[Resource] = ()) -> str:
        secrets = self._texts.union(sensitive_texts(catalog, nearby)) if catalog else self._texts
        if text and text in secrets:
            return MASK
        found = [secret for secret in secrets if len(secret) >= SHORTEST_EMBEDDED and secret in text]
        for secret in sorted(found, key=lambda secret: (-len(secret), secret)):
            text = text.replace(secret, MASK)
        return text

    def mask(self, value: Json) -> Json:
        if isinstance(value, str):
            return self.scrub(value)
        if isinstance(value, dict):
            return {self.scrub(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        return MASK if isinstance(value, int | float) and str(value) in self._texts else value
