"""The model's tables. Values are kept encoded, so a reload sees only what was stored."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.msgpack import encode

from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import COMMAND
from stoker_store.formats.encoding import decode
from stoker_store.formats.versions import CURRENT_FORMAT
from stoker_store.tasks.model import TaskHint
from stoker_store.tasks.rows import decrypt_attempts


class PlainVault(Vault):
    """Encodes values in the current format, and saves the time that encrypting them would take."""

    def __init__(self):
        self.write_format = CURRENT_FORMAT

    def encrypt(self, column, key, value):
        return encode(value)

    def decrypt(self, column, key, blob):
        return decode(0, blob, column.type)

    def is_larger_than(self, column, key, blob, size):
        return len(blob) > size


VAULT = PlainVault()


@dataclass(slots=True)
class LeaseRow:
    """A row of `leases`."""

    id: int
    service: str
    expires_at: float | None = None
    """None while its holder renews it."""
    ended: bool = False
    reaped: bool = False
    suspect: object = None
    """The key of an executor's suspect attempt, or the id of a planner's suspect tree."""

    def has_expired(self, now):
        return self.expires_at is not None and self.expires_at <= now


@dataclass(slots=True)
class AttemptRow:
    """A row of `attempts`."""

    root_id: str
    task_id: int
    project: str
    type: str
    pool: str
    detached: bool
    deadline: float
    task: bytes
    due_at: float
    expects_message: bool = False
    lease: int | None = None
    attempt: int = 1
    checkpoint: bytes | None = None
    cancelled: bool = False
    unsure: bool = False
    failures: int = 0
    losses: int = 0
    kills: int = 0

    @property
    def key(self):
        return self.root_id, self.task_id

    def to_record(self):
        return {name: getattr(self, name) for name in self.__slots__}

    def to_hint(self):
        return TaskHint(self.root_id, self.task_id, self.project, self.type, self.pool)

    def to_attempt(self):
        return decrypt_attempts(VAULT, [self.to_record()])[0]


class InputRow(NamedTuple):
    """A row of `commands` or of `outcomes`."""

    at: float
    body: bytes
    revision: int | None = None


class SnapshotRow(NamedTuple):
    """A row of `snapshots`."""

    status: str
    revision: int | None
    body: bytes


@dataclass(slots=True)
class TreeTables:
    """One tree's row in `roots`, and its rows in the other tables."""

    root_id: str
    project: str
    stacks: dict
    """The depth, the creation time and the body of each stack, by id."""
    owner: int | None = None
    version: int = 0
    locked: bool = False
    """Whether another transaction holds the root's row."""
    working: bool = False
    wake_at: float | None = None
    state: bytes | None = None
    taken: int = 0
    last_operation: int = 0
    published: int = 0
    planner_losses: int = 0
    needed_revisions: list = field(default_factory=list)
    revisions: dict = field(default_factory=dict)
    commands: list = field(default_factory=list)
    resources: dict = field(default_factory=dict)
    attempts: dict = field(default_factory=dict)
    outcomes: dict = field(default_factory=dict)
    kept_ids: dict = field(default_factory=dict)
    """The physical id that each uncertain or retried create ended with, by task id."""
    events: list = field(default_factory=list)
    snapshots: list = field(default_factory=list)

    @property
    def has_unread_commands(self):
        return self.taken < len(self.commands)

    @property
    def oldest_input_at(self):
        """When the first unread command or the first outcome was stored, or None if there is neither."""
        rows = self.commands[self.taken : self.taken + 1]
        if self.outcomes:
            rows.append(self.outcomes[min(self.outcomes)])
        return min((row.at for row in rows), default=None)

    def add_command(self, command, now):
        body = VAULT.encrypt(COMMAND, (), command)
        self.commands.append(InputRow(now, body, command.revision))
        if command.action and command.stack_id == self.root_id:
            self.last_operation = command.number


class Tables:
    """The leases, and the tables of every tree."""

    def __init__(self, clock):
        self.clock = clock
        self.leases, self.trees = {}, {}

    def add_tree(self, root_id, project):
        self.trees[root_id] = TreeTables(root_id, project, {root_id: (0, 0, None)})
        return self.trees[root_id]

    def open_lease(self, service):
        lease = self.leases[len(self.leases) + 1] = LeaseRow(len(self.leases) + 1, service)
        return lease

    def is_live(self, lease_id):
        lease = self.leases.get(lease_id)
        return lease is not None and not lease.ended and not lease.has_expired(self.clock.now)

    def attempts(self):
        """Return the attempts of all trees."""
        return [row for tree in self.trees.values() for row in tree.attempts.values()]
