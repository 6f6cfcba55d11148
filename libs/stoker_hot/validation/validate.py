"""Checks a whole tree of templates before anything starts, and finds all its faults at once."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Diagnostic, Fault, NotKnownYet, TemplateError
from stoker_hot.diagnostics.limits import OverLimit, no_collection
from stoker_hot.schema import Members, Sample
from stoker_hot.stack.definitions import ResolvedResource, ResourceDefinition, Survey, resolve
from stoker_hot.stack.evaluation import Evaluation
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.ordering import cycle_fault, in_order
from stoker_hot.stack.scope import STACK_TYPE, Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.template import Template
from stoker_hot.validation.attribute_sets import ANYTHING, AttributeSet, ValidationResolver
from stoker_hot.validation.facade import facade_faults, type_warnings
from stoker_hot.validation.resource_counter import ResourceCounter
from stoker_hot.values import UNKNOWN, same

_MOST_DIAGNOSTICS: Final = 50
_NO_IDENTITY: Final = StackIdentity("", "", "")


class Subtree(NamedTuple):
    """What was learnt of one resource, or of the root."""

    offer: AttributeSet = ANYTHING
    size: int = 0
    """The number of resources inside it."""
    scope: Scope | None = None
    nested: "Mapping[str, tuple[str, Subtree]]" = MappingProxyType({})
    """The nested stacks and groups in it, by name, each with its type."""


class _Enough(Exception):
    """A limit was passed, or there are as many errors as anyone will read."""


class _Finding(NamedTuple):
    scope: Scope
    fault: Fault
    member: str | None
    holder: Scope
    """The scope whose hidden values the message might hold."""


class Validation:
    def __init__(self, library: TemplateSet, members: Members, excused: Collection[str] = ()) -> None:
        self.tree = Subtree()
        self._excused = excused
        self._library = library
        self._members = members
        self._errors: dict[object, _Finding] = {}
        self._warnings: dict[object, _Finding] = {}
        self._templates: set[Template] = set()
        self._facades: set[object] = set()
        self._subtrees: dict[object, Subtree | None] = {}
        self._census = ResourceCounter(library)
        self._plain: dict[str, Subtree] = {}
        self._resources = 0
        self._work = 0

    def run(self, identity: StackIdentity, *, partial: bool = False) -> list[Diagnostic]:
        """With `partial`, a parameter of the root may lack a value."""
        library = self._library
        root = Scope(library, library.template(None), identity, library.registry)
        given = library.bundle.environment.get("parameters") or {}
        root.bind(given, partial=partial, plugged=library.constraints)
        try:
            self._note_binding(root)
            with no_collection():
                self.tree = self._stack(root, doubtful=False)
        except _Enough:
            pass
        errors, warnings = (
            [self._explain(it) for it in found.values()] for found in (self._errors, self._warnings)
        )
        return [*_by_place(errors), *library.bundle.warnings, *_by_place(warnings)]

    def _explain(self, finding: _Finding) -> Diagnostic:
        return finding.scope.origin.explain(finding.fault, finding.holder.secrets, finding.member)

    def _note(
        self, scope: Scope, faults: Iterable[Fault], member: str | None = None, holder: Scope | None = None
    ) -> None:
        """A template that is used many times reports each of its faults once."""
        for fault in faults:
            if fault.kind in self._excused:
                continue
            found = self._warnings if fault.warning else self._errors
            once = fault.warning and fault.message.startswith("the constraint")
            key = (
                fault.message
                if once
                else (scope.template, fault.path, fault.message if member is None else "")
            )
            if len(found) < _MOST_DIAGNOSTICS:
                found.setdefault(key, _Finding(scope, fault, member, holder or scope))
            if isinstance(fault, OverLimit) or len(self._errors) >= _MOST_DIAGNOSTICS:
                raise _Enough

    def _note_binding(self, scope: Scope, *, doubtful: bool = False, member: str | None = None) -> None:
        if scope.template not in self._templates:
            self._templates.add(scope.template)
            self._note(scope, scope.template.faults)
        for place, fault in scope.found:
            if fault.certain or not doubtful or isinstance(fault, OverLimit):
                self._note(place, [fault], None if place is scope else member, scope)

    def _spend(
        self, scope: Scope, work: int, resources: int = 0, at: ResourceDefinition | None = None
    ) -> None:
        limits = self._library.limits
        self._work += work
        self._resources += resources
        path = at.declaration.path if at else ()
        if self._resources > limits.max_resources:
            self._note(
                scope, [OverLimit("the tree has too many resources", "max_resources", limits).at(path)]
            )
        if self._work > limits.max_tree_bytes:
            self._note(
                scope, [OverLimit("the tree's values are too large", "max_tree_bytes", limits).at(path)]
            )

    def _stack(self, scope: Scope, *, doubtful: bool) -> Subtree:
        if not scope.template.readable:
            return Subtree()
        try:
            return self._readable_stack(scope, doubtful)
        except OverLimit as limit:
            self._note(scope, [limit])
            raise

    def _readable_stack(self, scope: Scope, doubtful: bool) -> Subtree:
        before, survey, offers = self._resources, Survey(scope), ValidationResolver()
        survey.take()
        self._spend(scope, scope.work + survey.work, len(survey.definitions))
        self._note(scope, (fault for fault in survey.on.faults if fault.certain or not doubtful))
        order, cycles = in_order(survey.definitions)
        self._note(scope, (cycle_fault(cycle, survey.definitions) for cycle in cycles))
        nested = {}
        for definition in order:
            on = Evaluation(scope, offers, self._library.constraints)
            on.doubtful = doubtful or scope.enabled(definition.name) is UNKNOWN
            subtree = self._resource(definition, on)
            offers.by_name[definition.name] = subtree.offer
            if subtree.scope is not None:
                nested[definition.name] = (definition.type, subtree)
        self._outputs(scope, offers, doubtful)
        self._note(scope, scope.condition_faults)
        self._unused_conditions(scope)
        resources = dict.fromkeys(scope.template.resources, ANYTHING) | offers.by_name
        return Subtree(
            AttributeSet(scope.template.outputs, resources), self._resources - before, scope, nested
        )

    def _outputs(self, scope: Scope, offers: ValidationResolver, doubtful: bool) -> None:
        """A stack completes with a broken output, so only what could never work is an error."""
        on = Evaluation(scope, offers)
        on.doubtful = doubtful
        for output in scope.template.outputs.values():
            on.meter.yaql_steps = 0
            scope.output(output, on)
        for fault in on.faults:
            of_root = fault.kind == "UserParameterMissing" and scope.depth == 0
            fault.warning = of_root or not (fault.certain or fault.kind.endswith("Reference"))
        self._note(scope, on.faults + on.warnings)
        self._spend(scope, on.meter.spent)

    def _unused_conditions(self, scope: Scope) -> None:
        on, used = Evaluation(scope), len(scope.condition_faults)
        for name in scope.template.conditions:
            on.meter.yaql_steps = 0
            on.decide(name, (scope.template.version.word("conditions"), name))
        for fault in scope.condition_faults[used:]:
            fault.warning = not fault.certain or fault.kind == "UserParameterMissing"
        self._note(scope, scope.condition_faults[used:])
        self._spend(scope, on.meter.spent)

    def _resource(self, definition: ResourceDefinition, on: Evaluation) -> Subtree:
        scope, schema = on.scope, definition.schema
        member = None if scope.members_path is None else definition.name
        resolved = resolve(definition, on)
        if on.faults or on.warnings:
            self._note(scope, on.faults + on.warnings, member)
        self._spend(scope, on.meter.spent, at=definition)
        self._mapping(scope, definition, member)
        if "external_id" in definition.declaration.fields and self._is_container(definition):
            path = (*definition.declaration.path, "external_id")
            self._note(
                scope, [Fault("a nested stack or a group cannot have an external_id", path, at_key=True)]
            )
            return Subtree()
        if schema is None or schema.name == STACK_TYPE:
            subtree = self._child(definition, resolved, on, member)
            return subtree if schema is None else subtree._replace(offer=AttributeSet(schema.attributes))
        if (sample := self._members(schema, resolved.properties)) is not None:
            return self._group(definition, sample, on)
        if schema.name not in self._plain:
            self._plain[schema.name] = Subtree(
                AttributeSet(None if schema.any_attributes else schema.attributes)
            )
        return self._plain[schema.name]

    def _is_container(self, definition: ResourceDefinition) -> bool:
        if (schema := definition.schema) is None or schema.name == STACK_TYPE:
            return True
        return self._members(schema, dict.fromkeys(schema.properties, UNKNOWN)) is not None

    def _mapping(self, scope: Scope, definition: ResourceDefinition, member: str | None) -> None:
        """Checks what the registry made of a type, once for each way of mapping it."""
        key = (scope.registry, definition.type, definition.template_file, definition.entry)
        if key in self._facades:
            return
        self._facades.add(key)
        path = (*definition.declaration.path, scope.template.version.word("type"))
        try:
            faults = [*facade_faults(scope, definition), *type_warnings(scope, definition)]
        except Fault as fault:
            faults = [fault]
        self._note(scope, [fault.at(path) for fault in faults], member)

    def _child(
        self, definition: ResourceDefinition, resolved: ResolvedResource, on: Evaluation, member: str | None
    ) -> Subtree:
        scope, path = on.scope, definition.declaration.path
        identity = _NO_IDENTITY._replace(project=scope.identity.project)
        registry = scope.registry.child(definition.name, definition.entry)
        key = (definition.template_file, scope.base_file, hash(repr(resolved)), on.doubtful, registry)
        if key in self._subtrees and self._subtrees[key] is None:
            if not on.doubtful:
                name = scope.library.file_name(definition.template_file)
                self._note(scope, [Fault(f"{name} includes itself, without end", path)], member)
            return Subtree()
        if known := self._subtrees.get((key, scope.depth)):
            self._spend(scope, 0, known.size, definition)
            return known
        if definition.template_file and not on.doubtful:
            least = self._census.least(definition.template_file, registry)
            self._spend(scope, 0, least, definition)
            self._resources -= least  # they are counted again as they are checked
        if on.doubtful and scope.depth >= self._library.limits.max_depth:
            return Subtree()
        try:
            child = scope.unchecked_child(definition, resolved, identity, self._library.constraints)
        except NotKnownYet:
            return Subtree()
        self._note_binding(child, doubtful=on.doubtful, member=member)
        self._subtrees[key] = None
        subtree = self._stack(child, doubtful=on.doubtful)
        del self._subtrees[key]
        if not child.found:  # else each use has faults of its own to show
            self._subtrees[key, scope.depth] = subtree
        return subtree

    def _group(self, definition: ResourceDefinition, sample: Sample, on: Evaluation) -> Subtree:
        assert definition.schema is not None
        scope, limits, before = on.scope, self._library.limits, self._resources
        if scope.depth >= limits.max_depth:
            raise OverLimit("stacks are nested too deeply", "max_depth", limits).at(
                definition.declaration.path
            )
        group = scope.group_scope(definition, _NO_IDENTITY._replace(project=scope.identity.project))
        self._spend(scope, 0, sample.count or 0, definition)
        members, start = {}, self._resources
        for name, snippet in sample.snippets.items():
            inner = Evaluation(group, plugged=self._library.constraints)
            inner.doubtful = on.doubtful
            member = group.unchecked_member(name, snippet, inner)
            members[name] = (member.type, self._resource(member, inner))
        unsampled = max((sample.count or 0) - len(members), 0)
        self._spend(scope, 0, unsampled * (self._resources - start) // max(len(members), 1), definition)
        names = (
            None if definition.schema.any_attributes and not sample.forwards else definition.schema.attributes
        )
        offer = AttributeSet(names, None, sample, [subtree.offer for _, subtree in members.values()])
        nested = {name: it for name, it in members.items() if it[1].scope is not None}
        return Subtree(offer, self._resources - before, group, nested)


def _by_place(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    files = list(dict.fromkeys(it.file for it in diagnostics))
    return sorted(diagnostics, key=lambda it: (files.index(it.file), it.line or 0, it.column or 0))


def validate(
    library: TemplateSet, identity: StackIdentity, members: Members, *, partial: bool = False
) -> list[Diagnostic]:
    """Errors first, then warnings. With `partial`, a parameter of the root may lack a value."""
    return Validation(library, members).run(identity, partial=partial)


def check_immutable(old: TemplateSet, new: TemplateSet) -> None:
    """Raises if an update changes a parameter that its template marks immutable."""
    fixed = [it for it in new.template(None).parameters.values() if it.immutable]
    if not fixed:
        return
    before, after = (Scope.unchecked_root(library, _NO_IDENTITY, partial=True) for library in (old, new))
    message, kind = "it is immutable, so an update cannot change its value", "ImmutableParameterModified"
    faults = [
        Fault(message, parameter.path, kind=kind)
        for parameter in fixed
        for values in [(before.parameters.get(parameter.name, UNKNOWN), after.parameters[parameter.name])]
        if all(value is not UNKNOWN for value in values) and not same(*values)
    ]
    if faults:
        raise TemplateError(map(after.explain, faults))
