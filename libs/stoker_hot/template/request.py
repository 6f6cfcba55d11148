"""Builds a bundle from the body of a create or update request, merging its environments in Heat's order."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Final, NamedTuple

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import (
    UNKNOWN_PARAMETER,
    Diagnostic,
    DocumentPath,
    Fault,
    TemplateError,
    UnknownName,
    quoted,
    raise_errors,
)
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.masking import scalar_texts
from stoker_hot.syntax.document import Document
from stoker_hot.syntax.source import SourceFile
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.environment import (
    STRATEGIES,
    ParameterMerger,
    empty_environment,
    environment_faults,
    only_resource_options,
    overlay_registry,
    with_resolved_files,
)
from stoker_hot.template.locations import display_name
from stoker_hot.template.parameters import TEXT_TYPES, Parameter
from stoker_hot.template.registry import is_template_file
from stoker_hot.template.template import Template, compile_template
from stoker_hot.values import Json, JsonMap, same

_MAX_DIAGNOSTICS: Final = 50
_MAX_ENVIRONMENT_FILES: Final = 1000
_PARAMETER_SECTIONS: Final = ("parameters", "parameter_defaults")


def bundle_from_request(
    body: JsonMap,
    limits: Limits = DEFAULT_LIMITS,
    *,
    previous: Bundle | None = None,
    global_environment: Bundle | None = None,
    folder: str | None = None,
) -> Bundle:
    """Build a bundle from a request, or raise `TemplateError`.

    With `previous`, the request is a PATCH of that bundle. `global_environment` is the operator's environment
    with its files. Messages name files relative to the URL `folder`, or by default relative to the template.
    """
    template, name = body.get("template"), _request_field(body, "template_name", str) or "template"
    if template is None and previous is not None:
        template, name = previous.template, previous.name
    if not isinstance(template, str | dict):
        raise TemplateError("the request needs a template: a map, or its JSON or YAML text")
    given = {key: _file_text(key, text) for key, text in _request_field(body, "files", dict).items()}
    files = {
        **(previous.files if previous else {}),
        **(global_environment.files if global_environment else {}),
        **given,
    }
    merger = _EnvironmentMerger(Bundle(template, files, name=name), limits, folder or name)
    environment = merger.merge(body)
    if previous is not None:
        cleared = _request_strings(body, "clear_parameters")
        if body.get("parameters_last") is True and merger.root.readable:
            _require_declared(merger.root, previous, [*_request_field(body, "parameters", dict)], cleared)
        environment = _patch_environment(previous.environment, environment, cleared, merger.root)
    else:
        environment["resource_registry"] = overlay_registry(
            {"resources": {}}, environment["resource_registry"]
        )
    if global_environment is not None:
        environment["global"] = {
            key: global_environment.environment[key] for key in ("resource_registry", "parameter_defaults")
        }
    return Bundle(
        template,
        files,
        environment,
        name=name,
        warnings=merger.raise_errors(),
        schema_versions=previous.schema_versions if previous and body.get("template") is None else None,
        copy_of=previous.copy_of if previous and body.get("template") is None and not given else None,
        sent_files={*given} if body.get("template") is None else {None, *given},
        value_sources=merger.value_sources,
    )


def _request_field(body: JsonMap, key: str, kind: type) -> Json:
    """Return a field of the request, which must have the type `kind`. An absent field is empty."""
    value = body.get(key) or kind()
    if not isinstance(value, kind):
        what = {"dict": "map", "list": "list", "str": "string"}[kind.__name__]
        raise TemplateError(f"the request's {key} must be a {what}")
    return value


def _request_strings(body: JsonMap, key: str) -> list[str]:
    names: list[str] = _request_field(body, key, list)
    if not all(isinstance(name, str) for name in names):
        raise TemplateError(f"the request's {key} must be a list of strings")
    return names


def _file_text(key: str, content: Json) -> str:
    """Return a file's content as text. A client may send a parsed template or environment instead."""
    try:
        return content if isinstance(content, str) else json.dumps(content)
    except RecursionError:
        raise TemplateError(f"the file {quoted(key)} is nested too deeply") from None


def _require_declared(template: Template, previous: Bundle, given: list[str], cleared: list[str]) -> None:
    """Refuse a PATCH that sets or clears a parameter that the template does not declare.

    Heat silently drops such a misspelt name, and reports success.
    """
    old, declared = previous.environment.get("parameters") or {}, template.parameters
    for name in (*given, *(name for name in cleared if name not in old)):
        if name not in declared:
            message = f"there is no parameter {quoted(name)}"
            fault = Fault(
                message,
                hint=UnknownName(name, declared),
                kind=UNKNOWN_PARAMETER,
                phrase=heat_phrases.parameter_unknown(name),
            )
            raise TemplateError([SourceFile("parameters", Document({}, DEFAULT_LIMITS)).diagnose(fault)])


