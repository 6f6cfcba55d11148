"""`stoker validate`, and the gathering of files that the `stack` commands share."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from stoker_cli.gather import gather
from stoker_hot.diagnostics.errors import TemplateError
from tests.hot.kit import Facts, child, root

HEAD = "heat_template_version: 2021-04-16\n"
READS = HEAD + "outputs: {o: {value: {get_file: data}}}\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def stoker(*words, python=()):
    command = [
        sys.executable,
        *python,
        "-c",
        "import sys, stoker_cli.main as m; sys.exit(m.main())",
        "validate",
        *words,
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_each_name_is_read_from_the_folder_of_the_file_that_has_it(write):
    write(
        {
            "app/top.yaml": READS + "resources: {a: {type: 'my lib/a.yaml'}, b: {type: My::B}}",
            "app/data": "top\r\n",
            "app/my lib/a.yaml": READS,
            "app/my lib/data": "a",
            "env/e.yaml": "resource_registry: {My::B: ../b/b.yaml}",
            "b/b.yaml": READS,
            "b/data": b"\xff\xfe",
        }
    )
    top = root(**gather("app/top.yaml", ["env/e.yaml"]))
    read = [scope.outputs(Facts())["o"]["value"] for scope in (top, child(top, "a"), child(top, "b"))]
    assert read == ["top\r\n", "a", base64.b64encode(b"\xff\xfe").decode()]


def test_the_templates_of_groups_chains_and_stack_resources_are_gathered(write):
    resources = {
        "g": {"type": "OS::Heat::ResourceGroup", "properties": {"resource_def": {"type": "g.yaml"}}},
        "c": {"type": "OS::Heat::ResourceChain", "properties": {"resources": ["c.yaml"]}},
        "s": {"type": "OS::Heat::Stack", "properties": {"template": {"get_file": "in/s.yaml"}}},
    }
    top = json.dumps({"heat_template_version": "rocky", "resources": resources})
    write({"top.json": top, "g.yaml": HEAD, "c.yaml": HEAD, "in/s.yaml": READS, "in/data": "inner"})
    body = gather("top.json")
    assert sorted(key.rpartition("/")[2] for key in body["files"]) == ["c.yaml", "data", "g.yaml", "s.yaml"]
    assert child(root(**body), "s").outputs(Facts())["o"]["value"] == "inner"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_template_is_read_as_windows_saves_it(write, encoding):
    write({"t.yaml": f"---\n{HEAD}description: café\n".replace("\n", "\r\n").encode(encoding)})
    assert root(**gather("t.yaml")).description == "café"


def test_an_encoding_that_would_be_a_guess_is_refused_with_its_place(write):
    write({"t.yaml": f"{HEAD}description: café\n".encode("latin-1")})
    with pytest.raises(TemplateError, match=r"t\.yaml:2:17: the byte 0xE9 is not valid UTF-8"):
        gather("t.yaml")


def test_a_missing_or_unreadable_file_is_named(write):
    with pytest.raises(TemplateError, match=r"^nope\.yaml: there is no such file"):
        gather("nope.yaml")
    with pytest.raises(TemplateError, match="it cannot be read"):
        gather(".")


def test_the_command_prints_each_fault_and_fails(write):
    write({"sub/t.yaml": HEAD + "resources:\n  a: {type: in.yaml}\n", "sub/in.yaml": READS})
    done = stoker("sub/t.yaml")
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (1, "")
    assert lines[0].startswith('sub/in.yaml:2:33: output "o": get_file: the file "data" was not found')
    assert lines[-2:] == [
        '  Included from sub/t.yaml:3, resource "a".',
        "The template is not valid: 1 error.",
    ]


def test_the_command_answers_in_json_and_a_warning_does_not_fail_it(write):
    write(
        {
            "t.yaml": HEAD + "parameters: {p: {type: number}, q: {type: string}}",
            "e.yaml": "parameters: {p: x, q: no}",
        }
    )
    done = stoker("t.yaml", "-e", "e.yaml", "-P", "p=1", "--format", "json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["valid"]) == (0, True)
    assert [(it["severity"], it["file"], it["line"], it["column"]) for it in answer["diagnostics"]] == [
        ("warning", "e.yaml", 1, 23)
    ]


def test_the_command_imports_nothing_heavy(write):
    write(
        {
            "t.yaml": HEAD
            + "parameters: {p: {type: string, default: a, constraints: [allowed_pattern: '[a-z]+']}}"
        }
    )
    done = stoker("t.yaml", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "The template is valid.\n" and "yaml" in imported
    assert not imported & {
        "asyncio",
        "httpx",
        "pydantic",
        "yaql",
        "regex",
        "rich",
        "openstack",
        "importlib.metadata",
    }
