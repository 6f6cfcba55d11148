"""`stack resources` and `stack graph`: print the resources of a stack and of its nested stacks."""

from collections.abc import Iterator

from stoker_cli.client.graph_formats import ResourceGraph, dot_lines, mermaid_lines
from stoker_cli.client.screen import Span, status_span
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_OK
from stoker_hot.values import JsonMap


def show_resources(session: CommandSession) -> int:
    """Print the resources as a table, with each nested stack's resources under its container."""
    graph = ResourceGraph(session.api.get(f"{session.stack.url}/graph"), session.args.depth)
    if session.wants_json:
        session.out.json(graph.nodes)
    else:
        session.out.table(["resource", "type", "status", "note"], _table_rows(graph, graph.top_level, None))
    return EXIT_OK


def _table_rows(graph: ResourceGraph, nodes: list[JsonMap], prefix: str | None) -> Iterator[list[Span]]:
    """Yield a row for each node and its descendants. `prefix` draws the branches; None is the top level."""
    for node in nodes:
        last = node is nodes[-1]
        branch = "" if prefix is None else prefix + ("└─ " if last else "├─ ")
        yield [branch + node["name"], (node["type"], "dim"), status_span(node["status"]), _note(node)]
        yield from _table_rows(
            graph, graph.children(node), "" if prefix is None else prefix + ("   " if last else "│  ")
        )


def _note(node: JsonMap) -> str:
    if node["hook"]:
        return f"paused at the hook {node['hook']}"
    if node["status"].endswith("FAILED"):
        return str(node["reason"])
    return "no longer wanted" if node["retired"] else ""


def show_graph(session: CommandSession) -> int:
    """Print the dependency graph as DOT, Mermaid or JSON."""
    graph = ResourceGraph(session.api.get(f"{session.stack.url}/graph"), session.args.depth)
    if session.wants_json:
        edges = [[dependency["path"], dependent["path"]] for dependency, dependent in graph.edges()]
        session.out.json({"nodes": graph.nodes, "edges": edges})
    else:
        lines = mermaid_lines(graph) if session.args.format == "mermaid" else dot_lines(graph)
        session.out.write("".join(line + "\n" for line in lines))
    return EXIT_OK
