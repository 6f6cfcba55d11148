"""A template, read and compiled. It holds nothing of any stack, so all stacks with the same text share it."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, Miss, Path, show
from stoker_hot.diagnostics.limits import MIB, Limits, OverLimit, no_collection
from stoker_hot.expressions.nodes import Compiler, Expression, Link
from stoker_hot.expressions.versions import LATEST, version_of
from stoker_hot.syntax.document import Document
from stoker_hot.template.parameters import Parameter, declare, unknown_keys
from stoker_hot.values import Json, JsonMap

_CACHED: Final = {MIB // 64: 256, MIB // 4: 16, 4 * MIB: 2}
"""How many templates are kept, by their greatest length."""
_MOST_FAULTS: Final = 1000
_LONGEST_NAME: Final = 255
_RESOURCES_BLOCK: Final = re.compile(r"\n[Rr]esources:(?:[ \t]*+(?:#[^\n]*+)?\r?\n)++( +)")
_NEXT_SECTION: Final = re.compile(r"\n[^\s#]")


class Declaration(NamedTuple):
    """A resource as it is written."""

    type: str
    path: Path
    fields: JsonMap
    """The expressions of `properties`, `metadata` and the rest, by their names in HOT."""
    condition: Expression = True
    depends_on: Sequence[Link] = ()
    links: Sequence[Link] = ()


class Output(NamedTuple):
    path: Path
    value: Expression
    description: Json
    condition: Expression


class Template:
    """`faults` lists what is wrong with it, and the parts at fault are left empty."""

    def __init__(self, source: str | JsonMap, limits: Limits) -> None:
        crowd = _plain_excess(source, limits)
        self.document = Document("" if crowd else source, limits)
        self.version = LATEST
        self.faults: list[Fault] = []
        self.readable = False
        self.description = "No description"
        self.parameters: dict[str, Parameter] = {}
        self.parameter_groups: Json = None
        self.mappings: JsonMap = {}
        self.conditions: dict[str, Expression] = {}
        self.resources: dict[str, Declaration] = {}
        self.outputs: dict[str, Output] = {}
        try:
            if crowd:
                raise _too_many(crowd, limits)
            self._read(limits)
        except Fault as fault:
            self.faults.append(fault.with_traceback(None))
        self.faults = sorted(self.faults, key=lambda fault: fault.warning)[:_MOST_FAULTS]
        self.errors = [fault for fault in self.faults if not fault.warning]

    def _read(self, limits: Limits) -> None:
        if self.document.failure:
            raise self.document.failure.fault
        body = self.document.value
        if not isinstance(body, dict):
            raise Fault("the template is empty" if body is None else "the template is not a map")
        version = self.version = version_of(body)
        resources = self._section("resources")
        if len(resources) > limits.max_resources:
            raise _too_many(len(resources), limits)
        self.readable = True
        self.faults += self.document.repeats(version.word("resources"))
        self._check_keys(body, version.sections, (), "a section")
        if description := body.get(version.word("description")):
            self.description = description if isinstance(description, str) else json.dumps(description)
        self.mappings = self._section("mappings")
        for name, item in self._section("parameters").items():
            self.parameters[name] = declare(name, item, version, self.faults)
        self._read_groups(body.get("parameter_groups"))
        compiler = Compiler(version, resources, self.faults)
        for name, item in self._section("conditions").items():
            self.conditions[name] = compiler.condition(item, (version.word("conditions"), name))
        section = version.word("resources")
        self.resources = {
            name: self._resource(item, (section, name), compiler) for name, item in resources.items()
        }
        for name, item in self._section("outputs").items():
            self.outputs[name] = self._output(item, (version.word("outputs"), name), compiler)

    def _section(self, name: str) -> JsonMap:
        key = self.version.word(name)
        section = self.document.value.get(key) or {}
        if not isinstance(section, dict):
            self.faults.append(Fault(f"the section {key} must be a map, not {show(section)}", (key,)))
            return {}
        return section

    def _check_keys(self, body: JsonMap, allowed: Sequence[str], path: Path, what: str) -> None:
        later = {*LATEST.sections, *LATEST.resource_keys} & {"conditions", "condition", "external_id"}
        for fault in unknown_keys(body, allowed, path, what):
            if not self.version.cfn and not self.version.condition_functions and fault.path:
                needs_later = fault.path[-1] in later
                fault.hint = (
                    "It needs heat_template_version 2016-10-14 or later." if needs_later else fault.hint
                )
            self.faults.append(fault)

    def _read_groups(self, groups: Json) -> None:
        self.parameter_groups = groups
        if groups and not isinstance(groups, list):
            self.faults.append(Fault("parameter_groups must be a list", ("parameter_groups",)))
            return
        grouped: set[str] = set()
        for index, group in enumerate(groups or ()):
            path = ("parameter_groups", index, "parameters")
            names = group.get("parameters") if isinstance(group, dict) else None
            if not isinstance(names, list):
                self.faults.append(Fault("a parameter group needs a list of parameters", path))
                continue
            for position, name in enumerate(names):
                if not isinstance(name, str) or not (name in self.parameters or name.startswith("OS::")):
                    hint = Miss(str(name), self.parameters, "parameters")
                    message = f"a group lists {show(name)}, which is not a parameter"
                    self.faults.append(Fault(message, (*path, position), hint=hint))
                elif name in grouped:
                    self.faults.append(
                        Fault(f"the parameter {show(name)} is grouped twice", (*path, position))
                    )
                else:
                    grouped.add(name)

    def _resource(self, body: Json, path: Path, compiler: Compiler) -> Declaration:
        self._check_name(str(path[1]), path)
        if not isinstance(body, dict):
            self.faults.append(Fault(f"its definition must be a map with a type, not {show(body)}", path))
            return Declaration("", path, {})
        keys = self.version.resource_keys
        if not body.keys() <= keys.keys():
            self._check_keys(body, list(keys), path, "a key of a resource")
        links: list[Link] = []
        compiler.links = links
        kind, fields, condition, depends_on = None, {}, True, []
        for key, value in body.items():
            if value is None or (name := keys.get(key)) is None:
                continue
            if name == "type":
                kind = value
            elif name == "depends_on":
                depends_on = self._depends_on(value, (*path, key))
            elif name == "description":
                fields[name] = value if isinstance(value, str) else None
            elif name == "condition":
                condition = compiler.condition(value, (*path, key))
            else:
                fields[name] = compiler.value(value, (*path, key))
        if not isinstance(kind, str) or not kind:
            message = f"its type must be a string, not {show(kind)}" if kind else "it has no type"
            self.faults.append(Fault(message, (*path, self.version.word("type"))))
            kind = ""
        return Declaration(kind, path, fields, condition, depends_on, links)

    def _check_name(self, name: str, path: Path) -> None:
        if problem := name_problem(name):
            self.faults.append(Fault(problem, path, at_key=True))
        elif name in self.parameters:
            self.faults.append(Fault("a parameter has the same name", path, at_key=True))

    def _depends_on(self, value: Json, path: Path) -> list[Link]:
        if isinstance(value, str):
            return [Link(value, path)]
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            return [Link(name, (*path, index)) for index, name in enumerate(value)]
        self.faults.append(Fault(f"{path[-1]} takes the name of a resource, or a list of names", path))
        return []

    def _output(self, body: Json, path: Path, compiler: Compiler) -> Output:
        value, description, condition = map(self.version.word, ("value", "description", "condition"))
        if isinstance(body, dict) and not self.version.cfn:
            self._check_keys(body, self.version.output_keys, path, "a key of an output")
        if not isinstance(body, dict) or value not in body:
            self.faults.append(Fault(f"its definition must be a map with the key {show(value)}", path))
            return Output(path, None, None, True)
        compiler.links = []
        guard = body.get(condition) if condition in self.version.output_keys else None
        guard = True if guard is None else compiler.condition(guard, (*path, condition))
        return Output(path, compiler.value(body[value], (*path, value)), body.get(description), guard)


def name_problem(name: str) -> str | None:
    """Of a resource or a member, whose name must be one segment of a URL."""
    if "/" in name or not 0 < len(name) <= _LONGEST_NAME:
        return f'a name has from 1 to {_LONGEST_NAME} characters, and no "/"'
    if name in (".", ".."):
        return 'a name cannot be "." or "..", which clients drop from a URL'
    return None


def _too_many(count: int, limits: Limits) -> OverLimit:
    return OverLimit(f"the template has {count:,} resources", "max_resources", limits)


def _plain_excess(source: str | JsonMap, limits: Limits) -> int:
    """The number of resources, if a glance shows too many; else 0. Reading so many takes seconds."""
    body: Json = source
    if isinstance(source, str):
        if source.count(":") <= limits.max_resources:
            return 0
        if block := _RESOURCES_BLOCK.search(source):
            end = _NEXT_SECTION.search(source, block.end())
            keys = re.compile(rf"\n{block[1]}([\w\"'][^\s:]*):\s")
            body = {
                "resources": dict.fromkeys(
                    keys.findall(source, block.start(), end.start() if end else len(source))
                )
            }
        else:
            with suppress(ValueError, RecursionError):
                body = json.loads(source)
    resources = (body.get("resources") or body.get("Resources")) if isinstance(body, dict) else None
    return len(resources) if isinstance(resources, dict) and len(resources) > limits.max_resources else 0


def _compile(text: str, is_object: bool, limits: Limits) -> Template:
    with no_collection():
        return Template(json.loads(text) if is_object else text, limits)


_SHELVES: Final = [(size, lru_cache(count)(_compile)) for size, count in _CACHED.items()]


def compiled_template(source: str | JsonMap, limits: Limits) -> Template:
    """Those last used are kept by their text, so that revisions and stacks share them."""
    if not isinstance(source, str) and _plain_excess(source, limits):
        return Template(source, limits)
    try:
        text = source if isinstance(source, str) else json.dumps(source)
        shelf = next((cached for size, cached in _SHELVES if len(text) <= size), _compile)
        return shelf(text, text is not source, limits)
    except RecursionError:
        return Template(source, limits)
