"""What the steps of a migration take, note about a stack, and report."""

from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from stoker_cli.client.api import ApiClient, StackRef
from stoker_cli.client.errors import ClientError
from stoker_cli.client.heat_export.held_urls import HeldUrl
from stoker_cli.client.screen import Screen
from stoker_hot.values import JsonMap


class Notes(Struct):
    """What Stoker's API keeps about an import, for later runs and steps."""

    heat_fingerprint: str = ""
    copy_fingerprint: str = ""
    urls: list[HeldUrl] = []
    warnings: list[str] = []


class ImportRecord(Struct):
    """An entry of the API's list of imports."""

    origin: str
    id: str
    project: str
    stack_name: str
    state: str
    deleted: bool
    needs_credentials: bool
    notes: JsonMap

    @property
    def stack(self) -> StackRef:
        return StackRef(self.stack_name, self.id)

    @property
    def is_verified(self) -> bool:
        return self.state not in ("copied", "abandoned")

    def read_notes(self) -> Notes:
        """Return the notes. Any member of the project can write them, so they are checked."""
        try:
            return msgspec.convert(self.notes, Notes)
        except msgspec.ValidationError as error:
            raise ClientError(f"the notes of its import cannot be read: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Job:
    """One stack to act on, with a client for its project in each engine."""

    stack: StackRef
    """The stack in Heat for a survey or a move, and in Stoker for the later steps."""
    heat: ApiClient
    stoker: ApiClient
    record: ImportRecord | None
    new_name: str | None = None
    hidden_values: JsonMap = field(default_factory=dict)
    screen: Screen | None = None
    """Where to show the events of Stoker's operations, if anywhere."""

    def save(self, origin: str, state: str, notes: Notes | None = None) -> None:
        """Store the import's state in Stoker, and its notes if some are given."""
        self.stoker.request(
            "PATCH", f"/imports/{origin}", {"state": state, "notes": msgspec.to_builtins(notes)}
        )

    def verified_record(self) -> ImportRecord:
        if self.record is None or not self.record.is_verified:
            raise ClientError("it has no verified import", "Import it first.")
        return self.record


class Result(Struct, kw_only=True):
    """One stack's entry in the report."""

    outcome: str
    name: str = ""
    project: str = ""
    origin: str | None = None
    """The stack's id in Heat."""
    id: str | None = None
    """The stack's id in Stoker."""
    failed: bool = False
    reasons: list[str] = []
    needs_credentials: bool = False
    urls: list[HeldUrl] = []
    warnings: list[str] = []

    @classmethod
    def of(cls, outcome: str, record: ImportRecord, notes: Notes | None = None) -> "Result":
        """Return the result for an imported stack, with what its notes say."""
        notes = notes or record.read_notes()
        return cls(
            outcome=outcome,
            id=record.id,
            needs_credentials=record.needs_credentials and not record.deleted,
            urls=notes.urls,
            warnings=notes.warnings,
        )


def explain(error: ClientError) -> str:
    """Return an error with its hints, as one reason."""
    return " ".join([str(error).rstrip(".") + ".", *error.hints])
