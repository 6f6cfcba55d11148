"""Makes a failing script as small as it can while the same guarantee still breaks."""

from dataclasses import MISSING, fields, replace

from tests.proof.simulation.model import repaired, walk
from tests.proof.simulation.script import Weather
from tests.proof.simulation.user import play

_OTHER_TIMINGS = 3
"""A smaller script draws its faults at other moments, so each gets a few tries."""


def shrink(script):
    guarantee = play(script).violation.args[0]

    def failing(candidate):
        for seed in (candidate.seed, *range(0 if candidate.weather == Weather() else _OTHER_TIMINGS)):
            violation = play(tried := replace(candidate, seed=seed)).violation
            if violation and violation.args[0] == guarantee:
                return tried
        return None

    shrunk = True
    while shrunk:
        shrunk, position = False, 0
        while position < len(candidates := list(_simpler(script))):
            for candidate in candidates[position:]:
                if smaller := failing(candidate):
                    script, shrunk = smaller, True
                    break
                position += 1
    return script


def _simpler(script):
    requests = script.requests

    def with_request(index, *others):
        return replace(script, requests=(*requests[:index], *others, *requests[index + 1 :]))

    if script.weather != Weather():
        yield replace(script, weather=Weather())
    for index in range(len(requests) - 1, 0, -1):
        yield with_request(index)
    if len(requests) > 1 and requests[1].kind == "update":
        yield replace(script, requests=(replace(requests[1], kind="create"), *requests[2:]))
    nodes = dict.fromkeys(node for request in requests for node in walk(request.tree))
    for name in dict.fromkeys(node.name for node in nodes):
        yield _edited(script, name, None)
    for change in _resets(script.weather):
        yield replace(script, weather=replace(script.weather, **change))
    for index, request in enumerate(requests):
        for change in _resets(request, but=("tree",)):
            yield with_request(index, replace(request, **change))
    for node in nodes:
        for change in _resets(node, but=("children",) if not node.children else ("children", "kind", "size")):
            yield _edited(script, node.name, change)
        if node.size > 1:
            yield _edited(script, node.name, {"size": node.size - 1}, node)


def _resets(value, but=()):
    for field in fields(value):
        if field.default not in (MISSING, getattr(value, field.name)) and field.name not in but:
            yield {field.name: field.default}


def _edited(script, name, change, only=None):
    """Changes the nodes of that name in all the trees or, with no change, removes them."""

    def edit(nodes):
        for node in nodes:
            if node.name != name or only not in (None, node):
                yield replace(node, children=tuple(edit(node.children)))
            elif change and not ("kind" in change and node.children):
                yield replace(node, **change)
            elif change:
                yield node

    requests = (replace(request, tree=repaired(edit(request.tree))) for request in script.requests)
    return replace(script, requests=tuple(requests))
