"""One revision of a stack: its template, files and environment, and how a request makes one."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Final

from stoker_hot.diagnostics.errors import Diagnostic, Fault, Miss, TemplateError, raise_errors, show
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.syntax.document import Document
from stoker_hot.syntax.source import Origin
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.environment import (
    STRATEGIES,
    ValueMerger,
    anchored,
    empty_environment,
    environment_faults,
    only_gates,
    overlay,
)
from stoker_hot.template.locations import display_name
from stoker_hot.template.parameters import Parameter, secret_texts
from stoker_hot.template.registry import is_template_file
from stoker_hot.template.template import Template, compiled_template
from stoker_hot.values import Json, JsonMap, same

_MOST_DIAGNOSTICS: Final = 50
_MOST_ENVIRONMENTS: Final = 1000
_VALUES: Final = ("parameters", "parameter_defaults")


def bundle_from_request(
    body: JsonMap,
    limits: Limits = DEFAULT_LIMITS,
    *,
    previous: Bundle | None = None,
    global_environment: Bundle | None = None,
    folder: str | None = None,
) -> Bundle:
    """Build a bundle from a request. With `previous`, the request is a PATCH of that bundle.

    Messages name files from `folder`, a URL; by default from the template's own.
    """
    template, name = body.get("template"), _field(body, "template_name", str) or "template"
    if template is None and previous is not None:
        template, name = previous.template, previous.name
    if not isinstance(template, str | dict):
        raise TemplateError("the request needs a template: a map, or its JSON or YAML text")
    given = {key: _file_text(key, text) for key, text in _field(body, "files", dict).items()}
    files = {
        **(previous.files if previous else {}),
        **(global_environment.files if global_environment else {}),
        **given,
    }
    merger = _Merger(Bundle(template, files, name=name), limits, folder or name)
    environment = merger.merge(body)
    if previous is not None:
        cleared = _names(body, "clear_parameters")
        if body.get("parameters_last") is True and merger.root.readable:
            _require_declared(merger.root, previous, [*_field(body, "parameters", dict)], cleared)
        environment = _patched(previous.environment, environment, cleared, merger.root)
    else:
        environment["resource_registry"] = overlay({"resources": {}}, environment["resource_registry"])
    if global_environment is not None:
        environment["global"] = {
            key: global_environment.environment[key] for key in ("resource_registry", _VALUES[1])
        }
    return Bundle(template, files, environment, name, merger.verdict())


def _field(body: JsonMap, key: str, kind: type) -> Json:
    value = body.get(key) or kind()
    if not isinstance(value, kind):
        what = {"dict": "map", "list": "list", "str": "string"}[kind.__name__]
        raise TemplateError(f"the request's {key} must be a {what}")
    return value


def _names(body: JsonMap, key: str) -> list[str]:
    names: list[str] = _field(body, key, list)
    if not all(isinstance(name, str) for name in names):
        raise TemplateError(f"the request's {key} must be a list of strings")
    return names


def _file_text(key: str, content: Json) -> str:
    try:
        return content if isinstance(content, str) else json.dumps(content)
    except RecursionError:
        raise TemplateError(f"the file {show(key)} is nested too deeply") from None


def _require_declared(template: Template, previous: Bundle, given: list[str], cleared: list[str]) -> None:
    """Heat drops a misspelt name from a PATCH without a word, and reports success."""
    old, declared = previous.environment.get("parameters") or {}, template.parameters
    for name in (*given, *(name for name in cleared if name not in old)):
        if name not in declared:
            message = f"there is no parameter {show(name)}"
            fault = Fault(message, hint=Miss(name, declared), kind="UnknownUserParameter")
            raise TemplateError([Origin("parameters", Document({}, DEFAULT_LIMITS)).explain(fault)])


def _patched(old: JsonMap, new: JsonMap, cleared: Iterable[str], template: Template) -> JsonMap:
    old = empty_environment() | old
    dropped = set(cleared)
    values = {name: value for name, value in old["parameters"].items() if name not in dropped}
    values |= new["parameters"]
    return {
        "parameters": {name: value for name, value in values.items() if name in template.parameters},
        "parameter_defaults": old["parameter_defaults"] | new["parameter_defaults"],
        "resource_registry": overlay(old["resource_registry"], new["resource_registry"]),
        "encrypted_param_names": new["encrypted_param_names"] or old["encrypted_param_names"],
        "event_sinks": new["event_sinks"] or old["event_sinks"],
    }


class _Merger:
    def __init__(self, bundle: Bundle, limits: Limits, folder: str) -> None:
        self._bundle = bundle
        self._limits = limits
        self._folder = folder
        self._found: list[tuple[Origin, Fault]] = []
        self._bodies: list[JsonMap] = []
        self._values = ValueMerger(self._type_of)
        self._merged = empty_environment()

    @cached_property
    def root(self) -> Template:
        return compiled_template(self._bundle.template, self._limits)

    @cached_property
    def _declared(self) -> dict[str, Parameter]:
        """The parameters of every template in the request; the root's win."""
        texts = [text for key, text in self._bundle.files.items() if is_template_file(key)]
        templates = [*(compiled_template(text, self._limits) for text in texts), self.root]
        return {name: it for template in templates for name, it in template.parameters.items()}

    def _type_of(self, name: str) -> str | None:
        declared = self.root.parameters.get(name) or self._declared.get(name)
        return declared.type if declared else None

    def merge(self, body: JsonMap) -> JsonMap:
        inline, origin = self._read("environment", body.get("environment") or {})
        given = _field(body, "parameters", dict)
        request = Origin("parameters", Document(given, self._limits))
        if request.document.failure:
            raise TemplateError([request.explain(request.document.failure.fault)])
        self._bodies.append({"parameters": given})
        keys = _names(body, "environment_files")
        if len(keys) > _MOST_ENVIRONMENTS:
            raise TemplateError(f"a request may list at most {_MOST_ENVIRONMENTS} environment files")
        if not keys:
            self._merged |= {name: inline[name] for name in self._merged if inline.get(name)}
            registry = self._merged["resource_registry"]
            self._merged["resource_registry"] = anchored(registry, self._bundle.name, self._bundle.files)
        self._merged["parameters"] = self._merged["parameters"] | given
        last = given if body.get("parameters_last") is True else {}  # In Heat, the files always win
        for key in keys:
            self._add_file(key, {} if last else given)
        self._merged["parameters"] = self._merged["parameters"] | last
        self._found += [(origin, fault) for fault in self._ignored(inline)]
        gates = only_gates((inline.get("resource_registry") or {}).get("resources") or {}) if keys else {}
        if gates:  # Heat's CLI sends the hooks of --pre-create only in the inline environment
            registry = self._merged["resource_registry"]
            self._merged["resource_registry"] = overlay(registry, {"resources": gates}, removing=False)
        return self._merged

    def _ignored(self, inline: JsonMap) -> Iterable[Fault]:
        for section in (*_VALUES, "resource_registry"):
            given = (name for name, value in (inline.get(section) or {}).items() if value is not None)
            for name in sorted({*given} - self._merged[section].keys() - {"base_url", "resources"}):
                message = "the inline environment is ignored beside environment_files, as in Heat"
                yield Fault(message, (section, name), at_key=True, warning=True)

    def _read(self, name: str, source: Json) -> tuple[JsonMap, Origin]:
        """An environment with errors is read as empty."""
        document = Document(source, self._limits)
        origin = Origin(display_name(name, self._folder), document)
        body = {} if document.value is None else document.value
        faults = [document.failure.fault] if document.failure else list(environment_faults(body))
        self._found += [(origin, fault) for fault in (*faults, *document.repeats())]
        if isinstance(body, dict):
            self._bodies.append(body)
        if any(not fault.warning for fault in faults):
            return {}, origin
        self._found += [(origin, fault) for fault in self._oddities(body, document)]
        return body, origin

    def _oddities(self, body: JsonMap, document: Document) -> Iterable[Fault]:
        for path in document.spellings:
            if len(path) == 2 and path[0] in _VALUES and self._type_of(name := str(path[1])) == "string":
                value = (body.get(str(path[0])) or {}).get(name)
                if not self._declared[name].hidden and (fault := document.misread(path, str(value))):
                    yield fault
        for name, strategy in (body.get("parameter_merge_strategies") or {}).items():
            if strategy not in STRATEGIES:
                message = f"{show(strategy)} is not a merge strategy, so it is ignored"
                hint = Miss(str(strategy), STRATEGIES)
                yield Fault(message, ("parameter_merge_strategies", name), hint=hint, warning=True)

    def _add_file(self, key: str, given: JsonMap) -> None:
        if key not in self._bundle.files:
            raise TemplateError(f"environment_files lists {show(key)}, which is not among the files")
        body, origin = self._read(key, self._bundle.files[key])
        merged = self._merged
        faults: list[Fault] = []
        earlier = merged["parameters"]
        for section in _VALUES:
            merged[section] = self._values.merge(merged[section], body, section, faults)
        for name, value in (body.get("parameters") or {}).items():
            path = ("parameters", name)
            if earlier and name not in earlier and self.root.readable and not self._type_of(name):
                merged["parameters"].pop(name, None)
                message, hint = "no template declares it, so it is ignored", Miss(name, self.root.parameters)
                faults.append(Fault(message, path, at_key=True, hint=hint, warning=True))
            elif name in given and merged["parameters"][name] is value and not same(given[name], value):
                message = "this value wins over the one in the request, as in Heat"
                faults.append(Fault(message, path, warning=True, hint="Move it to parameter_defaults."))
        self._add_registry(anchored(body.get("resource_registry") or {}, key, self._bundle.files), faults)
        for section in ("encrypted_param_names", "event_sinks"):
            merged[section] = [*merged[section], *(body.get(section) or [])]
        self._found += [(origin, fault) for fault in faults]

    def _add_registry(self, new: JsonMap, faults: list[Fault]) -> None:
        old = self._merged["resource_registry"]
        if new.get("resources") is None:
            new.pop("resources", None)
        elif lost := old["resources"].keys() - new["resources"].keys():
            message = (
                f"this replaces the resources of an earlier file, as in Heat, so {show(min(lost))} is lost"
            )
            faults.append(Fault(message, ("resource_registry", "resources"), warning=True))
        removals = {key: value for key, value in new.items() if value is None}
        self._merged["resource_registry"] = overlay(old, removals) | new

    def verdict(self) -> list[Diagnostic]:
        if not self._found:
            return []
        hidden = [name for name, parameter in self._declared.items() if parameter.hidden]
        tables = [
            it for body in self._bodies for section in _VALUES if isinstance(it := body.get(section), dict)
        ]
        secrets = [text for table in tables for name in hidden for text in secret_texts(table.get(name))]
        found = sorted(self._found, key=lambda it: it[1].warning)[:_MOST_DIAGNOSTICS]
        return raise_errors([origin.explain(fault, secrets) for origin, fault in found])
