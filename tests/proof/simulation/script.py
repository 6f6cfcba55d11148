"""What one seed decides before its run starts: the requests, and how often each kind of fault strikes."""

from dataclasses import dataclass, replace
from random import Random

from tests.proof.simulation.model import GIVEN, GROUPS, TYPES, Brief, Node, repaired, walk

POLICIES = ("deferred", "background", "eager", "delete_first")
LONG_TIMEOUT = 7200


@dataclass(frozen=True, repr=False)
class Request(Brief):
    kind: str
    """A command's kind, or `up` or `down` for a scaling signal, or `nested` for a nested stack's update."""
    tree: tuple = ()
    delay: float | None = None
    """Seconds after the request before; None waits for the stack to be at rest."""
    rollback: bool = False
    timeout: float = LONG_TIMEOUT
    pick: int = 0
    """Chooses among the resources that it could be sent to."""


@dataclass(frozen=True, repr=False)
class Weather(Brief):
    """Each rate is the chance of that fault, at each place where it can strike."""

    executor_faults: float = 0
    planner_faults: float = 0
    reloads: float = 0
    message_faults: float = 0
    passing_errors: float = 0
    lasting_errors: float = 0
    hangs: float = 0
    slow_requests: float = 0
    action_seconds: float = 0
    parks: float = 0
    quota: int | None = None
    ignores_tokens: bool = False
    budget: int = 2000


@dataclass(frozen=True, repr=False)
class Script(Brief):
    requests: tuple
    weather: Weather = Weather()
    seed: int = 0


def draw(seed):
    random = Random(seed)
    author = _Author(random)
    tree = author.tree()
    requests = [author.request("create", tree)]
    for _ in range(random.choice((0, 1, 1, 1, 2, 2, 2, 3, 3, 5))):
        kind = author.next_kind(tree)
        if kind in ("update", "nested"):
            earlier = [request.tree for request in requests if request.tree]
            tree = random.choice(earlier) if earlier and random.random() < 0.15 else author.edited(tree)
        requests.append(author.request(kind, tree if kind in ("update", "nested") else ()))
        if kind == "update" and random.random() < 0.2:
            requests.append(author.request(random.choice(("rollback", "rollback", "cancel"))))
    if random.random() < 0.12:
        requests.append(author.request("delete"))
    return Script(tuple(requests), _weather(random, author.names), seed)


def _weather(random, size):
    def sometimes(chance, *values):
        return random.choice(values) if random.random() < chance else 0

    return Weather(
        executor_faults=sometimes(0.6, 0.01, 0.03, 0.1),
        planner_faults=sometimes(0.5, 0.02, 0.05, 0.15),
        reloads=sometimes(0.2, 0.1, 0.3, 1 if size < 8 else 0.1),
        message_faults=sometimes(0.5, 0.1, 0.4),
        passing_errors=sometimes(0.3, 0.03, 0.15),
        lasting_errors=sometimes(0.45, 0.03, 0.1, 0.2),
        hangs=sometimes(0.08, 0.05),
        slow_requests=sometimes(0.3, 0.05, 0.2),
        action_seconds=sometimes(0.7, 0.5, 2, 8),
        parks=sometimes(0.15, 0.5),
        quota=sometimes(0.08, size, size + 1, size + 3) or None,
        ignores_tokens=random.random() < 0.5,
        budget=sometimes(0.15, 1, 3, 10) or 2000,
    )


