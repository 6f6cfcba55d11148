"""The scope of one stack: its template, its parameter values and its view of the resource registry."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Final, NamedTuple

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import (
    MISSING_PARAMETER,
    Diagnostic,
    DocumentPath,
    Fault,
    NotKnownYet,
    TemplateError,
    quoted,
)
from stoker_hot.diagnostics.limits import MIB, WORK_PER_DECISION, WORK_PER_VALUE, LimitExceeded, WorkMeter
from stoker_hot.expressions.context import ResourceResolver
from stoker_hot.expressions.nodes import marks_of, mask_fault
from stoker_hot.expressions.versions import HOT_VERSION_KEY, LATEST
from stoker_hot.marks import Marks, marks_at
from stoker_hot.masking import Masker, secret_texts
from stoker_hot.schema import Constraint
from stoker_hot.stack import stack_types
from stoker_hot.stack.definitions import (
    ResolvedResource,
    ResourceDefinition,
    define_resource,
    resolve_resource,
)
from stoker_hot.stack.dependencies import DependencyAnalysis
from stoker_hot.stack.evaluation import Evaluation
from stoker_hot.stack.field_marks import MEMBER_PROPERTIES, NO_FIELD_MARKS, FieldMarks, nested_input_marks
from stoker_hot.stack.identity import StackIdentity, pseudo_parameters
from stoker_hot.stack.parameter_binder import ParameterBinder
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.syntax.source import Inclusion, SourceFile
from stoker_hot.template.parameters import TEXT_TYPES, display_value, from_property
from stoker_hot.template.registry import ResourceRegistry
from stoker_hot.template.template import (
    OutputDeclaration,
    ResourceDeclaration,
    Template,
    compile_template,
    name_problem,
)
from stoker_hot.values import MASK, UNKNOWN, Json, JsonMap

_FORMAT: Final = 1
_MAX_DIAGNOSTICS: Final = 20
_WORK_PER_SLICE: Final = MIB
_WORK_PER_STEP: Final = 256
"""The fixed cost of one step of a dependency analysis, in addition to what the step evaluates."""
_MEMBER_FIELDS: Final = ("properties", "metadata", "update_policy", "deletion_policy")


class ParameterFault(NamedTuple):
    """A fault in a stack's parameters, with the scope whose template contains the faulty value."""

    scope: "Scope"
    fault: Fault


class ParameterSource(NamedTuple):
    """The place in a parent's template that passes parameters to a nested stack."""

    scope: "Scope"
    path: DocumentPath


