"""Renders the API's resource graph in the DOT and Mermaid languages.

In both languages a node's id is the resource's numeric id, so a user's text appears only in escaped labels.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from stoker_cli.client.screen import escape_controls
from stoker_hot.values import JsonMap

_FILL_COLOURS = {"complete": "#d3f3dc", "progress": "#fdeab6", "failed": "#fbd0d0", "waiting": "#ececec"}
# Mermaid finds the statement `direction TB` anywhere in a line, even inside quotes.
_MERMAID_UNSAFE = r"[^\w .-]|_|(?<=direction) "


class ResourceGraph:
    """The resources of a stack and of its nested stacks, down to `depth` levels of nesting."""

    def __init__(self, response: JsonMap, depth: int | None = None) -> None:
        self.name: str = response["stack"]["name"]
        self._nodes_by_stack: dict[str, list[JsonMap]] = defaultdict(list)
        for node in response["nodes"]:
            self._nodes_by_stack[node["stack_id"]].append(node)
        self.top_level = self._nodes_by_stack[response["stack"]["id"]]
        self._children: dict[int, list[JsonMap]] = {}
        self.nodes = list(self._expand(self.top_level, depth))

    def _expand(self, nodes: list[JsonMap], depth: int | None) -> Iterator[JsonMap]:
        """Yield the nodes depth first, and record the children of each container that is within `depth`."""
        for node in nodes:
            yield node
            if node["nested_id"] and depth != 0:
                self._children[node["id"]] = self._nodes_by_stack[node["nested_id"]]
                yield from self._expand(self.children(node), None if depth is None else depth - 1)

    def children(self, node: JsonMap) -> list[JsonMap]:
        """Return the resources of a container's nested stack, or none if it is beyond the depth."""
        return self._children.get(node["id"], [])

    def edges(self) -> Iterator[tuple[JsonMap, JsonMap]]:
        """Yield each pair of a dependency and its dependent, which is the order of a create."""
        by_name = {(node["stack_id"], node["name"]): node for node in self.nodes}
        for node in self.nodes:
            for name in node["depends_on"]:
                if dependency := by_name.get((node["stack_id"], name)):
                    yield dependency, node


def _fill_state(node: JsonMap) -> str:
    """Return a node's key in `_FILL_COLOURS`."""
    if node["status"].startswith("INIT"):
        return "waiting"
    return str(node["status"]).rpartition("_")[2].lower()


def _dot_string(*lines: str) -> str:
    """Quote lines as one DOT string. `&` is escaped too, because Graphviz reads HTML entities in labels."""
    escaped = (
        escape_controls(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def dot_lines(graph: ResourceGraph) -> Iterator[str]:
    """Yield the graph in Graphviz's DOT language, with each nested stack as a cluster."""

    def declare(nodes: list[JsonMap], indent: str) -> Iterator[str]:
        for node in nodes:
            label = _dot_string(node["name"], node["type"])
            box = f'n{node["id"]} [label={label}, fillcolor="{_FILL_COLOURS[_fill_state(node)]}"];'
            if not graph.children(node):
                yield indent + box
                continue
            yield f"{indent}subgraph cluster_{node['id']} {{"
            yield f"{indent}  label={_dot_string(node['path'])};"
            yield f"{indent}  {box}"
            yield from declare(graph.children(node), indent + "  ")
            yield indent + "}"

    yield f"digraph {_dot_string(graph.name)} {{"
    yield "  rankdir=LR;"
    yield '  node [shape=box, style="rounded,filled"];'
    yield from declare(graph.top_level, "  ")
    yield from (f"  n{dependency['id']} -> n{dependent['id']};" for dependency, dependent in graph.edges())
    yield "}"


def _mermaid_string(*lines: str) -> str:
    """Quote lines as one Mermaid label.

    Mermaid reads HTML, Markdown and directives in a label, so all but plain characters become numeric codes.
    """
    escaped = (
        re.sub(_MERMAID_UNSAFE, lambda match: f"#{ord(match[0])};", escape_controls(line)) for line in lines
    )
    return '"' + ("<br>".join(escaped) or " ") + '"'


def mermaid_lines(graph: ResourceGraph) -> Iterator[str]:
    """Yield the graph as a Mermaid flowchart, with each nested stack as a subgraph."""

    def declare(nodes: list[JsonMap], indent: str) -> Iterator[str]:
        for node in nodes:
            if graph.children(node):
                yield f"{indent}subgraph n{node['id']}[{_mermaid_string(node['name'])}]"
                yield from declare(graph.children(node), indent + "  ")
                yield indent + "end"
            else:
                label = _mermaid_string(node["name"], node["type"])
                yield f"{indent}n{node['id']}[{label}]:::{_fill_state(node)}"

    yield "flowchart LR"
    yield from declare(graph.top_level, "  ")
    yield from (f"  n{dependency['id']} --> n{dependent['id']}" for dependency, dependent in graph.edges())
    yield from (f"  classDef {state} fill:{fill},color:#111" for state, fill in _FILL_COLOURS.items())
