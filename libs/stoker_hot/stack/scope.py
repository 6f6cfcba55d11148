"""One stack: a template with its parameters' values, and its view of the environment."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Diagnostic, Fault, NotKnownYet, Path, TemplateError, show
from stoker_hot.diagnostics.limits import MIB, WORK_PER_DECISION, WORK_PER_VALUE, OverLimit, WorkMeter
from stoker_hot.expressions.versions import HOT, LATEST
from stoker_hot.schema import Constraint
from stoker_hot.stack.definitions import ResolvedResource, ResourceDefinition, Survey, define, resolve
from stoker_hot.stack.evaluation import Evaluation, ResourceResolver
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.parameter_binder import Binder, pseudo_parameters
from stoker_hot.syntax.source import Inclusion, Origin
from stoker_hot.template.parameters import as_text, from_property, secret_texts
from stoker_hot.template.registry import Registry
from stoker_hot.template.template import Declaration, Output, Template, compiled_template, name_problem
from stoker_hot.values import MASK, UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.template_set import TemplateSet

STACK_TYPE: Final = "OS::Heat::Stack"
_FORMAT: Final = 1
_MOST_DIAGNOSTICS: Final = 20
_STRETCH_WORK: Final = MIB
_WORK_PER_STEP: Final = 256
"""Of a survey, besides what it evaluates."""
_MEMBER_FIELDS: Final = ("properties", "metadata", "update_policy", "deletion_policy")


class Scope:
    def __init__(
        self, library: "TemplateSet", template: Template, identity: StackIdentity, registry: Registry
    ) -> None:
        self.library = library
        self.template = template
        self.identity = identity
        self.registry = registry
        self.template_file: str | None = None
        self.base_file: str | None = None
        """The file from whose folder relative names are read."""
        self.depth = 0
        self.parameters: JsonMap = {}
        self.secrets: Sequence[str] = ()
        """The texts of hidden values: its own, and those that reach it from the stacks above."""
        self.facade: Json = library.bundle.parent.get("facade")
        self.truths: JsonMap = {}
        self.condition_faults: list[Fault] = []
        self.found: list[tuple[Scope, Fault]] = []
        """What was wrong with its parameters, each with the scope whose file shows the place."""
        self.work = 0
        self.parent: Inclusion | None = None
        self.members_path: Path | None = None
        """Of a group: where its template defines the members."""
        self.given_parameters: JsonMap = {}
        self._inherited: Sequence[str] = library.bundle.parent.get("secrets", ())
        self._text: str | None = None
        self._enabled: JsonMap = {}
        self._stretches: Iterator[float] | None = None
        self._survey: Survey | Exception | None = None

    @classmethod
    def for_root(cls, library: "TemplateSet", identity: StackIdentity) -> "Scope":
        return cls.unchecked_root(library, identity).checked()

    @classmethod
    def unchecked_root(
        cls, library: "TemplateSet", identity: StackIdentity, *, partial: bool = False
    ) -> "Scope":
        scope = cls(library, library.template(None), identity, library.registry)
        scope.bind(library.bundle.environment.get("parameters") or {}, partial=partial)
        return scope

    @property
    def description(self) -> str:
        return self.template.description if self.members_path is None else "No description"

    @property
    def origin(self) -> Origin:
        name = "inline template" if self._text is not None else self.library.file_name(self.base_file)
        return Origin(name, self.template.document, self.parent)

    def explain(self, fault: Fault, member: str | None = None) -> Diagnostic:
        return self.origin.explain(fault, self.secrets, member)

    def _error(self, faults: Iterable[Fault], member: str | None = None) -> TemplateError:
        member = None if self.members_path is None else member
        return TemplateError(self.explain(fault, member) for fault in list(faults)[:_MOST_DIAGNOSTICS])

    def bind(
        self,
        given: JsonMap,
        *,
        partial: bool = False,
        plugged: Mapping[str, Constraint] | None = None,
        giver: "tuple[Scope, Path] | None" = None,
    ) -> None:
        """Faults go to `found`. Those of given values are shown at the `giver`, if there is one."""
        meter = WorkMeter(self.library.limits)
        binder = Binder(self.template, self.library.defaults, meter, plugged)
        try:
            binder.bind(given, partial=partial)
        except OverLimit as limit:
            binder.faults.append(limit)
        self.given_parameters, self.work = given, meter.spent
        self.library.work += meter.spent
        self.facade = UNKNOWN if partial and self.facade is None else self.facade
        self.parameters = pseudo_parameters(self.identity, cfn=self.template.version.cfn) | binder.values
        self.secrets = tuple(dict.fromkeys((*self._inherited, *binder.secrets)))
        self.found += [(self, fault) for fault in binder.faults]
        for name, fault in binder.refused:
            declared = self.template.parameters.get(name)
            if giver is None:
                self.found.append((self, fault.at(declared.path if declared else ())))
            else:
                self.refuse(name, fault, giver)

    def refuse(self, name: str, fault: Fault, giver: "tuple[Scope, Path]") -> None:
        if name in self.template.parameters:
            fault.message = f"the parameter {show(name)} of {self.origin.name}: {fault.message}"
        else:
            fault.message += f" in {self.origin.name}"
        self.found.append((giver[0], fault.at((*giver[1], name))))

    def checked(self) -> "Scope":
        errors = [(self, fault) for fault in self.template.errors]
        if errors := errors + [it for it in self.found if not it[1].warning]:
            shown = errors[:_MOST_DIAGNOSTICS]
            raise TemplateError(scope.origin.explain(fault, self.secrets) for scope, fault in shown)
        return self

    def enabled(self, name: str) -> Json:
        """Whether a resource's condition holds: True, False or UNKNOWN."""
        declaration = self.template.resources[name]
        if declaration.condition is True:
            return True
        if name not in self._enabled:
            on = Evaluation(self)
            on.faults = self.condition_faults
            path = (*declaration.path, self.template.version.word("condition"))
            self._enabled[name] = on.decide(declaration.condition, path)
            self.work += on.meter.spent
            self.library.work += on.meter.spent
            if self.work > WORK_PER_VALUE * self.library.limits.max_value_bytes:
                raise OverLimit("the conditions take too much work", "max_value_bytes", self.library.limits)
        return self._enabled[name]

    def analyze_in_slices(self) -> Iterator[float]:
        """Works out `resources` a stretch at a time, and gives each one's cost in a planner's decisions.

        An ordinary template is less than one stretch. Callers may take turns, or stop halfway.
        """
        if self._stretches is None:
            self._stretches = self._survey_in_stretches()
        while (cost := next(self._stretches, None)) is not None:
            yield cost

    def _survey_in_stretches(self) -> Iterator[float]:
        if self.members_path is not None:
            return
        survey, counted = Survey(self), self.work
        try:
            for steps, _ in enumerate(survey.steps()):
                done = self.work + survey.work + steps * _WORK_PER_STEP
                if done - counted >= _STRETCH_WORK:
                    yield (done - counted) / WORK_PER_DECISION
                    counted = done
        except OverLimit as limit:
            self._survey = self._error([limit])
        except Exception as error:  # A plug-in's. Whoever asks for `resources` gets it.
            self._survey = error
        else:
            self._survey = survey
        self.library.work += survey.work

    @cached_property
    def resources(self) -> Mapping[str, ResourceDefinition]:
        for _ in self.analyze_in_slices():
            pass
        if (survey := self._survey) is None:
            return {}
        if isinstance(survey, Exception):
            raise survey
        if faults := self.condition_faults + survey.on.faults:
            raise self._error(faults)
        if survey.undecided:
            raise NotKnownYet(f"a condition in {self.origin.name} depends on a value that is not known yet")
        return survey.definitions

    def masked_parameters(self) -> dict[str, str]:
        declared = self.template.parameters
        return {
            name: MASK if it and it.hidden else as_text(it.type if it else "string", value)
            for name, value in self.parameters.items()
            for it in [declared.get(name)]
        }

    def template_as_json(self) -> JsonMap:
        """The template as it was written. A group has none of its own."""
        return dict(self.template.document.value) if self.members_path is None else {HOT: LATEST.date}

    def resolve(self, definition: ResourceDefinition, facts: ResourceResolver) -> ResolvedResource:
        on = Evaluation(self, facts)
        try:
            resolved = resolve(definition, on)
        except OverLimit as limit:
            raise self._error([limit], definition.name) from None
        finally:
            self.library.work += on.meter.spent
        if on.faults or self.condition_faults:
            raise self._error(on.faults or self.condition_faults, definition.name)
        return resolved

    def outputs(self, facts: ResourceResolver) -> JsonMap:
        if self.members_path is not None:
            return {}
        shown: JsonMap = {}
        on = Evaluation(self, facts)
        for key, output in self.template.outputs.items():
            shown[key] = {"value": None, "description": output.description or "No description given"}
            on.faults, on.meter.yaql_steps = [], 0
            try:
                value = self.output(output, on)
            except OverLimit as limit:
                on.faults = [limit]
            except Exception as error:  # one broken output must not take the stack with it
                on.faults = [Fault(f"{type(error).__name__}: {error}", output.path)]
            if faults := on.faults or self.condition_faults:
                shown[key]["error"] = str(self._error(faults))
            else:
                shown[key]["value"] = value
        self.library.work += on.meter.spent
        return shown

    def output(self, output: Output, on: Evaluation) -> Json:
        truth = on.decide(output.condition, (*output.path, self.template.version.word("condition")))
        if truth is UNKNOWN:
            return on.explore(output.value)
        return on.value(output.value, output.path) if truth else None

    def nested_scope(
        self, definition: ResourceDefinition, resolved: ResolvedResource, identity: StackIdentity
    ) -> "Scope":
        """The stack of a template resource, or of an `OS::Heat::Stack`."""
        try:
            return self.unchecked_child(definition, resolved, identity).checked()
        except Fault as fault:
            raise self._error([fault], definition.name) from None

    def unchecked_child(
        self,
        definition: ResourceDefinition,
        resolved: ResolvedResource,
        identity: StackIdentity,
        plugged: Mapping[str, Constraint] | None = None,
    ) -> "Scope":
        file, text = definition.template_file, None
        given: Json = resolved.properties
        path = (*definition.declaration.path, self.template.version.word("properties"))
        if file is None:
            text, given, path = given.get("template"), given.get("parameters") or {}, (*path, "parameters")
            if text is UNKNOWN:
                raise NotKnownYet(f"the template of {show(definition.name)} is not known yet")
            file = self.library.file_with(text or "")
        template = self.library.template(file) if file else compiled_template(text or "", self.library.limits)
        child = self._below(definition, template, identity)
        child.template_file, child.base_file, child._text = (
            file,
            file or self.base_file,
            None if file else text or "",
        )
        child.parent = Inclusion(self.origin, definition.declaration.path, definition.name)
        child.facade = {name: getattr(resolved, name) for name in _MEMBER_FIELDS[1:]}
        if given is UNKNOWN:
            given = dict.fromkeys(template.parameters, UNKNOWN)
        elif definition.template_file is not None:
            given = {name: child._passed(name, value, (self, path)) for name, value in given.items()}
        child._inherited = child._reaching(self.secrets, given) if self.secrets else ()
        child.bind(given, plugged=plugged, giver=(self, path))
        return child

    def _reaching(self, secrets: Sequence[str], given: JsonMap) -> list[str]:
        """Those that flow into this stack. The rest would only be stored again with each member."""
        defaults = (self.library.defaults.get(name) for name in self.template.parameters)
        values = (*given.values(), *defaults, self.facade, self._text)
        texts = "\0".join(text for value in values for text in secret_texts(value))
        return [secret for secret in secrets if secret in texts]

    def _passed(self, name: str, value: Json, giver: "tuple[Scope, Path]") -> Json:
        declared = self.template.parameters.get(name)
        if declared is None or type(value) is str:
            return value
        if declared.type == "string" and not declared.hidden and isinstance(value, int | float):
            warning = giver[0].template.document.misread((*giver[1], name), str(value))
            self.found += [(giver[0], warning)] if warning else []
        try:
            return from_property(declared.type, value)
        except Fault as fault:
            self.refuse(name, fault, giver)
            return UNKNOWN

    def _below(self, definition: ResourceDefinition, template: Template, identity: StackIdentity) -> "Scope":
        limits = self.library.limits
        if self.depth >= limits.max_depth:
            raise OverLimit("stacks are nested too deeply", "max_depth", limits).at(
                definition.declaration.path
            )
        scope = Scope(
            self.library, template, identity, self.registry.child(definition.name, definition.entry)
        )
        scope.depth, scope.facade = self.depth + 1, None
        scope.secrets = scope._inherited = self.secrets
        return scope

    def group_scope(self, definition: ResourceDefinition, identity: StackIdentity) -> "Scope":
        """It has no resources: `member` defines them. Their faults are shown in this scope's file."""
        try:
            group = self._below(definition, self.template, identity)
        except OverLimit as limit:
            raise self._error([limit], definition.name) from None
        group.base_file, group._text, group.parent = self.base_file, self._text, self.parent
        group.parameters = pseudo_parameters(identity, cfn=False)
        written = definition.schema.properties if definition.schema else {}
        inner = [name for name in ("resource_def", "resource") if name in written][:1]
        path = definition.declaration.path
        group.members_path = (*path, self.template.version.word("properties"), *inner) if inner else path
        return group

    def define_member(self, name: str, snippet: JsonMap) -> ResourceDefinition:
        """The snippet is plain data: a map in it that looks like a function is not one."""
        on = Evaluation(self)
        definition = self.unchecked_member(name, snippet, on)
        self.library.work += on.meter.spent
        if on.faults:
            raise self._error(on.faults, name)
        return definition

    def unchecked_member(self, name: str, snippet: JsonMap, on: Evaluation) -> ResourceDefinition:
        kind, path = snippet.get("type"), self.members_path or ()
        if not isinstance(kind, str) or not kind:
            if kind is not UNKNOWN:
                on.fail(Fault("a member needs a type", path))
            kind = ""
        fields = {key: snippet[key] for key in _MEMBER_FIELDS if snippet.get(key) is not None}
        if problem := name_problem(name):
            on.fail(Fault(problem, path))
        return define(name, Declaration(kind, path, fields), on)

    def to_binding(self) -> Json:
        """All that `TemplateSet.restore` needs to make this scope again. It holds hidden values."""
        if self.depth == 0:
            return {"format": _FORMAT}
        return {
            "format": _FORMAT,
            "depth": self.depth,
            "file": self.template_file,
            "base": self.base_file,
            "text": self._text,
            "members": None if self.members_path is None else list(self.members_path),
            "parameters": self.given_parameters,
            "facade": self.facade,
            "registry": self.registry.overrides(),
            "secrets": list(self._inherited),
        }

    @classmethod
    def from_binding(cls, library: "TemplateSet", binding: Json, identity: StackIdentity) -> "Scope":
        if not binding or "depth" not in binding:
            return cls.for_root(library, identity)
        text = binding["text"]
        template = (
            library.template(binding["base"]) if text is None else compiled_template(text, library.limits)
        )
        scope = cls(library, template, identity, library.registry.with_view(binding["registry"]))
        scope.depth, scope.facade, scope._text = binding["depth"], binding["facade"], text
        scope.template_file, scope.base_file = binding["file"], binding["base"]
        scope.secrets = scope._inherited = tuple(binding["secrets"])
        if binding["members"] is None:
            scope.bind(binding["parameters"])
        else:
            scope.members_path = tuple(binding["members"])
            scope.parameters = pseudo_parameters(identity, cfn=False)
        return scope.checked()
