"""Reduces a failing scenario to a small one that violates the same guarantee."""

from dataclasses import MISSING, fields, replace

from tests.proof.simulation.run import run_scenario
from tests.proof.simulation.scenario import FaultProfile
from tests.proof.simulation.tree_model import make_valid, walk

_EXTRA_SEEDS = 3
"""A smaller scenario has its faults at other moments, so each candidate is also tried with other seeds."""


def shrink(scenario):
    """Apply one simplification after another, until none keeps the violation."""
    guarantee = run_scenario(scenario).violation.guarantee

    def with_failing_seed(candidate):
        """Return the candidate with a seed under which it violates the same guarantee, or None."""
        for seed in (candidate.seed, *range(0 if candidate.faults == FaultProfile() else _EXTRA_SEEDS)):
            violation = run_scenario(seeded := replace(candidate, seed=seed)).violation
            if violation and violation.guarantee == guarantee:
                return seeded
        return None

    made_progress = True
    while made_progress:
        made_progress, position = False, 0
        while position < len(candidates := list(_simplifications(scenario))):
            for candidate in candidates[position:]:
                if smaller := with_failing_seed(candidate):
                    scenario, made_progress = smaller, True
                    break
                position += 1
    return scenario


def _simplifications(scenario):
    """Yield the scenarios that are simpler by one change, with the largest changes first."""
    requests = scenario.requests

    def replace_request(index, *replacements):
        return replace(scenario, requests=(*requests[:index], *replacements, *requests[index + 1 :]))

    if scenario.faults != FaultProfile():
        yield replace(scenario, faults=FaultProfile())
    if scenario.second_tenant:
        yield replace(scenario, second_tenant=())
    for index in range(len(requests) - 1, 0, -1):
        yield replace_request(index)
    if len(requests) > 1 and requests[1].kind == "update":
        yield replace(scenario, requests=(replace(requests[1], kind="create"), *requests[2:]))
    nodes = dict.fromkeys(node for request in requests for node in walk(request.tree))
    for name in dict.fromkeys(node.name for node in nodes):
        yield _edit_nodes(scenario, name, None)
    for change in _resets_to_default(scenario.faults):
        yield replace(scenario, faults=replace(scenario.faults, **change))
    for index, request in enumerate(requests):
        for change in _resets_to_default(request, keep=("tree",)):
            yield replace_request(index, replace(request, **change))
    for node in nodes:
        keep = ("children", "kind", "size") if node.children else ("children",)
        for change in _resets_to_default(node, keep):
            yield _edit_nodes(scenario, node.name, change)
        if node.size > 4:
            yield _edit_nodes(scenario, node.name, {"size": node.size // 4, "batch": 1, "in_service": 0})
        if node.size > 1:
            yield _edit_nodes(scenario, node.name, {"size": node.size - 1}, only=node)


def _resets_to_default(instance, keep=()):
    """Yield a change for each field of a dataclass that differs from its default."""
    for field in fields(instance):
        if field.default not in (MISSING, getattr(instance, field.name)) and field.name not in keep:
            yield {field.name: field.default}


def _edit_nodes(scenario, name, change, only=None):
    """Change the nodes with this name in every request, or remove them if `change` is None.

    With `only`, just the nodes that are equal to that node are changed.
    """

    def edit(nodes):
        for node in nodes:
            if node.name != name or only not in (None, node):
                yield replace(node, children=tuple(edit(node.children)))
            elif change and not ("kind" in change and node.children):
                yield replace(node, **change)
            elif change:
                yield node

    requests = (replace(request, tree=make_valid(edit(request.tree))) for request in scenario.requests)
    return replace(scenario, requests=tuple(requests))
