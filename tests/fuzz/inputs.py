"""Turns bytes into a request, and checks what must hold for any request at all."""

import json
from contextlib import suppress

from stoker_converge.groups import sample_members
from stoker_hot.diagnostics.errors import TemplateError, raise_errors
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.expressions.paths import select_path
from stoker_hot.expressions.versions import VERSIONS
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.file_collector import FileCollector
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.heat_views import validation_response
from stoker_hot.validation.validate import validate
from stoker_resources.registry import load_catalog

CATALOG = load_catalog()
LIMITS = Limits(max_resources=500, max_depth=4, max_value_bytes=2**20, max_yaql_steps=200)
IDENTITY = StackIdentity("id", "name", "project")
FUNCTIONS = sorted({name for it in VERSIONS for name in (*it.functions, *it.condition_functions)})
KEYWORDS = sorted({word for it in VERSIONS for word in (*it.sections, *it.resource_keys, *it.parameter_keys)})
NAMES = ["a", "b", "c", "p", "q", "child.yaml", "My::Type", "OS::*", "resources", "hooks", "default"]
ARGUMENTS = [
    "template",
    "params",
    "for_each",
    "permutations",
    "expression",
    "data",
    "keys",
    "values",
    "value",
]
ARGUMENTS += ["host", "port", "query", "range", "length", "modulo", "min", "max", "step", "offset"]
ARGUMENTS += ["allowed_values", "allowed_pattern", "custom_constraint", "resource.a.value", "cleanup"]
TYPES = ["string", "number", "json", "boolean", "comma_delimited_list"]
TEXTS = ["", ",", "0", "-1", "%index%", "$.data", "$.data.len()", "md5", "ip_addr", "timezone", "pre-create"]
TEXTS += [
    "merge",
    "deep_merge",
    "metadata",
    "retain",
    "\x00",
    "\ud800",
    "(a+)+$",
    "cron_expression",
    '{"a": 1}',
]
WORDS = [*NAMES, *ARGUMENTS, *TYPES, *TEXTS, *KEYWORDS]
SCALARS = [None, True, False, 0, 1, 2, -1, 1.5, 10**30, 10**400, 1e308]


class Dice:
    """Builds requests that are nearly right, since random text seldom gets past the parser."""

    def __init__(self, data):
        self.bytes = iter(data)

    def roll(self, sides):
        return next(self.bytes, 0) % sides

    def pick(self, options):
        return options[self.roll(len(options))]

    def value(self, depth=4):
        match self.roll(8 if depth else 3):
            case 0:
                return self.pick(NAMES[:5])
            case 1:
                return self.pick(WORDS)
            case 2:
                return self.pick(SCALARS)
            case 3 | 4:
                return [self.value(depth - 1) for _ in range(self.roll(4))]
            case 5:
                return {self.pick(NAMES + ARGUMENTS): self.value(depth - 1) for _ in range(self.roll(4))}
        return {self.pick(FUNCTIONS): self.value(depth - 1)}

    def spoil(self, body, keys):
        return body | {self.pick(keys): self.value() for _ in range(self.pick([0, 0, 0, 1, 2]))}

    def resource(self, word):
        kind = self.pick(["OS::Heat::Value", "OS::Heat::None", "child.yaml", "My::Type", None])
        kind = kind or self.pick(sorted(CATALOG))
        names = list(CATALOG[kind].properties) if kind in CATALOG else []
        properties = {self.pick(names or ["p", "q"]): self.value() for _ in range(self.roll(4))}
        if kind.endswith("Group") and self.roll(2):
            properties = {"count": self.roll(3), "resource_def": self.resource(str)}
        return self.spoil({word("type"): kind, word("properties"): properties}, KEYWORDS)

    def template(self):
        version = self.pick([VERSIONS[-1]] * 12 + list(VERSIONS))
        word = version.word
        parameter = lambda: {word("type"): word(self.pick(TYPES)), word("default"): self.value(2)}  # noqa: E731
        body = {
            version.key: version.date,
            word("parameters"): {
                name: self.spoil(parameter(), version.parameter_keys) for name in "pq"[: self.roll(3)]
            },
            word("resources"): {name: self.resource(word) for name in "ab"[: self.roll(3)]},
            word("outputs"): {name: {word("value"): self.value()} for name in "ab"[: self.roll(3)]},
        }
        if version.condition_functions and self.roll(2):
            body[word("conditions")] = {"c": self.value()}
        return self.spoil(body, version.sections[1:])

    def environment(self):
        body = {"resource_registry": self.spoil({"My::Type": "child.yaml"}, NAMES)}
        for section in ("parameters", "parameter_defaults", "parameter_merge_strategies"):
            body[section] = self.spoil({}, ["p", "q", "default"])
        return self.spoil(body, list(body))

    def request(self):
        body = {"template": self.template(), "environment": self.environment()}
        files = {"child.yaml": self.template(), "a": self.environment(), "b": self.environment()}
        body["files"] = {name: json.dumps(content) for name, content in files.items()}
        body["environment_files"] = ["a", "b"][: self.roll(3)]
        return self.spoil(body, [*body, "parameters", "template_name", "clear_parameters"])


class Facts:
    def reference(self, name):
        return name

    def attribute(self, name, attribute, path):
        return select_path({"a": [1, None, "b"]}, path)

    def attributes(self, name):
        return {}


def request_from(data):
    """A first byte below 128 starts text: a template, then after form feeds a child and an environment."""
    if data[:1] >= b"\x80":
        return Dice(data[1:]).request()
    parts = [*data.split(b"\f"), b"", b""]
    files = dict(zip(["file:///t.yaml", "file:///child.yaml", "file:///e.yaml"], parts, strict=False))
    return FileCollector(files.get, LIMITS).build_request("file:///t.yaml", ["file:///e.yaml"])


def check(data):
    """Nothing but a TemplateError is raised, and a planner can open whatever was accepted."""
    try:
        request = request_from(data)
        bundle = bundle_from_request(request, LIMITS)
        with suppress(TemplateError):
            bundle_from_request(request | {"template": None}, LIMITS, previous=bundle)
            json.dumps(
                validation_response(TemplateSet(bundle, CATALOG, LIMITS), sample_members, show_nested=True)
            )
        raise_errors(validate(TemplateSet(bundle, CATALOG, LIMITS), IDENTITY, sample_members))
    except TemplateError as error:
        assert str(error).encode()
        return False
    stored = json.loads(json.dumps(bundle.to_json(), allow_nan=False))
    root = Scope.for_root(TemplateSet(Bundle.from_json(stored), CATALOG, LIMITS), IDENTITY)
    assert root.resources.keys() <= root.template.resources.keys()
    run(root)
    return True


def run(scope):
    json.dumps([scope.outputs(Facts()), scope.masked_parameters()], allow_nan=False)
    for definition in scope.resources.values():
        with suppress(TemplateError):
            resolved = scope.resolve(definition, Facts())
            json.dumps(resolved, allow_nan=False)
            if definition.template_file:
                child = scope.nested_scope(definition, resolved, IDENTITY)
                restored = Scope.from_binding(
                    scope.library, json.loads(json.dumps(child.to_binding())), IDENTITY
                )
                assert restored.parameters == child.parameters
                run(restored)
