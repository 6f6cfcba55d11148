"""The stored form of one revision of a stack: its template, files and environment."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from stoker_hot.diagnostics.errors import Diagnostic, DocumentPath
from stoker_hot.syntax.source import SourceFile
from stoker_hot.values import JsonMap

_FORMAT: Final = 1


@dataclass(frozen=True)
class Bundle:
    """Everything that a user supplied for one revision of a stack."""

    template: str | JsonMap
    files: dict[str, str] = field(default_factory=dict)
    environment: JsonMap = field(default_factory=dict)
    """The merged environment, with the final `parameters`. The operator's environment is under `global`."""
    name: str = "template"
    """The template's file name or URL."""
    warnings: Sequence[Diagnostic] = field(default=(), compare=False)
    """The warnings from merging the environments. Validation reports them, and they are not stored."""
    parent: JsonMap = field(default_factory=dict)
    """For an update sent directly to a nested stack: the `facade` and `secrets` from its parent."""
    sent_files: Collection[str | None] = field(default=(), compare=False)
    """The keys of the files that the current request sent, with None for the template. Not stored."""
    value_sources: Mapping[DocumentPath, SourceFile] = field(default_factory=dict, compare=False)
    """The environment that gave each parameter's value in the current request, by its path. Not stored."""
    schema_versions: dict[str, int] | None = None
    """By type: the schema version that stored templates were written for, if that is not 1.
    None for new templates, which are written for the installed versions."""
    moved_from: Sequence[str] = ()
    """Every `moved_from` in stored templates. Finding those reads all the templates, so it is done once."""
    copy_of: int | None = None
    """The earlier revision that this one repeats. Resources return to the places that they had in it."""

    def to_json(self) -> JsonMap:
        """Return the stored form. Its keys are part of the storage format."""
        parts = {"template": self.template, "files": self.files, "environment": self.environment}
        parent = {"parent": self.parent} if self.parent else {}
        versions = {"schema_versions": self.schema_versions} if self.schema_versions else {}
        moves = {"moved_from": list(self.moved_from)} if self.moved_from else {}
        copy = {"copy_of": self.copy_of} if self.copy_of else {}
        return {"format": _FORMAT, "name": self.name, **parts, **parent, **versions, **moves, **copy}

    @classmethod
    def from_json(cls, stored: JsonMap) -> "Bundle":
        """Rebuild a bundle from the result of `to_json`."""
        parts = (stored["template"], stored["files"], stored["environment"], stored.get("name", "template"))
        return cls(
            *parts,
            parent=stored.get("parent", {}),
            schema_versions=stored.get("schema_versions", {}),
            moved_from=stored.get("moved_from", ()),
            copy_of=stored.get("copy_of"),
        )
