"""A stack's resources: which exist, what their types stand for, and what each must wait for."""

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, Miss, show
from stoker_hot.diagnostics.limits import OverLimit, WorkMeter
from stoker_hot.expressions.nodes import Link, Node, evaluate
from stoker_hot.schema import Sketch, TypeSchema
from stoker_hot.stack.evaluation import Evaluation, Sketching
from stoker_hot.stack.properties import CLEANUP, Fitter
from stoker_hot.template.registry import NO_GATES, Entry, Target
from stoker_hot.template.template import Declaration
from stoker_hot.values import UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.scope import Scope

DELETION_POLICIES: Final = ("Delete", "Retain", "Snapshot")
_FREE_WILDCARDS: Final = 16
_WILDCARD_WORK: Final = 64
_ANYTHING: Final = TypeSchema("", any_properties=True, any_attributes=True)
"""Stands for a type that was not found, so that the rest can still be checked."""


class ResourceDefinition:
    """A resource whose condition holds. It has a `schema`, or else a `template_file`."""

    __slots__ = (
        "declaration",
        "entry",
        "hooks",
        "name",
        "requires",
        "restricted_actions",
        "schema",
        "template_file",
        "type",
    )

    def __init__(self, name: str, declaration: Declaration, target: Target) -> None:
        self.name = name
        self.type = declaration.type
        self.declaration = declaration
        self.schema: TypeSchema | None = target.schema
        self.template_file: str | None = target.file
        self.entry: Entry | None = target.entry
        self.requires: tuple[str, ...] = ()
        self.hooks = NO_GATES
        self.restricted_actions = NO_GATES

    def __repr__(self) -> str:
        return f"ResourceDefinition({self.name!r}, {self.type!r})"


class ResolvedResource(NamedTuple):
    properties: JsonMap
    metadata: Json
    update_policy: JsonMap
    deletion_policy: str
    external_id: str | None


def define(name: str, declaration: Declaration, on: Evaluation) -> ResourceDefinition:
    scope = on.scope
    if scope.registry.wildcards > _FREE_WILDCARDS:
        on.meter.spend(_WILDCARD_WORK * scope.registry.wildcards)
    try:
        target = scope.registry.find(declaration.type, name)
        if target is None:
            raise _unknown_type(name, declaration.type, scope)
        if target.file is not None:
            target = target._replace(file=scope.library.find_file(target.file, scope.base_file))
    except Fault as fault:
        if declaration.type:
            on.fail(fault.at((*declaration.path, scope.template.version.word("type"))))
        target = Target(_ANYTHING, None)
    definition = ResourceDefinition(name, declaration, target)
    definition.hooks = scope.registry.gates(name, "hooks")
    definition.restricted_actions = scope.registry.gates(name, "restricted_actions")
    return definition


def _unknown_type(name: str, kind: str, scope: "Scope") -> Fault:
    mapped = next((new for _, new in scope.registry.mappings(kind, name)), None)
    message = f"the type {show(kind)} is unknown"
    if mapped is not None:
        message = f"the environment maps the type {show(kind)} to {show(mapped)}, which is unknown"
    wanted = kind if mapped is None else mapped
    hint: str | Miss = Miss(wanted, [it for it in scope.registry.names() if it != wanted])
    if wanted.endswith((".yml", ".json")):
        hint = "The name of a template must end in .yaml or .template."
    of_cloud = wanted.startswith(("OS::", "AWS::")) and not wanted.startswith("OS::Heat::")
    kind = "ResourceTypeUnavailable" if of_cloud else "StackValidationFailed"
    return Fault(message, hint=hint, certain=True, kind=kind)


class _Unsketched(Exception):
    """A type asks for neighbours whose properties have not been worked out yet."""


