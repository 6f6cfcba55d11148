"""Tests the DOT and Mermaid output of `stoker stack graph`, above all how it escapes names."""

import re
import subprocess
from xml.etree import ElementTree

import pytest

from stoker_cli.client.graph_formats import ResourceGraph, dot_lines, mermaid_lines
from stoker_cli.client.screen import escape_controls
from tests.support.programs import program

HOSTILE_NAMES = [
    'a"]; evil -> worse [label="',
    "back\\",
    "\\N \\G \\l",
    "<b>bold</b> &amp; &#65;",
    "x\nclick n1 call alert()",
    '%%{init: {"theme": "dark"}}%%',
    "`**markdown**`",
    "#quot; end",
    "_emphasis_ 数据",
]


def node(id, name, stack_id, **fields):
    """Return a node as the API's graph route gives it."""
    defaults = {"type": "T", "status": "CREATE_COMPLETE", "nested_id": None, "depends_on": [], "path": name}
    return {"id": id, "name": name, "stack_id": stack_id, **defaults, **fields}


def graph_with_name(name, depth=None):
    """Return a graph in which a container, its one resource and that resource's type all have this name."""
    nodes = [
        node(1, name, "root", nested_id="inner"),
        node(2, name, "inner", type=name),
        node(3, "dependent", "root", depends_on=[name, "removed"], status="CREATE_FAILED"),
    ]
    return ResourceGraph({"stack": {"id": "root", "name": "shop"}, "nodes": nodes}, depth)


@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_graphviz_draws_a_name_as_exactly_that_text(name):
    drawn = subprocess.run(
        [program("dot", "graphviz"), "-Tsvg"],
        input="\n".join(dot_lines(graph_with_name(name))),
        capture_output=True,
        text=True,
    )

    assert (drawn.returncode, drawn.stderr) == (0, "")
    picture = ElementTree.fromstring(drawn.stdout)
    texts = [text.text for text in picture.findall(".//{*}text")]
    assert sorted(texts) == sorted([escape_controls(name)] * 4 + ["T", "T", "dependent"])
    assert [edge.text for edge in picture.findall(".//{*}g[@class='edge']/{*}title")] == ["n1->n3"]


@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_a_mermaid_label_holds_only_plain_characters_and_codes(name):
    lines = list(mermaid_lines(graph_with_name(name)))

    label = re.fullmatch(r'  subgraph n1\["((?:[^\W_]|[ .-]|#\d+;)+)"\]', lines[1])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == escape_controls(name)
    assert lines[3:6] == ["  end", '  n3["dependent<br>T"]:::failed', "  n1 --> n3"]


def test_depth_leaves_nested_stacks_folded():
    assert [each["id"] for each in graph_with_name("web", depth=0).nodes] == [1, 3]


def test_a_label_cannot_set_mermaids_direction():
    assert "direction TB" not in "".join(mermaid_lines(graph_with_name("direction TB")))