def _patch_environment(old: JsonMap, new: JsonMap, cleared: Iterable[str], template: Template) -> JsonMap:
    """Apply a PATCH to the previous environment. Cleared and undeclared parameters are dropped."""
    old = empty_environment() | old
    dropped = set(cleared)
    values = {name: value for name, value in old["parameters"].items() if name not in dropped}
    values |= new["parameters"]
    return {
        "parameters": {name: value for name, value in values.items() if name in template.parameters},
        "parameter_defaults": old["parameter_defaults"] | new["parameter_defaults"],
        "resource_registry": overlay_registry(old["resource_registry"], new["resource_registry"]),
        "encrypted_param_names": new["encrypted_param_names"] or old["encrypted_param_names"],
        "event_sinks": new["event_sinks"] or old["event_sinks"],
    }


class _EnvironmentFault(NamedTuple):
    """A fault, with the environment that contains it."""

    source: SourceFile
    fault: Fault


class _EnvironmentMerger:
    """Merges a request's parameters, inline environment and environment files, and collects their faults."""

    def __init__(self, bundle: Bundle, limits: Limits, folder: str) -> None:
        self.value_sources: dict[DocumentPath, SourceFile] = {}
        """The last environment that gave each parameter's value, by section and name."""
        self._bundle = bundle
        self._limits = limits
        self._display_folder = folder
        self._faults: list[_EnvironmentFault] = []
        self._environments: list[JsonMap] = []
        self._parameter_merger = ParameterMerger(self._type_of)
        self._merged = empty_environment()

    @cached_property
    def root(self) -> Template:
        """The compiled root template."""
        return compile_template(self._bundle.template, self._limits)

    @cached_property
    def _templates(self) -> list[Template]:
        """Every template in the request, with the root last."""
        texts = [text for key, text in self._bundle.files.items() if is_template_file(key)]
        return [*(compile_template(text, self._limits) for text in texts), self.root]

    @cached_property
    def _declared(self) -> dict[str, Parameter]:
        """The parameters of every template in the request. The root's declarations take precedence."""
        return {name: parameter for each in self._templates for name, parameter in each.parameters.items()}

    @cached_property
    def _hidden_names(self) -> set[str]:
        """The parameters that any template in the request declares as hidden."""
        return {name for each in self._templates for name, one in each.parameters.items() if one.hidden}

    def _type_of(self, name: str) -> str | None:
        declared = self.root.parameters.get(name) or self._declared.get(name)
        return declared.type if declared else None

    def merge(self, body: JsonMap) -> JsonMap:
        """Return the merged environment.

        As in Heat, any environment file displaces the inline environment.
        """
        inline, source = self._read_environment("environment", body.get("environment") or {})
        given = _request_field(body, "parameters", dict)
        request = SourceFile("parameters", Document(given, self._limits))
        if request.document.failure:
            raise TemplateError([request.diagnose(request.document.failure.fault)])
        self._environments.append({"parameters": given})
        keys = _request_strings(body, "environment_files")
        if len(keys) > _MAX_ENVIRONMENT_FILES:
            raise TemplateError(f"a request may list at most {_MAX_ENVIRONMENT_FILES} environment files")
        if not keys:
            self._use_inline(inline)
            self._note_value_sources(inline, source)
        self._override_parameters(given)
        # As in Heat, environment files override the request's parameters, unless `parameters_last` is set.
        overriding = given if body.get("parameters_last") is True else {}
        for key in keys:
            self._add_file(key, {} if overriding else given)
        self._override_parameters(overriding)
        self._record(source, self._ignored_inline_warnings(inline))
        if keys:
            self._add_inline_hooks(inline)
        return self._merged

    def _override_parameters(self, values: JsonMap) -> None:
        self._merged["parameters"] = self._merged["parameters"] | values
        for name in values:
            self.value_sources.pop(("parameters", name), None)

    def _note_value_sources(self, body: JsonMap, source: SourceFile) -> None:
        for section in _PARAMETER_SECTIONS:
            given = (name for name, value in (body.get(section) or {}).items() if value is not None)
            self.value_sources |= {(section, name): source for name in given}

    def _record(self, source: SourceFile, faults: Iterable[Fault]) -> None:
        self._faults += [_EnvironmentFault(source, fault) for fault in faults]

    def _use_inline(self, inline: JsonMap) -> None:
        """Take the inline environment as the merged one, for a request without environment files."""
        self._merged |= {name: inline[name] for name in self._merged if inline.get(name)}
        registry, bundle = self._merged["resource_registry"], self._bundle
        self._merged["resource_registry"] = with_resolved_files(registry, bundle.name, bundle.files)

    def _add_inline_hooks(self, inline: JsonMap) -> None:
        """Keep the hooks and restricted actions of an inline environment that files have displaced.

        Heat's command line sends the hooks of `--pre-create` only in the inline environment.
        """
        resources = (inline.get("resource_registry") or {}).get("resources") or {}
        if options := only_resource_options(resources):
            registry = overlay_registry(
                self._merged["resource_registry"], {"resources": options}, apply_nulls=False
            )
            self._merged["resource_registry"] = registry

    def _ignored_inline_warnings(self, inline: JsonMap) -> Iterable[Fault]:
        """Yield a warning for each inline value that the environment files displaced."""
        for section in (*_PARAMETER_SECTIONS, "resource_registry"):
            given = (name for name, value in (inline.get(section) or {}).items() if value is not None)
            for name in sorted({*given} - self._merged[section].keys() - {"base_url", "resources"}):
                message = "the inline environment is ignored beside environment_files, as in Heat"
                yield Fault(message, (section, name), at_key=True, warning=True)

    def _read_environment(self, name: str, content: Json) -> tuple[JsonMap, SourceFile]:
        """Parse and check one environment. An environment with errors is returned as empty."""
        document = Document(content, self._limits)
        source = SourceFile(display_name(name, self._display_folder), document)
        body = {} if document.value is None else document.value
        faults = [document.failure.fault] if document.failure else list(environment_faults(body))
        self._record(source, faults)
        for fault in document.misreading_faults():
            self._record(source, [fault.as_error() if fault.refused_when_sent else fault])
        if isinstance(body, dict):
            self._environments.append(body)
        if any(not fault.warning for fault in faults):
            return {}, source
        self._record(source, self._environment_warnings(body, document))
        return body, source

    def _environment_warnings(self, body: JsonMap, document: Document) -> Iterable[Fault]:
        """Yield warnings for unquoted scalars that become text, and for unknown merge strategies."""
        for path in dict.fromkeys(path[:2] for path in document.typed_spellings):
            if len(path) != 2 or path[0] not in _PARAMETER_SECTIONS:
                continue
            if self._type_of(name := str(path[1])) in TEXT_TYPES:
                yield from document.unquoted_scalar_warnings(path, hidden=name in self._hidden_names)
        for name, strategy in (body.get("parameter_merge_strategies") or {}).items():
            if strategy not in STRATEGIES:
                message = f"{quoted(strategy)} is not a merge strategy, so it is ignored"
                hint = UnknownName(str(strategy), STRATEGIES)
                yield Fault(message, ("parameter_merge_strategies", name), hint=hint, warning=True)

    def _add_file(self, key: str, given: JsonMap) -> None:
        """Merge one environment file, and warn if it overrides one of the request's `given` parameters."""
        if key not in self._bundle.files:
            raise TemplateError(f"environment_files lists {quoted(key)}, which is not among the files")
        body, source = self._read_environment(key, self._bundle.files[key])
        self._note_value_sources(body, source)
        merged = self._merged
        faults: list[Fault] = []
        earlier = merged["parameters"]
        for section in _PARAMETER_SECTIONS:
            merged[section] = self._parameter_merger.merge(merged[section], body, section, faults)
        for name, value in (body.get("parameters") or {}).items():
            path = ("parameters", name)
            if earlier and name not in earlier and self.root.readable and not self._type_of(name):
                merged["parameters"].pop(name, None)
                message = "no template declares it, so it is ignored"
                hint = UnknownName(name, self.root.parameters)
                faults.append(Fault(message, path, at_key=True, hint=hint, warning=True))
            elif name in given and merged["parameters"][name] is value and not same(given[name], value):
                message = "this value wins over the one in the request, as in Heat"
                faults.append(Fault(message, path, warning=True, hint="Move it to parameter_defaults."))
        self._add_registry(
            with_resolved_files(body.get("resource_registry") or {}, key, self._bundle.files), faults
        )
        for section in ("encrypted_param_names", "event_sinks"):
            merged[section] = [*merged[section], *(body.get(section) or [])]
        self._record(source, faults)

    def _add_registry(self, new: JsonMap, faults: list[Fault]) -> None:
        """Merge one file's registry. As in Heat, its `resources` section replaces any earlier one."""
        old = self._merged["resource_registry"]
        if new.get("resources") is None:
            new.pop("resources", None)
        elif lost := old["resources"].keys() - new["resources"].keys():
            message = (
                f"this replaces the resources of an earlier file, as in Heat, so {quoted(min(lost))} is lost"
            )
            faults.append(Fault(message, ("resource_registry", "resources"), warning=True))
        removals = {key: value for key, value in new.items() if value is None}
        self._merged["resource_registry"] = overlay_registry(old, removals) | new

    def raise_errors(self) -> list[Diagnostic]:
        """Raise the errors found so far, with hidden values masked.

        If there are none, return the warnings.
        """
        if not self._faults:
            return []
        tables = [
            table
            for body in self._environments
            for section in _PARAMETER_SECTIONS
            if isinstance(table := body.get(section), dict)
        ]
        values = [table.get(name) for table in tables for name in self._hidden_names]
        secrets = list(scalar_texts(values))
        found = sorted(self._faults, key=lambda found: found.fault.warning)[:_MAX_DIAGNOSTICS]
        return raise_errors([source.diagnose(fault, secrets) for source, fault in found])