class _Author:
    """Each seed leaves some features out, so that the others meet more often."""

    def __init__(self, random):
        self.random, self.names = random, 0
        self.policies = random.choice(([], [], ["eager"], POLICIES[:3], POLICIES[:3], POLICIES, POLICIES[3:]))
        self.leaves = random.choice((["box"], ["box"], ["box", "disk"], list(TYPES)))
        self.containers = random.choice(([], ["stack"], ["stack"], GROUPS, ["scaling"], ["stack", *GROUPS]))
        self.reorders = random.random() < 0.15
        self.scale = 8 if random.random() < 0.002 else 2 if random.random() < 0.04 else 1

    def chance(self, chance):
        return self.random.random() < chance

    def tree(self):
        return repaired(self.nodes(0, self.random.randint(2, 3 * self.scale)))

    def nodes(self, depth, count):
        nodes = []
        for _ in range(count):
            nodes.append(self.node(depth, nodes))
        return tuple(nodes)

    def references(self, depth, earlier, chance):
        names = [node.name for node in earlier[-4:]] + [GIVEN] * bool(depth)
        return tuple(name + "*" * self.chance(0.12) for name in names if self.chance(chance))

    def policy(self):
        return self.random.choice(self.policies) if self.policies and self.chance(0.5) else None

    def node(self, depth, earlier, member=False):
        random = self.random
        self.names += 1
        name, uses = f"r{self.names}", self.references(depth, earlier, 0.55)
        kinds = [kind for kind in self.containers if kind == "stack" or not member]
        cleanup = None if member else self.policy()
        if not (kinds and self.chance((0.25 if earlier else 0.7, 0.22, 0.15, 0.1, 0)[depth])):
            base = self.references(depth, earlier, 0.2)
            after = tuple(node.name for node in earlier[-2:] if self.chance(0.08))
            return Node(name, random.choice(self.leaves), uses=uses, base=base, after=after, cleanup=cleanup)
        kind = random.choice(kinds)
        if kind == "stack":
            children = self.nodes(depth + 1, random.randint(1, 2 + (self.scale > 1)))
            exports = self.references(1, children, 0.7)
            mapped = self.chance(0.3)
            return Node(
                name, kind, uses=uses, cleanup=cleanup, children=children, exports=exports, mapped=mapped
            )
        return Node(
            name,
            kind,
            uses=uses,
            cleanup=cleanup,
            children=(self.node(depth + 1, (), member=True),),
            size=random.randint(1, 2 if depth else 2 * self.scale + self.chance(0.3)),
            batch=random.choice((0, 1, 1, 2)),
            in_service=random.choice((0, 0, 1, 2)),
            pause=random.choice((0, 0, 0, 3)),
        )

    def edited(self, tree):
        for _ in range(self.random.choice((1, 1, 2, 2, 3)) * self.scale):
            tree = repaired(self.edit(tree, 0))
        return tree

    def edit(self, nodes, depth, member=False):
        random, nodes = self.random, list(nodes)
        index = random.randrange(len(nodes)) if nodes else 0
        if not nodes or (not member and self.chance(0.1)):
            nodes.insert(index + self.chance(0.5), self.node(depth, nodes[:index]))
        elif not member and self.chance(0.1):
            del nodes[index]
        elif not member and self.reorders and self.chance(0.4):
            node = nodes.pop(index)
            nodes.append(replace(node, uses=self.references(depth, nodes, 0.7)))
        elif self.chance(0.04):
            nodes[index] = replace(self.node(depth, nodes[:index], member), name=nodes[index].name)
        else:
            nodes[index] = replace(nodes[index], **self.changes(nodes[index], depth, nodes[:index], member))
        return tuple(nodes)

    def changes(self, node, depth, earlier, member):
        if self.chance(0.12):
            return {"uses": self.references(depth, earlier, 0.5)}
        if not member and self.policies and self.chance(0.08):
            return {"cleanup": self.policy()}
        if node.kind in TYPES:
            return {"image": node.image + 1} if self.chance(0.7) else {"value": node.value + 1}
        if node.kind in GROUPS and self.chance(0.35):
            return {"size": max(0, node.size + self.random.choice((-2, -1, -1, 1, 1, 2)))}
        if node.kind == "stack" and self.chance(0.12):
            return {"mapped": self.chance(0.3), "exports": self.references(1, node.children, 0.7)}
        return {"children": self.edit(node.children, depth + 1, node.kind in GROUPS)}

    def next_kind(self, tree):
        if any(node.kind == "scaling" for node in walk(tree)) and self.chance(0.45):
            return self.random.choice(("up", "down"))
        if any(node.kind == "stack" for node in tree) and self.chance(0.08):
            return "nested"
        return self.random.choice(("check", "suspend", "resume", "mark")) if self.chance(0.08) else "update"

    def request(self, kind, tree=()):
        random = self.random
        hurried = kind in ("rollback", "cancel", "delete") or self.chance(0.35)
        delay = round(random.expovariate(1) * random.choice((0.05, 0.3, 3)), 3) if hurried else None
        timeout = random.choice((0.2, 2, 10)) if self.chance(0.04) else LONG_TIMEOUT
        return Request(
            kind, tree, delay, bool(tree) and self.chance(0.3), timeout, 0 if tree else random.randrange(6)
        )
