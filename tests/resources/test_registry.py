"""Finding types through entry points, with broken and conflicting plug-ins among them."""

import importlib.metadata
import os
import subprocess
import sys

import pytest

from stoker_resources import registry
from tests.support.provider import PLUGIN_PATH, TYPE


def python(code, *path):
    """Load the catalog in a new interpreter with `path` on its module path, and then run `code`."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    code = f"import sys; from stoker_resources.registry import *; catalog = load_catalog(); {code}"
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )


def install(folder, name, source):
    """Write a distribution with one module and one `stoker.types` entry point."""
    (folder / f"{name}.py").write_text(source)
    (folder / f"{name}-1.dist-info").mkdir()
    (folder / f"{name}-1.dist-info/entry_points.txt").write_text(f"[stoker.types]\n{name} = {name}:TYPES\n")


def test_entry_points_are_those_that_the_standard_library_finds():
    for group in ("stoker.types", "console_scripts", "pytest11"):
        expected = sorted(importlib.metadata.entry_points(group=group))
        assert registry.entry_points(group) == expected != []


def test_loading_the_catalog_imports_nothing_heavy():
    loaded = set(python("print(*sys.modules)").stdout.split())
    assert not loaded & {
        "asyncio",
        "httpx",
        "pydantic",
        "openstack",
        "psutil",
        "subprocess",
        "msgspec",
        "yaql",
    }


def test_a_broken_plug_in_is_reported_and_leaves_the_others_working(tmp_path):
    install(tmp_path, "crashes", "import no_such_module")
    install(tmp_path, "confused", "TYPES = [object]")
    result = python("print(*catalog)", tmp_path, PLUGIN_PATH)
    assert {TYPE, "OS::Heat::Value", "OS::Heat::ResourceGroup"} <= set(result.stdout.split())
    assert '"crashes" (crashes:TYPES) is left out: ModuleNotFoundError' in result.stderr
    assert "is not a subclass of ResourceType" in result.stderr


def test_a_lazy_catalog_imports_only_the_modules_of_the_types_that_are_used():
    code = "from stoker_resources.registry import *; c = LazyCatalog(); list(c); c['OS::Nova::KeyPair']"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    ).split()
    assert "stoker_openstack.nova.key_pair" in loaded
    assert not {"stoker_openstack.nova.server", "stoker_openstack.neutron"} & set(loaded)


def test_a_type_that_is_listed_by_its_place_and_fails_to_load_is_left_out_alone(tmp_path):
    source = """from dataclasses import replace
from stoker_resources.basic.value import Value
class Good(Value): schema = replace(Value.schema, name="A::Good")
TYPES = {"A::Good": "acme:Good", "A::Misnamed": "acme:Good", "A::Absent": "no_such_module:X"}"""
    install(tmp_path, "acme", source)
    result = python(
        "print(*(name for name in LazyCatalog() if name[:3] == 'A::' and name in catalog))", tmp_path
    )
    assert result.stdout == "A::Good\n"
    assert "A::Misnamed (acme:Good) is left out: TypeError: its schema is named A::Good" in result.stderr
    assert "A::Absent (no_such_module:X) is left out: ModuleNotFoundError" in result.stderr


def test_a_plug_in_cannot_take_the_name_of_a_built_in_type(tmp_path):
    source = "from stoker_resources.basic.value import Value\nclass Other(Value): pass\nTYPES = [Other]"
    install(tmp_path, "aardvark", source)
    result = python("print(load_types()['OS::Heat::Value'].__name__)", tmp_path)
    assert result.stdout == "Value\n"
    assert "defines OS::Heat::Value" in result.stderr


@pytest.mark.parametrize("content", [b"[stoker.types]\nno target\n", b"\xff"])
def test_malformed_entry_points_are_reported_and_leave_the_others_working(tmp_path, content):
    install(tmp_path, "malformed", "")
    (tmp_path / "malformed-1.dist-info/entry_points.txt").write_bytes(content)
    result = python("print(*catalog)", tmp_path, PLUGIN_PATH)
    assert {TYPE, "OS::Heat::Value"} <= set(result.stdout.split())
    assert f"A distribution in {tmp_path} is left out" in result.stderr


def test_of_two_distributions_with_one_name_only_the_first_on_the_path_counts(tmp_path):
    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        info = folder / "acme-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: acme\n")
        (info / "entry_points.txt").write_text(f"[acme]\n{folder.name} = acme:TYPES\n")
    assert python("print(*(each.name for each in entry_points('acme')))", *folders).stdout == "first\n"
