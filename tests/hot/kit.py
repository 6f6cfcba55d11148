"""Short ways to build a template and ask what the language makes of it."""

import pytest

from stoker_converge.groups import sample_members
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.expressions.paths import select_path
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.validate import validate
from stoker_resources.registry import load_catalog

IDENTITY = StackIdentity("the-id", "shop", "acme")
DISK = TypeSchema(
    "Test::Disk",
    properties={
        "size": Property("integer", required=True, constraints=[{"range": {"min": 1}}]),
        "label": Property("string", old_names=["name"]),
        "shared": Property("boolean", default=False),
        "key": Property("integer", sensitive=True),
        "parts": Property(
            "list",
            item=Property(
                "map",
                fields={"path": Property("string", required=True), "share": Property("number", default=1)},
            ),
        ),
    },
    attributes={"device": Attribute("string")},
    check=lambda given: (
        ["a shared disk needs a label"] if given["shared"] is True and "label" not in given else []
    ),
)
CATALOG = {**load_catalog(), DISK.name: DISK}


def hot(version="2021-04-16", **sections):
    return {"heat_template_version": version, **sections}


def value(content=1, **keys):
    return {"type": "OS::Heat::Value", "properties": {"value": content}, **keys}


def disk(**properties):
    return {"type": DISK.name, "properties": {"size": 1} | properties}


def group(member, count=2):
    return {"type": "OS::Heat::ResourceGroup", "properties": {"count": count, "resource_def": member}}


class Facts:
    def __init__(self, **attributes):
        self.known = attributes

    def reference(self, name):
        return f"id-of-{name}"

    def attribute(self, name, attribute, path):
        return select_path(self.known.get(name), [attribute, *path])

    def attributes(self, name):
        return self.known.get(name)


def library(template, *, limits=DEFAULT_LIMITS, catalog=CATALOG, constraints=None, **request):
    return TemplateSet(
        bundle_from_request({"template": template, **request}, limits), catalog, limits, constraints or {}
    )


def root(template, **request):
    return Scope.for_root(library(template, **request), IDENTITY)


def child(scope, name, facts=None):
    definition = scope.resources[name]
    return scope.nested_scope(
        definition, scope.resolve(definition, facts or Facts()), StackIdentity("inner", name, "acme")
    )


def resolved(resource, **request):
    scope = root(hot(resources={"it": resource}), **request)
    return scope.resolve(scope.resources["it"], Facts())


def output(expression, version="2021-04-16", facts=None, **sections):
    scope = root(hot(version, outputs={"it": {"value": expression}}, **sections))
    return scope.outputs(facts or Facts())["it"]


def evaluated(expression, version="2021-04-16", facts=None, **sections):
    shown = output(expression, version, facts, **sections)
    assert "error" not in shown
    return shown["value"]


def diagnostics(template, *, partial=False, **request):
    try:
        return validate(library(template, **request), IDENTITY, sample_members, partial=partial)
    except TemplateError as error:
        return error.diagnostics


def errors(template, **request):
    return [it for it in diagnostics(template, **request) if it.severity == "error"]


def the_error(template, **request):
    found = errors(template, **request)
    if len(found) != 1:
        pytest.fail(f"wanted one error, got {[str(it) for it in found]}")
    return found[0]


def warnings(template, **request):
    found = diagnostics(template, **request)
    assert [str(it) for it in found if it.severity == "error"] == []
    return found