class Scope:
    """A template bound to one stack, in which the stack's resources and outputs are evaluated.

    `for_root` creates the scope of a root stack, and `nested_scope` and `group_scope` create those below
    it. Each raises `TemplateError` for an invalid template. The `unchecked_` variants record faults instead,
    so that validation can report all of them together.
    """

    def __init__(
        self,
        template_set: TemplateSet,
        template: Template,
        identity: StackIdentity,
        registry: ResourceRegistry,
    ) -> None:
        self.template_set = template_set
        self.template = template
        self.identity = identity
        self.registry = registry
        self.template_file: str | None = None
        """The template's key in `files`. It is None for a root, a group or an inline template."""
        self.base_file: str | None = None
        """The file against which relative file names are resolved. None means the root template."""
        self.depth = 0
        self.given_parameters: JsonMap = {}
        """The values from the request or the parent, before conversion and without defaults."""
        self.parameters: JsonMap = {}
        self.parameter_marks: Marks = False
        self.input_marks: JsonMap = template_set.bundle.parent.get("marks", {})
        """The marks of what the parent passed in; see `nested_input_marks`."""
        self.parameter_faults: list[ParameterFault] = []
        self.secrets: Sequence[str] = ()
        """The strings to search for in messages: the stack's sensitive inputs, and the secrets in them."""
        self.facade: Json = template_set.bundle.parent.get("facade")
        """The metadata and policies of the parent resource, for `resource_facade`."""
        self.condition_values: JsonMap = {}
        """The named conditions that have been evaluated so far."""
        self.condition_faults: list[Fault] = []
        self.work = 0
        """The work spent on this stack's parameters and resource conditions, in bytes."""
        self.included_from: Inclusion | None = None
        self.members_path: DocumentPath | None = None
        """Where the template defines a group's members. It is None unless the stack is a group."""
        self._inherited_secrets: Sequence[str] = template_set.bundle.parent.get("secrets", ())
        self._inline_template: str | None = None
        """The `template` property of an `OS::Heat::Stack`, if no file has that text."""
        self._enabled: JsonMap = {}
        self._analysis_slices: Iterator[float] | None = None
        self._analysis: DependencyAnalysis | Exception | None = None

    @property
    def is_group(self) -> bool:
        """Whether the stack holds a group's members. A group shares the template of its parent."""
        return self.members_path is not None

    @property
    def description(self) -> str:
        return "No description" if self.is_group else self.template.description

    def template_as_json(self) -> JsonMap:
        """Return the template as it was written, or an empty template for a group."""
        return {HOT_VERSION_KEY: LATEST.date} if self.is_group else dict(self.template.document.value)

    # Creating scopes

    @classmethod
    def for_root(cls, template_set: TemplateSet, identity: StackIdentity) -> "Scope":
        """Return the scope of a root stack."""
        return cls.unchecked_root(template_set, identity).checked()

    @classmethod
    def unchecked_root(
        cls,
        template_set: TemplateSet,
        identity: StackIdentity,
        *,
        partial: bool = False,
        plugin_constraints: Mapping[str, Constraint] | None = None,
    ) -> "Scope":
        """Return the scope of a root stack. With `partial`, a parameter without a value is UNKNOWN."""
        scope = cls(template_set, template_set.template(None), identity, template_set.registry)
        given = template_set.bundle.environment.get("parameters") or {}
        scope._bind_parameters(given, partial=partial, plugin_constraints=plugin_constraints)
        return scope

    def nested_scope(
        self, definition: ResourceDefinition, resolved: ResolvedResource, identity: StackIdentity
    ) -> "Scope":
        """Return the scope of the stack that implements a template resource or one of the stack types."""
        try:
            return self.unchecked_nested_scope(definition, resolved, identity).checked()
        except Fault as fault:
            raise self._error([fault], definition.name) from None

    def unchecked_nested_scope(
        self,
        definition: ResourceDefinition,
        resolved: ResolvedResource,
        identity: StackIdentity,
        *,
        plugin_constraints: Mapping[str, Constraint] | None = None,
    ) -> "Scope":
        """Return a nested stack's scope. Raise `NotKnownYet` if its template is an unknown value."""
        template_set, file, text = self.template_set, definition.template_file, ""
        given: Json = resolved.properties
        path = (*definition.declaration.path, self.template.version.keyword("properties"))
        keys = stack_types.NESTED_STACK_TYPES.get(definition.schema.name) if definition.schema else None
        if definition.schema and keys:
            if given.get(keys.template) is UNKNOWN:
                raise NotKnownYet(f"the template of {quoted(definition.name)} is not known yet")
            text, given = given.get(keys.template) or "", given.get(keys.parameters) or {}
            try:
                file = stack_types.template_file(definition.schema.name, text, template_set, self.base_file)
            except Fault as fault:
                raise fault.at((*path, keys.template)) from None
            path = (*path, keys.parameters)
        template = stack_types.compiled(file, text, template_set)
        child = self._new_child(definition, template, identity)
        child.template_file = file
        child.base_file = file or self.base_file
        child._inline_template = None if file else text
        child.included_from = Inclusion(self.source_file, definition.declaration.path, definition.name)
        child.facade = {
            "metadata": resolved.metadata,
            "update_policy": resolved.update_policy,
            "deletion_policy": resolved.deletion_policy,
        }
        child.input_marks = nested_input_marks(resolved.marks, keys)
        source = ParameterSource(self, path)
        if given is UNKNOWN:
            given = dict.fromkeys(template.parameters, UNKNOWN)
        elif keys is None:
            given = {name: child._from_property(name, value, source) for name, value in given.items()}
        child._inherited_secrets = child._secrets_passed_in(self._masker, given) if self.secrets else ()
        child._bind_parameters(given, plugin_constraints=plugin_constraints, source=source)
        return child

    def group_scope(self, definition: ResourceDefinition, identity: StackIdentity) -> "Scope":
        """Return the scope of a group's stack.

        The group's `resources` is empty, because `define_member` defines each member on demand. A member's
        faults are reported at the group's declaration in this scope's template.
        """
        try:
            group = self._new_child(definition, self.template, identity)
        except LimitExceeded as exceeded:
            raise self._error([exceeded], definition.name) from None
        group.base_file = self.base_file
        group._inline_template = self._inline_template
        group.included_from = self.included_from
        group.parameters = pseudo_parameters(identity, cfn=False)
        properties = definition.schema.properties if definition.schema else {}
        member_property = next((name for name in MEMBER_PROPERTIES if name in properties), None)
        group.members_path = definition.declaration.path
        if member_property is not None:
            group.members_path += (self.template.version.keyword("properties"), member_property)
        return group

    def _new_child(
        self, definition: ResourceDefinition, template: Template, identity: StackIdentity
    ) -> "Scope":
        """Return a scope one level below this one, with no parameters bound."""
        self.check_depth(definition)
        registry = self.registry.for_nested_stack(definition.name, definition.registry_entry)
        child = Scope(self.template_set, template, identity, registry)
        child.depth, child.facade, child.input_marks = self.depth + 1, None, {}
        child.secrets = child._inherited_secrets = self.secrets
        return child

    def check_depth(self, definition: ResourceDefinition) -> None:
        """Raise `LimitExceeded` at `definition` if this stack is too deep to contain another stack."""
        limits = self.template_set.limits
        if self.depth >= limits.max_depth:
            exceeded = LimitExceeded("stacks are nested too deeply", "max_depth", limits)
            raise exceeded.at(definition.declaration.path)

    # Storing and restoring

    def to_binding(self) -> Json:
        """Return the stored form of this scope, which contains hidden values.

        A root needs nothing but its revision, so its binding has only the format number.
        """
        if self.depth == 0:
            return {"format": _FORMAT}
        return {
            "format": _FORMAT,
            "depth": self.depth,
            "file": self.template_file,
            "base": self.base_file,
            "text": self._inline_template,
            "members": None if self.members_path is None else list(self.members_path),
            "parameters": self.given_parameters,
            "facade": self.facade,
            "registry": self.registry.overrides(),
            "secrets": list(self._inherited_secrets),
        } | ({"marks": self.input_marks} if self.input_marks else {})

    @classmethod
    def from_binding(cls, template_set: TemplateSet, binding: Json, identity: StackIdentity) -> "Scope":
        """Rebuild a scope from the result of `to_binding`, without evaluating the stack's ancestors."""
        if not binding or binding.get("depth", 0) == 0:
            return cls.for_root(template_set, identity)
        text = binding["text"]
        if text is None:
            template = template_set.template(binding["base"])
        else:
            template = compile_template(text, template_set.limits)
        scope = cls(
            template_set, template, identity, template_set.registry.with_overrides(binding["registry"])
        )
        scope.depth, scope.facade, scope._inline_template = binding["depth"], binding["facade"], text
        scope.template_file, scope.base_file = binding["file"], binding["base"]
        scope.secrets = scope._inherited_secrets = tuple(binding["secrets"])
        scope.input_marks = binding.get("marks", {})
        if binding["members"] is None:
            scope._bind_parameters(binding["parameters"])
        else:
            scope.members_path = tuple(binding["members"])
            scope.parameters = pseudo_parameters(identity, cfn=False)
        return scope.checked()

    # Parameters

    def masked_parameters(self) -> dict[str, str]:
        """Return the parameters as the API shows them: as strings, with sensitive values masked."""
        shown = {}
        for name, value in self.parameters.items():
            declared = self.template.parameters.get(name)
            if marks_at(self.parameter_marks, [name]):
                shown[name] = MASK
            else:
                shown[name] = display_value(declared.type if declared else "string", value)
        return shown

    def _bind_parameters(
        self,
        given: JsonMap,
        *,
        partial: bool = False,
        plugin_constraints: Mapping[str, Constraint] | None = None,
        source: ParameterSource | None = None,
    ) -> None:
        """Set `parameters` and `secrets`. Faults in given values are placed at `source`, if there is one."""
        meter = WorkMeter(self.template_set.limits)
        binder = ParameterBinder(
            self.template,
            parameter_defaults=self.template_set.parameter_defaults,
            given_marks=self.input_marks.get("parameters"),
            meter=meter,
            plugin_constraints=plugin_constraints,
        )
        try:
            binder.bind(given, partial=partial)
        except LimitExceeded as exceeded:
            binder.default_faults.append(exceeded)
        self.given_parameters, self.work = given, meter.spent
        self.template_set.work += meter.spent
        self.facade = UNKNOWN if partial and self.facade is None else self.facade
        self.parameters = pseudo_parameters(self.identity, cfn=self.template.version.cfn) | binder.values
        self.parameter_marks = binder.marks or False
        self.secrets = tuple(dict.fromkeys((*self._inherited_secrets, *binder.secrets)))
        self.parameter_faults += [ParameterFault(self, fault) for fault in binder.default_faults]
        for name, fault in binder.input_faults:
            if source is None:
                declared, fault.environment_path = self.template.parameters.get(name), ("parameters", name)
                self.parameter_faults.append(
                    ParameterFault(self, fault.at(declared.path if declared else ()))
                )
            else:
                self._report_in_parent(name, fault, source)

    def _report_in_parent(self, name: str, fault: Fault, source: ParameterSource) -> None:
        """Record a parameter's fault at the place where the parent passes that parameter."""
        if name in self.template.parameters:
            fault.message = f"the parameter {quoted(name)} of {self.source_file.name}: {fault.message}"
            if fault.kind == MISSING_PARAMETER:
                fault.phrase = heat_phrases.property_missing(name)
        else:
            fault.message += f" in {self.source_file.name}"
            fault.phrase = heat_phrases.property_unknown(name)
        self.parameter_faults.append(ParameterFault(source.scope, fault.at((*source.path, name))))

    def _from_property(self, name: str, value: Json, source: ParameterSource) -> Json:
        """Convert a property of the parent resource into the input for the parameter of the same name."""
        declared = self.template.parameters.get(name)
        if declared is None or type(value) is str:
            return value
        marks = declared.hidden or marks_at(self.input_marks, ["parameters", name])
        if declared.type in TEXT_TYPES:
            document = source.scope.template.document
            warnings = document.unquoted_scalar_warnings((*source.path, name), hidden=bool(marks))
            self.parameter_faults += [ParameterFault(source.scope, warning) for warning in warnings]
        try:
            return from_property(declared.type, value)
        except Fault as fault:
            mask_fault(fault, value, marks)
            self._report_in_parent(name, fault, source)
            return UNKNOWN

    def _secrets_passed_in(self, parent_masker: Masker, given: JsonMap) -> list[str]:
        """Return the parent's secrets that occur in this stack's inputs.

        The other secrets cannot appear here, and keeping them would store a copy with each nested stack.
        """
        defaults = (self.template_set.parameter_defaults.get(name) for name in self.template.parameters)
        inputs = (*given.values(), *defaults, self.facade, self._inline_template)
        texts = (text for value in inputs for text in secret_texts(value))
        return sorted(set().union(*map(parent_masker.occurring_in, texts)))

    @cached_property
    def _masker(self) -> Masker:
        return Masker(self.secrets)

    # Resources

    def is_enabled(self, name: str) -> Json:
        """Return the value of a resource's condition: True, False or UNKNOWN."""
        declaration = self.template.resources[name]
        if declaration.condition is True:
            return True
        if name not in self._enabled:
            evaluation, limits = Evaluation(self), self.template_set.limits
            evaluation.faults = self.condition_faults
            path = (*declaration.path, self.template.version.keyword("condition"))
            self._enabled[name] = evaluation.evaluate_condition(declaration.condition, path)
            self.work += evaluation.meter.spent
            self.template_set.work += evaluation.meter.spent
            if self.work > WORK_PER_VALUE * limits.max_value_bytes:
                raise LimitExceeded("the conditions take too much work", "max_value_bytes", limits)
        return self._enabled[name]

    @cached_property
    def resources(self) -> Mapping[str, ResourceDefinition]:
        """The resources whose conditions hold, by name.

        Reading this raises `TemplateError` for a fault, or `NotKnownYet` if a condition is unknown.
        """
        for _ in self.analyze_in_slices():
            pass
        if (analysis := self._analysis) is None:
            return {}
        if isinstance(analysis, Exception):
            raise analysis
        if faults := self.condition_faults + analysis.evaluation.faults:
            raise self._error(faults)
        if analysis.depends_on_unknown:
            raise NotKnownYet(
                f"a condition in {self.source_file.name} depends on a value that is not known yet"
            )
        return analysis.definitions

    def analyze_in_slices(self) -> Iterator[float]:
        """Compute `resources` a slice at a time, and yield the cost of each slice in planner decisions.

        This lets the planner serve other stacks during a long analysis. An ordinary template finishes
        without yielding. Several callers may advance the same analysis, and any caller may stop early.
        """
        if self._analysis_slices is None:
            self._analysis_slices = self._run_analysis()
        # `yield from` would close the shared generator when one caller stops.
        while (cost := next(self._analysis_slices, None)) is not None:
            yield cost

    def _run_analysis(self) -> Iterator[float]:
        if self.is_group:
            return
        analysis, reported = DependencyAnalysis(self), self.work
        try:
            for steps, _ in enumerate(analysis.steps()):
                total = self.work + analysis.work + steps * _WORK_PER_STEP
                if total - reported >= _WORK_PER_SLICE:
                    yield (total - reported) / WORK_PER_DECISION
                    reported = total
        except LimitExceeded as exceeded:
            self._analysis = self._error([exceeded])
        except Exception as error:  # from a plug-in's hook; reading `resources` raises it
            self._analysis = error
        else:
            self._analysis = analysis
        self.template_set.work += analysis.work

    def define_member(self, name: str, snippet: JsonMap) -> ResourceDefinition:
        """Return the definition of a group's member.

        The snippet is already evaluated, so a map in it that looks like a function call stays plain data.
        """
        evaluation = Evaluation(self)
        definition = self.unchecked_member(name, snippet, evaluation)
        self.template_set.work += evaluation.meter.spent
        if evaluation.faults:
            raise self._error(evaluation.faults, name)
        return definition

    def unchecked_member(self, name: str, snippet: JsonMap, evaluation: Evaluation) -> ResourceDefinition:
        """Return the definition of a group's member, and report its faults to `evaluation`."""
        type_name, path = snippet.get("type"), self.members_path or ()
        if not isinstance(type_name, str) or not type_name:
            if type_name is not UNKNOWN:
                evaluation.report(Fault("a member needs a type", path))
            type_name = ""
        fields = {key: snippet[key] for key in _MEMBER_FIELDS if snippet.get(key) is not None}
        if problem := name_problem(name):
            evaluation.report(Fault(problem, path))
        return define_resource(name, ResourceDeclaration(type_name, path, fields), evaluation)

    def resolve(
        self,
        definition: ResourceDefinition,
        resolver: ResourceResolver,
        inherited: FieldMarks = NO_FIELD_MARKS,
    ) -> ResolvedResource:
        """Evaluate a resource's fields, reading other resources through `resolver`.

        `inherited` has the marks that a group passes to its members.
        """
        evaluation = Evaluation(self, resolver)
        try:
            resolved = resolve_resource(definition, evaluation, inherited)
        except LimitExceeded as exceeded:
            raise self._error([exceeded], definition.name) from None
        finally:
            self.template_set.work += evaluation.meter.spent
        if faults := evaluation.faults or self.condition_faults:
            raise self._error(faults, definition.name)
        return resolved

    # Outputs

    def outputs(self, resolver: ResourceResolver) -> JsonMap:
        """Evaluate each output to its `value` and `description`, plus its `error` or its `marks`, if any."""
        if self.is_group:
            return {}
        results: JsonMap = {}
        evaluation = Evaluation(self, resolver)
        for key, output in self.template.outputs.items():
            results[key] = {"value": None, "description": output.description or "No description given"}
            evaluation.faults, evaluation.meter.yaql_steps = [], 0
            try:
                value = self.evaluate_output(output, evaluation)
            except LimitExceeded as exceeded:
                evaluation.faults = [exceeded]
            except Exception as error:  # a failing output must not fail the stack
                evaluation.faults = [Fault(f"it raised {type(error).__name__}", output.path)]
            if faults := evaluation.faults or self.condition_faults:
                results[key]["error"] = self._error(faults).api_message
            else:
                results[key]["value"] = value
                if marks := self.output_marks(key, resolver):
                    results[key]["marks"] = marks
        self.template_set.work += evaluation.meter.spent
        return results

    def output_marks(self, key: str, resolver: ResourceResolver) -> Marks:
        """Return which parts of an output are sensitive. This evaluates nothing."""
        return marks_of(self.template.outputs[key].value, Evaluation(self, resolver))

    def evaluate_output(self, output: OutputDeclaration, evaluation: Evaluation) -> Json:
        """Return the value of one output, which is None if its condition is false."""
        condition_path = (*output.path, self.template.version.keyword("condition"))
        truth = evaluation.evaluate_condition(output.condition, condition_path)
        if truth is UNKNOWN:
            return evaluation.check_branches(output.value)
        return evaluation.evaluate_value(output.value, output.path) if truth else None

    # Diagnostics

    @property
    def source_file(self) -> SourceFile:
        """The file in which this scope's faults are located."""
        is_inline = self._inline_template is not None
        name = "inline template" if is_inline else self.template_set.file_name(self.base_file)
        return SourceFile(name, self.template.document, self.included_from)

    def diagnose(self, fault: Fault, member: str | None = None) -> Diagnostic:
        """Locate a fault in this scope's template, and mask the secrets in its message."""
        return self.source_file.diagnose(fault, self.secrets, member)

    def checked(self) -> "Scope":
        """Return this scope, or raise `TemplateError` if its template or parameters have errors."""
        errors = [ParameterFault(self, fault) for fault in self.template.errors]
        errors += [found for found in self.parameter_faults if not found.fault.warning]
        if errors:
            shown = errors[:_MAX_DIAGNOSTICS]
            raise TemplateError(scope.source_file.diagnose(fault, self.secrets) for scope, fault in shown)
        return self

    def _error(self, faults: Iterable[Fault], resource: str | None = None) -> TemplateError:
        """Build the error for some faults. In a group, the messages name `resource` as the member."""
        member = resource if self.is_group else None
        return TemplateError(self.diagnose(fault, member) for fault in list(faults)[:_MAX_DIAGNOSTICS])