class Survey:
    """All the resources that may exist. `undecided` says that an unknown value leaves some of it open."""

    def __init__(self, scope: "Scope") -> None:
        self.on = Evaluation(scope)
        self.undecided = False
        self.work = 0
        self.definitions: dict[str, ResourceDefinition] = {}
        self._sketches: dict[str, list[Sketch]] = {}
        self._scope = scope

    def take(self) -> None:
        for _ in self.steps():
            pass

    def steps(self) -> Iterator[None]:
        """Takes the survey, pausing after each resource that it evaluates."""
        scope = self._scope
        for name, declaration in scope.template.resources.items():
            if (enabled := scope.enabled(name)) is not False:
                self.undecided |= enabled is UNKNOWN
                self.definitions[name] = define(name, declaration, self.on)
            yield
        self._settle(self.on.meter)
        for definition in self.definitions.values():
            declaration = definition.declaration
            if declaration.links or declaration.depends_on:
                definition.requires = tuple(dict.fromkeys(self._named(declaration)))
                self._settle(self.on.meter)
            if "external_id" in declaration.fields:
                if definition.requires:
                    message = "a resource with an external_id cannot depend on another"
                    self.on.fail(Fault(message, (*declaration.path, "external_id"), at_key=True))
            elif definition.schema and definition.schema.after:
                implied = yield from self._implied(definition)
                others = (name for name in implied if name in self.definitions and name != definition.name)
                definition.requires = tuple(dict.fromkeys((*definition.requires, *others)))
            yield

    def _implied(self, definition: ResourceDefinition) -> Generator[None, None, list[str]]:
        assert definition.schema and definition.schema.after
        own = self._sketch(definition)
        while True:
            try:
                return list(definition.schema.after(own, self._neighbours))
            except _Unsketched as wanted:
                kind = wanted.args[0]
            self._sketches[kind] = []
            for other in self.definitions.values():
                if other.schema and other.schema.name == kind:
                    self._sketches[kind].append(self._sketch(other))
                    yield

    def _settle(self, meter: WorkMeter) -> None:
        """Each resource has a full meter of its own, and all of them together the limit of a tree."""
        self.work += meter.spent
        meter.spent = meter.yaql_steps = 0
        if self.work > meter.limits.max_tree_bytes:
            raise OverLimit("the tree's values are too large", "max_tree_bytes", meter.limits)

    def _named(self, declaration: Declaration) -> Iterator[str]:
        template = self._scope.template
        for link in declaration.depends_on:
            if link.name in self.definitions:
                yield link.name
            elif link.name not in template.resources:
                hint = Miss(link.name, template.resources, template.version.word("resources"))
                message = f"it depends on {show(link.name)}, which this template does not define"
                self.on.fail(Fault(message, link.path, hint=hint, kind="InvalidTemplateReference"))
        for link in declaration.links:
            name = self._follow(link) if link.guards or isinstance(link.name, Node) else link.name
            if isinstance(name, str) and name in self.definitions:
                yield name

    def _follow(self, link: Link) -> Json:
        for choice, wanted in link.guards:
            if (truth := self.on.decide(choice.condition, choice.path)) is not wanted:
                self.undecided |= truth is UNKNOWN
                return None
        name = evaluate(link.name, self.on)
        if name is UNKNOWN and any(it.path[: len(link.path)] == link.path for it in self._inner(link)):
            self.on.fail(Fault("the name of a resource cannot come from another resource", link.path))
        self.undecided |= name is UNKNOWN
        return name

    def _inner(self, link: Link) -> Iterator[Link]:
        links = self._scope.template.resources[str(link.path[1])].links
        return (other for other in links if other is not link)

    def _sketch(self, definition: ResourceDefinition) -> Sketch:
        assert definition.schema is not None
        on = Evaluation(self._scope, Sketching())
        properties = _properties(definition, on)
        self._settle(on.meter)
        return Sketch(definition.name, definition.schema.name, properties)

    def _neighbours(self, kind: str) -> Sequence[Sketch]:
        if kind not in self._sketches:
            raise _Unsketched(kind)
        return self._sketches[kind]


def _map_field(definition: ResourceDefinition, name: str, on: Evaluation) -> Json:
    declaration = definition.declaration
    if name not in declaration.fields:
        return {}
    path = (*declaration.path, on.scope.template.version.word(name))
    value = on.value(declaration.fields[name], path)
    if value is not UNKNOWN and value is not None and not isinstance(value, dict):
        return on.fail(Fault(f"{path[-1]} must be a map, not {show(value)}", path))
    return value or {}


def _properties(definition: ResourceDefinition, on: Evaluation) -> JsonMap:
    given, schema = _map_field(definition, "properties", on), definition.schema
    if given is UNKNOWN:
        names = (
            schema.properties if schema else on.scope.library.template(definition.template_file).parameters
        )
        return dict.fromkeys(names, UNKNOWN)
    if schema is None:
        return dict(given)
    path = (*definition.declaration.path, on.scope.template.version.word("properties"))
    if "external_id" in definition.declaration.fields:  # it is not made from them, so none is checked
        on = Evaluation(on.scope)
        fitted = Fitter(on, "property", len(path)).fields(given, schema.properties, path, any_key=True)
        return {name: value for name, value in fitted.items() if value is not UNKNOWN}
    described = definition.declaration.fields.get("description")
    if described and (field := schema.properties.get("description")) and field.on_change == "in_place":
        given = {"description": described} | given
    known = len(on.faults)
    fitter = Fitter(on, "property", len(path))
    fitted = fitter.fields(given, schema.properties, path, any_key=schema.any_properties)
    if schema.check and len(on.faults) == known and not isinstance(on.facts, Sketching):
        for problem in schema.check(fitted):
            on.fail(Fault(problem, path))
    return fitted


def _update_policy(definition: ResourceDefinition, on: Evaluation) -> JsonMap:
    given, schema = _map_field(definition, "update_policy", on), definition.schema
    if given is UNKNOWN:
        return {}
    if not given and not (schema and schema.update_policy):
        return {}
    path = (*definition.declaration.path, on.scope.template.version.word("update_policy"))
    fields = {"cleanup": CLEANUP, **(schema.update_policy if schema else {})}
    any_key = schema is None or schema.any_properties
    return Fitter(on, "update policy", len(path)).fields(given, fields, path, any_key=any_key)


def _text_field(definition: ResourceDefinition, name: str, on: Evaluation) -> Json:
    if name not in definition.declaration.fields:
        return None
    version = on.scope.template.version
    path = (*definition.declaration.path, version.word(name))
    value = on.value(definition.declaration.fields[name], path)
    if value is None or value is UNKNOWN:
        return value
    if not isinstance(value, str):
        return on.fail(Fault(f"{path[-1]} must be a string, not {show(value)}", path))
    if name != "deletion_policy" or value in DELETION_POLICIES:
        return value
    if version.since("2016-10-14") and value.islower() and value.title() in DELETION_POLICIES:
        return value.title()
    message = f"{show(value)} is not a deletion policy; use Delete, Retain or Snapshot"
    return on.fail(Fault(message, path, hint=Miss(value, DELETION_POLICIES)))


def resolve(definition: ResourceDefinition, on: Evaluation) -> ResolvedResource:
    properties = _properties(definition, on)
    external_id = _text_field(definition, "external_id", on)
    policy = _text_field(definition, "deletion_policy", on)
    return ResolvedResource(
        properties,
        _map_field(definition, "metadata", on),
        _update_policy(definition, on),
        "Retain" if external_id is not None else policy if isinstance(policy, str) else "Delete",
        external_id,
    )
