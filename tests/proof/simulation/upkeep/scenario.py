"""Generates a scenario in which plans, drift, scans and other requests compete."""

from dataclasses import replace
from random import Random

from tests.proof.simulation.scenario import Generator, Scenario, generate_fault_profile
from tests.proof.simulation.tree_model import GROUP_KINDS, walk

_KINDS = {
    "plan": 5,
    "update": 2,
    "edit by hand": 4,
    "delete by hand": 5,
    "scan": 8,
    "check": 1,
    "delete": 0.3,
}


def generate_scenario(seed):
    """Return a create, followed by random requests, changes by hand and scans, with random faults."""
    random = Random(f"upkeep {seed}")
    generator = Generator(random, may_be_large=False)
    generator.features &= {"secrets"}
    generator.has_hangs, protects = False, random.choice((0, 0, 0.15, 0.4))
    tree = _with_protection(generator.new_tree(), random, protects)
    requests = [generator.new_request("create", tree)]
    for _ in range(random.randint(2, 9)):
        scales = any(node.kind == "scaling" for node in walk(tree))
        weights = _KINDS | dict.fromkeys(("up", "down"), 1.5 * scales)
        (kind,) = random.choices(list(weights), list(weights.values()))
        if kind in ("plan", "update"):
            tree = generator.edit_tree(tree) if random.random() < 0.8 else tree
            tree = _with_protection(tree, random, protects / 3)
        requests.append(generator.new_request(kind, tree if kind in ("plan", "update") else ()))
        if kind == "plan":
            between = ["scan", "delete by hand", "check", *["up"] * scales]
            requests += map(generator.new_request, random.sample(between, random.choice((0, 0, 0, 1))))
            requests.append(replace(generator.new_request("apply"), rollback=random.random() < 0.3))
        elif kind.endswith("by hand") and random.random() < 0.6:
            requests.append(generator.new_request("scan"))
    faults = generate_fault_profile(random, generator)
    faults = replace(faults, quota=None, one_way_disks=False, surprises=random.choice((0, 0, 0.3)))
    return Scenario(tuple(requests), faults, seed, upkeep=True)


def _with_protection(nodes, random, rate, are_members=False):
    """Return the nodes with `protect` set or removed on some, and with no background clean-up."""
    changed = []
    for node in nodes:
        protect = node.protect
        if not are_members and random.random() < rate:
            protect = random.choice((True, True, True, None, False))
        children = _with_protection(node.children, random, rate, node.kind in GROUP_KINDS)
        cleanup = None if node.cleanup == "background" else node.cleanup
        changed.append(replace(node, protect=protect, children=children, cleanup=cleanup))
    return tuple(changed)


def without_protection(nodes, are_members=False):
    """Return the nodes with `protect: false` on each that can have it."""
    return tuple(
        replace(
            node,
            protect=None if are_members else False,
            children=without_protection(node.children, node.kind in GROUP_KINDS),
        )
        for node in nodes
    )
