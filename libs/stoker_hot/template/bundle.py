"""The stored form of one revision of a stack: its template, files and environment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from stoker_hot.diagnostics.errors import Diagnostic
from stoker_hot.values import JsonMap

_FORMAT: Final = 1


@dataclass(frozen=True)
class Bundle:
    template: str | JsonMap
    files: dict[str, str] = field(default_factory=dict)
    environment: JsonMap = field(default_factory=dict)
    """Merged, with the final `parameters`. The operator's environment is kept apart, under `global`."""
    name: str = "template"
    """The template's file name or URL."""
    warnings: Sequence[Diagnostic] = field(default=(), compare=False)
    """What merging had to say. Validation passes it on, and it is not stored."""
    parent: JsonMap = field(default_factory=dict)
    """In a revision sent straight to a nested stack, what it has from above: `facade` and `secrets`."""

    def to_json(self) -> JsonMap:
        parts = {"template": self.template, "files": self.files, "environment": self.environment}
        parent = {"parent": self.parent} if self.parent else {}
        return {"format": _FORMAT, "name": self.name, **parts, **parent}

    @classmethod
    def from_json(cls, stored: JsonMap) -> "Bundle":
        parts = (stored["template"], stored["files"], stored["environment"], stored.get("name", "template"))
        return cls(*parts, parent=stored.get("parent", {}))
