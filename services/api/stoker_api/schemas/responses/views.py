"""The response bodies of the views. Every path in a view is relative to the stack in the URL."""

from dataclasses import dataclass, field
from typing import Literal, NotRequired, TypeAlias, TypedDict

from stoker_converge.model.events import Event

WaitState: TypeAlias = Literal[
    "hook", "planning", "orphaned", "running", "signal", "unserved", "delayed", "queued"
]


class OverviewStack(TypedDict):
    """A stack in the overview."""

    id: str
    name: str
    status: str
    reason: str
    tags: list[str]
    changed_at: float
    needs_credentials: bool


class OverviewResponse(TypedDict):
    """The newest stacks that match a search. `count` includes the matches beyond the limit."""

    stacks: list[OverviewStack]
    count: int


class GraphStack(TypedDict):
    """The stack that a graph belongs to."""

    id: str
    name: str
    status: str


class GraphNode(TypedDict):
    """One generation of a resource. `depends_on` names resources of the same stack."""

    id: int
    stack_id: str
    name: str
    path: str
    type: str
    status: str
    reason: str
    physical_id: str | None
    nested_id: str | None
    retired: bool
    hook: str | None
    depends_on: list[str]


class GraphResponse(TypedDict):
    """Every resource under a stack. The resources of a nested stack follow its container."""

    stack: GraphStack
    nodes: list[GraphNode]


class ProgressResponse(TypedDict):
    """A stack's status, and one page of its events. `waiting` counts the resources that have not started."""

    status: str
    reason: str
    events: list[Event]
    waiting: int
    sequence: int
    more: bool
    began_after: NotRequired[int]


class ExecutorAddress(TypedDict):
    """The host and the process id of an executor."""

    host: str
    pid: int


class WaitingResource(GraphNode):
    """A resource that keeps an operation from ending. `detail` continues a sentence that starts with it."""

    state: WaitState
    detail: str
    attempt: int | None
    executor: ExecutorAddress | None
    deadline_in: float | None


class ExplanationResponse(TypedDict):
    """Why a stack has failed, or what it waits for. The counts include entries that the lists omit."""

    status: str
    reason: str
    rolled_back_after: str | None
    sequence: int
    causes: list[GraphNode]
    cause_count: int
    waits: list[WaitingResource]
    wait_count: int
    unstarted: int
    missing_services: list[str]


@dataclass(slots=True)
class TimelineOperation:
    """One operation on a stack. `status` is its last: a failed update may end as ROLLBACK_COMPLETE."""

    number: int
    action: str
    status: str
    started_at: float
    ended_at: float | None
    first_sequence: int


@dataclass(slots=True)
class TimelineAttempt:
    """One attempt at an action. `lost` means that its executor died."""

    number: int
    started_at: float
    ended_at: float | None = None
    status: str = "IN_PROGRESS"
    lost: bool = False
    reason: str = ""


@dataclass(slots=True)
class TimelineBar:
    """One action on one generation of a resource. `critical` means that it is on the critical path."""

    path: str
    type: str
    action: str
    first_sequence: int
    last_sequence: int
    attempts: list[TimelineAttempt] = field(default_factory=list)
    critical: bool = False
    stack_id: str = ""
    name: str = ""


class TimelineResponse(TypedDict):
    """One operation as bars over time. `bar_count` includes the bars beyond the limit."""

    operation: TimelineOperation | None
    operations: list[TimelineOperation]
    bars: list[TimelineBar]
    bar_count: int
    until: float | None


class ClusterExecutor(TypedDict):
    """An executor whose lease has not been ended. `running` counts its attempts."""

    id: int
    host: str
    pid: int
    pools: list[str]
    capacity: int
    started_at: float
    lease_expires_in: float
    running: int


class ClusterQueue(TypedDict):
    """The attempts of one pool, counted by state. `longest_wait` is in seconds."""

    pool: str
    running: int
    queued: int
    parked: int
    delayed: int
    longest_wait: float


class ClusterReap(TypedDict):
    """A dead executor whose lease a reaper ended, and how many attempts the executor held."""

    id: int
    host: str
    pid: int
    at: float
    attempts: int


class QuarantinedTree(TypedDict):
    """The root stack of a tree that planners cannot load or step."""

    id: str
    name: str
    project: str
    reason: str


class ClusterResponse(TypedDict):
    """The number of live processes of each service, the executors, the queues and recent reaps.

    `quarantined` lists the oldest quarantined trees, and `quarantined_count` counts them all.
    """

    services: dict[str, int]
    executors: list[ClusterExecutor]
    queues: list[ClusterQueue]
    reaps: list[ClusterReap]
    quarantined: list[QuarantinedTree]
    quarantined_count: int
