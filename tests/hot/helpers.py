"""Builders for templates and resources, and shortcuts that evaluate or validate them.

Extra keyword arguments, called `request`, become fields of the request: `files`, `parameters` and so on.
"""

import pytest

from stoker_converge.container_types.group_spec import sample_members
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.expressions.paths import select_path
from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.stack.evaluation import UnknownResolver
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


def hot_template(version="2021-04-16", **sections):
    """Return a HOT template with the given top-level sections."""
    return {"heat_template_version": version, **sections}


def value_resource(content=1, **keys):
    """Return an `OS::Heat::Value`. `keys` are further keys of the resource, such as `depends_on`."""
    return {"type": "OS::Heat::Value", "properties": {"value": content}, **keys}


def disk_resource(**properties):
    """Return a resource of the test type `DISK`, with a valid size unless one is given."""
    return {"type": DISK.name, "properties": {"size": 1} | properties}


def group_resource(member, count=2):
    """Return a resource group with `count` copies of `member`."""
    return {"type": "OS::Heat::ResourceGroup", "properties": {"count": count, "resource_def": member}}


class FakeResolver(UnknownResolver):
    """A `ResourceResolver` with fixed attributes, given as `resource_name={attribute: value}`."""

    def __init__(self, **attributes):
        self.attributes_by_resource = attributes

    def reference(self, name):
        return f"id-of-{name}"

    def attribute(self, name, attribute, path):
        return select_path(self.attributes_by_resource.get(name), [attribute, *path])

    def attributes(self, name):
        return self.attributes_by_resource.get(name)


def template_set(template, *, limits=DEFAULT_LIMITS, catalog=CATALOG, constraints=None, **request):
    """Return the `TemplateSet` for a request with this template."""
    return TemplateSet(
        bundle_from_request({"template": template, **request}, limits), catalog, limits, constraints or {}
    )


def root_scope(template, **request):
    """Return the scope of a root stack with this template."""
    return Scope.for_root(template_set(template, **request), IDENTITY)


def nested_scope(scope, name, resolver=None):
    """Return the scope of the nested stack that the resource `name` creates."""
    definition = scope.resources[name]
    return scope.nested_scope(
        definition,
        scope.resolve(definition, resolver or FakeResolver()),
        StackIdentity("inner", name, "acme"),
    )


def resolve_resource(resource, **request):
    """Return the evaluated fields of a resource that is alone in its template."""
    scope = root_scope(hot_template(resources={"it": resource}), **request)
    return scope.resolve(scope.resources["it"], FakeResolver())


def evaluate_output(expression, version="2021-04-16", resolver=None, **sections):
    """Return the result of an output with this expression: its `value`, and any `error`."""
    scope = root_scope(hot_template(version, outputs={"it": {"value": expression}}, **sections))
    return scope.outputs(resolver or FakeResolver())["it"]


def evaluate(expression, version="2021-04-16", resolver=None, **sections):
    """Return the value of an expression, which must not fail."""
    result = evaluate_output(expression, version, resolver, **sections)
    assert "error" not in result
    return result["value"]


def diagnostics(template, *, partial=False, **request):
    """Validate a template, and return its errors and warnings."""
    try:
        return validate(template_set(template, **request), IDENTITY, sample_members, partial=partial)
    except TemplateError as error:
        return error.diagnostics


def errors(template, **request):
    return [diagnostic for diagnostic in diagnostics(template, **request) if diagnostic.severity == "error"]


def only_error(template, **request):
    """Validate a template that must have exactly one error, and return that error."""
    found = errors(template, **request)
    if len(found) != 1:
        pytest.fail(f"wanted one error, got {[str(diagnostic) for diagnostic in found]}")
    return found[0]


def warnings(template, **request):
    """Validate a template that must have no errors, and return its warnings."""
    found = diagnostics(template, **request)
    assert [str(diagnostic) for diagnostic in found if diagnostic.severity == "error"] == []
    return found
