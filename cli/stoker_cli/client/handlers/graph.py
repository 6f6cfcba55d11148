"""`stack resources` and `stack graph`: a tree of stacks as text, DOT or Mermaid.

In both graph languages a node's id is a number of ours, and users' text appears only in labels.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from stoker_cli.client.errors import OK
from stoker_cli.client.screen import Span, status, visible
from stoker_cli.client.session import Session
from stoker_hot.values import JsonMap

_FILLS = {"complete": "#d3f3dc", "progress": "#fdeab6", "failed": "#fbd0d0", "waiting": "#ececec"}
# Mermaid finds the statement `direction TB` anywhere in a line, even inside quotes.
_MERMAID_SYNTAX = r"[^\w .-]|_|(?<=direction) "


class Tree:
    """The nodes of the API's graph, by the stack that holds them, down to `depth` levels of nesting."""

    def __init__(self, graph: JsonMap, depth: int | None = None) -> None:
        self.name: str = graph["stack"]["name"]
        self._held: dict[str, list[JsonMap]] = defaultdict(list)
        for node in graph["nodes"]:
            self._held[node["stack_id"]].append(node)
        self.top = self._held[graph["stack"]["id"]]
        self._inside: dict[int, list[JsonMap]] = {}
        self.nodes = list(self._descend(self.top, depth))

    def _descend(self, nodes: list[JsonMap], depth: int | None) -> Iterator[JsonMap]:
        for node in nodes:
            yield node
            if node["nested_id"] and depth != 0:
                self._inside[node["id"]] = self._held[node["nested_id"]]
                yield from self._descend(self.inside(node), None if depth is None else depth - 1)

    def inside(self, node: JsonMap) -> list[JsonMap]:
        return self._inside.get(node["id"], [])

    def edges(self) -> Iterator[tuple[JsonMap, JsonMap]]:
        """From what is needed to what needs it: the order of a create."""
        named = {(node["stack_id"], node["name"]): node for node in self.nodes}
        for node in self.nodes:
            for name in node["depends_on"]:
                if needed := named.get((node["stack_id"], name)):
                    yield needed, node


def resources(session: Session) -> int:
    tree = Tree(session.api.get(f"{session.stack.url}/graph"), session.args.depth)
    if session.wants_json:
        session.out.json(tree.nodes)
    else:
        session.out.table(["resource", "type", "status", "note"], _rows(tree, tree.top, None))
    return OK


def _rows(tree: Tree, nodes: list[JsonMap], margin: str | None) -> Iterator[list[Span]]:
    for node in nodes:
        last = node is nodes[-1]
        branch = "" if margin is None else margin + ("└─ " if last else "├─ ")
        yield [branch + node["name"], (node["type"], "dim"), status(node["status"]), _note(node)]
        yield from _rows(
            tree, tree.inside(node), "" if margin is None else margin + ("   " if last else "│  ")
        )


def _note(node: JsonMap) -> str:
    if node["hook"]:
        return f"paused at the hook {node['hook']}"
    if node["status"].endswith("FAILED"):
        return str(node["reason"])
    return "no longer wanted" if node["retired"] else ""


def graph(session: Session) -> int:
    answer = session.api.get(f"{session.stack.url}/graph")
    tree = Tree(answer, session.args.depth)
    if session.wants_json:
        session.out.json({"nodes": tree.nodes, "edges": [[a["path"], b["path"]] for a, b in tree.edges()]})
    else:
        lines = mermaid(tree) if session.args.format == "mermaid" else dot(tree)
        session.out.write("".join(line + "\n" for line in lines))
    return OK


def _state(node: JsonMap) -> str:
    if node["status"].startswith("INIT"):
        return "waiting"
    return str(node["status"]).rpartition("_")[2].lower()


def _dot_string(*lines: str) -> str:
    """Graphviz reads HTML entities even in a quoted label, so `&` needs escaping too."""
    escaped = (
        visible(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def dot(tree: Tree) -> Iterator[str]:
    def declare(nodes: list[JsonMap], indent: str) -> Iterator[str]:
        for node in nodes:
            label = _dot_string(node["name"], node["type"])
            box = f'n{node["id"]} [label={label}, fillcolor="{_FILLS[_state(node)]}"];'
            if not tree.inside(node):
                yield indent + box
                continue
            yield f"{indent}subgraph cluster_{node['id']} {{"
            yield f"{indent}  label={_dot_string(node['path'])};"
            yield f"{indent}  {box}"
            yield from declare(tree.inside(node), indent + "  ")
            yield indent + "}"

    yield f"digraph {_dot_string(tree.name)} {{"
    yield "  rankdir=LR;"
    yield '  node [shape=box, style="rounded,filled"];'
    yield from declare(tree.top, "  ")
    yield from (f"  n{needed['id']} -> n{user['id']};" for needed, user in tree.edges())
    yield "}"


def _mermaid_string(*lines: str) -> str:
    """Mermaid reads HTML, Markdown and directives in a label, so all but plain characters become codes."""
    escaped = (re.sub(_MERMAID_SYNTAX, lambda found: f"#{ord(found[0])};", visible(line)) for line in lines)
    return '"' + ("<br>".join(escaped) or " ") + '"'


def mermaid(tree: Tree) -> Iterator[str]:
    def declare(nodes: list[JsonMap], indent: str) -> Iterator[str]:
        for node in nodes:
            if tree.inside(node):
                yield f"{indent}subgraph n{node['id']}[{_mermaid_string(node['name'])}]"
                yield from declare(tree.inside(node), indent + "  ")
                yield indent + "end"
            else:
                yield f"{indent}n{node['id']}[{_mermaid_string(node['name'], node['type'])}]:::{_state(node)}"

    yield "flowchart LR"
    yield from declare(tree.top, "  ")
    yield from (f"  n{needed['id']} --> n{user['id']}" for needed, user in tree.edges())
    yield from (f"  classDef {state} fill:{fill},color:#111" for state, fill in _FILLS.items())
