"""Turns a fuzzer's bytes into a request, and checks the invariants that every request must satisfy."""

import json
from contextlib import suppress

from stoker_converge.container_types.group_spec import sample_members
from stoker_hot.diagnostics.errors import TemplateError, raise_errors
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.expressions.paths import select_path
from stoker_hot.expressions.versions import VERSIONS
from stoker_hot.stack.evaluation import UnknownResolver
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.file_collector import FileCollector
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.heat_views import validation_response
from stoker_hot.validation.validate import validate
from stoker_resources.registry import load_catalog

STRUCTURED_MARKER = b"\x80"
"""An input whose first byte is at least this drives `RequestGenerator`. Any other input is raw text."""
CATALOG = load_catalog()
LIMITS = Limits(max_resources=500, max_depth=4, max_value_bytes=2**20, max_yaql_steps=200)
IDENTITY = StackIdentity("id", "name", "project")
FUNCTIONS = sorted(
    {name for version in VERSIONS for name in (*version.functions, *version.condition_functions)}
)
KEYWORDS = sorted(
    {
        word
        for version in VERSIONS
        for word in (*version.sections, *version.resource_keys, *version.parameter_keys)
    }
)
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


class RequestGenerator:
    """Builds nearly valid requests, using the input bytes as its source of choices.

    Random text would seldom get past the parser.
    """

    def __init__(self, data):
        self.bytes = iter(data)

    def next_int(self, upper_bound):
        """Consume one byte, and return a number below `upper_bound`. Exhausted input yields 0."""
        return next(self.bytes, 0) % upper_bound

    def pick(self, options):
        return options[self.next_int(len(options))]

    def value(self, depth=4):
        """Return a scalar, a list, a map or a function call, nested at most `depth` deep."""
        match self.next_int(8 if depth else 3):
            case 0:
                return self.pick(NAMES[:5])
            case 1:
                return self.pick(WORDS)
            case 2:
                return self.pick(SCALARS)
            case 3 | 4:
                return [self.value(depth - 1) for _ in range(self.next_int(4))]
            case 5:
                return {self.pick(NAMES + ARGUMENTS): self.value(depth - 1) for _ in range(self.next_int(4))}
        return {self.pick(FUNCTIONS): self.value(depth - 1)}

    def corrupt(self, body, keys):
        """Return `body` with up to two of `keys` set to arbitrary values."""
        return body | {self.pick(keys): self.value() for _ in range(self.pick([0, 0, 0, 1, 2]))}

    def resource(self, keyword):
        """Return a resource. `keyword` spells each key in the template's syntax."""
        kind = self.pick(["OS::Heat::Value", "OS::Heat::None", "child.yaml", "My::Type", None])
        kind = kind or self.pick(sorted(CATALOG))
        names = list(CATALOG[kind].properties) if kind in CATALOG else []
        properties = {self.pick(names or ["p", "q"]): self.value() for _ in range(self.next_int(4))}
        if kind.endswith("Group") and self.next_int(2):
            properties = {"count": self.next_int(3), "resource_def": self.resource(str)}
        return self.corrupt({keyword("type"): kind, keyword("properties"): properties}, KEYWORDS)

    def template(self):
        version = self.pick([VERSIONS[-1]] * 12 + list(VERSIONS))
        keyword = version.keyword

        def parameter():
            return {keyword("type"): keyword(self.pick(TYPES)), keyword("default"): self.value(2)}

        body = {
            version.key: version.date,
            keyword("parameters"): {
                name: self.corrupt(parameter(), version.parameter_keys) for name in "pq"[: self.next_int(3)]
            },
            keyword("resources"): {name: self.resource(keyword) for name in "ab"[: self.next_int(3)]},
            keyword("outputs"): {name: {keyword("value"): self.value()} for name in "ab"[: self.next_int(3)]},
        }
        if version.condition_functions and self.next_int(2):
            body[keyword("conditions")] = {"c": self.value()}
        return self.corrupt(body, version.sections[1:])

    def environment(self):
        body = {"resource_registry": self.corrupt({"My::Type": "child.yaml"}, NAMES)}
        for section in ("parameters", "parameter_defaults", "parameter_merge_strategies"):
            body[section] = self.corrupt({}, ["p", "q", "default"])
        return self.corrupt(body, list(body))

    def request(self):
        body = {"template": self.template(), "environment": self.environment()}
        files = {"child.yaml": self.template(), "a": self.environment(), "b": self.environment()}
        body["files"] = {name: json.dumps(content) for name, content in files.items()}
        body["environment_files"] = ["a", "b"][: self.next_int(3)]
        return self.corrupt(body, [*body, "parameters", "template_name", "clear_parameters"])


class FixedResolver(UnknownResolver):
    """A `ResourceResolver` that returns the same attributes for every resource."""

    def reference(self, name):
        return name

    def attribute(self, name, attribute, path):
        return select_path({"a": [1, None, "b"]}, path)

    def attributes(self, name):
        return {}


def request_from_bytes(data):
    """Build a request.

    Raw text is split at form feeds into a template, a nested template and an environment.
    """
    if data[:1] >= STRUCTURED_MARKER:
        return RequestGenerator(data[1:]).request()
    parts = [*data.split(b"\f"), b"", b""]
    files = dict(zip(["file:///t.yaml", "file:///child.yaml", "file:///e.yaml"], parts, strict=False))
    return FileCollector(files.get, LIMITS).build_request("file:///t.yaml", ["file:///e.yaml"])


def check_request(data):
    """Check one input, and return whether its request was accepted.

    A request may raise nothing but `TemplateError`, and a planner must be able to load any request that was
    accepted.
    """
    try:
        request = request_from_bytes(data)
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
    evaluate_tree(root)
    return True


def evaluate_tree(scope):
    """Evaluate every resource and output below a scope, and check that each nested scope can be restored."""
    json.dumps([scope.outputs(FixedResolver()), scope.masked_parameters()], allow_nan=False)
    for definition in scope.resources.values():
        with suppress(TemplateError):
            resolved = scope.resolve(definition, FixedResolver())
            json.dumps(resolved, allow_nan=False)
            if definition.template_file:
                child = scope.nested_scope(definition, resolved, IDENTITY)
                restored = Scope.from_binding(
                    scope.template_set, json.loads(json.dumps(child.to_binding())), IDENTITY
                )
                assert restored.parameters == child.parameters
                evaluate_tree(restored)
