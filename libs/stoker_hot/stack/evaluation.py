"""The state of one evaluation of a resource, an output or a condition."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final, Protocol

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import (
    INVALID_REFERENCE,
    MISSING_PARAMETER,
    DocumentPath,
    Fault,
    UnknownName,
    comma_list,
    quoted,
)
from stoker_hot.diagnostics.limits import LimitExceeded, WorkMeter
from stoker_hot.expressions.context import Expression, ResourceResolver
from stoker_hot.expressions.nodes import evaluate
from stoker_hot.expressions.paths import select_path
from stoker_hot.marks import Marks
from stoker_hot.schema import Constraint, Ref
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.registry import ResourceRegistry
from stoker_hot.template.template import Template
from stoker_hot.values import UNKNOWN, Json, JsonMap

_IN_PROGRESS: Final = object()
"""The cached value of a condition while it is evaluated. Meeting this value reveals a cycle."""
_MAX_FAULTS: Final = 200
_FACADE_FIELDS: Final = ("metadata", "deletion_policy", "update_policy")


class EvaluationScope(Protocol):
    """The part of a `Scope` that an evaluation uses. `Scope` documents the fields."""

    template_set: TemplateSet
    template: Template
    registry: ResourceRegistry
    base_file: str | None
    parameters: JsonMap
    parameter_marks: Marks
    facade: Json
    input_marks: JsonMap
    condition_values: JsonMap
    condition_faults: list[Fault]

    def is_enabled(self, name: str) -> Json:
        """Return the value of a resource's condition: True, False or UNKNOWN."""


class UnknownResolver:
    """The resolver for a stack in which no resource exists yet: every value is UNKNOWN."""

    def reference(self, name: str) -> Json:
        return UNKNOWN

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        return UNKNOWN

    def attributes(self, name: str) -> Json:
        return UNKNOWN

    def reference_marks(self, name: str) -> Marks:
        return False

    def attribute_marks(self, name: str, steps: Sequence[Json]) -> Marks:
        return False


class SketchResolver(UnknownResolver):
    """The resolver for a `Sketch`: `get_resource` returns a `Ref`, and attributes are UNKNOWN."""

    def reference(self, name: str) -> Json:
        return Ref(name)


_UNKNOWN_RESOLVER: Final = UnknownResolver()


class Evaluation:
    """Evaluates expressions in one stack, and collects their faults. It implements `EvaluationContext`.

    A fault does not stop the evaluation: the faulty value becomes UNKNOWN, and the rest is still checked.
    """

    __slots__ = ("faults", "meter", "plugin_constraints", "resolver", "scope", "speculative", "warnings")

    def __init__(
        self,
        scope: EvaluationScope,
        resolver: ResourceResolver = _UNKNOWN_RESOLVER,
        *,
        plugin_constraints: Mapping[str, Constraint] | None = None,
        speculative: bool = False,
    ) -> None:
        self.scope = scope
        self.resolver = resolver
        self.plugin_constraints = plugin_constraints
        self.meter = WorkMeter(scope.template_set.limits)
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.speculative = speculative
        """Whether an unknown condition guards the expression. If so, only unconditional faults count."""

    def report(self, fault: Fault) -> Json:
        """Record a fault, and return UNKNOWN to take the place of the faulty value."""
        recorded = self.warnings if fault.warning else self.faults
        if (fault.unconditional or not self.speculative) and len(recorded) < _MAX_FAULTS:
            recorded.append(fault.with_traceback(None))
        return UNKNOWN

    def warn_if_unquoted(self, path: DocumentPath, text: str, *, hidden: bool = False) -> None:
        """Warn if the YAML scalar at `path` has become a string that differs from what the user typed."""
        if warning := self.scope.template.document.unquoted_scalar_warning(path, text, hidden=hidden):
            self.report(warning)

    def evaluate_value(self, expression: Expression, path: DocumentPath) -> Json:
        """Evaluate an expression whose value will be stored, and check the size of that value."""
        try:
            value = evaluate(expression, self)
            self.meter.count_value(value)
        except LimitExceeded as exceeded:
            raise exceeded.at(path) from None
        return value

    def check_branches(self, *branches: Expression) -> Json:
        """Look for faults in branches whose condition is unknown, and return UNKNOWN."""
        outer, self.speculative = self.speculative, True
        for branch in branches:
            evaluate(branch, self)
        self.speculative = outer
        return UNKNOWN

    def evaluate_condition(self, condition: Expression, path: DocumentPath) -> Json:
        """Evaluate a condition to True, False or UNKNOWN."""
        try:
            return self.truth(evaluate(condition, self))
        except RecursionError:
            message = "conditions refer to each other too deeply"
            raise LimitExceeded(message, "max_nesting", self.meter.limits).at(path) from None
        except LimitExceeded as exceeded:
            raise exceeded.at(path) from None
        except Fault as fault:
            return self.report(fault.at(path))

    def truth(self, value: Json) -> Json:
        """Return True, False or UNKNOWN for a boolean or for the name of a condition."""
        if value is UNKNOWN or isinstance(value, bool):
            return value
        template = self.scope.template
        if not isinstance(value, str) or value not in template.conditions:
            hint = UnknownName(str(value), template.conditions, template.version.keyword("conditions"))
            message = f"{quoted(value)} is neither a boolean nor the name of a condition"
            raise Fault(message, hint=hint, unconditional=True)
        if value not in self.scope.condition_values:
            self._evaluate_named_condition(value)
        truth = self.scope.condition_values[value]
        if truth is _IN_PROGRESS:
            raise Fault(f"the condition {quoted(value)} depends on itself", unconditional=True)
        return truth

    def _evaluate_named_condition(self, name: str) -> None:
        """Evaluate an entry of `conditions`, and cache its value in the scope.

        A faulty condition is UNKNOWN. Its faults go to the scope too, so that later evaluations see them.
        """
        template, values = self.scope.template, self.scope.condition_values
        inner = Evaluation(self.scope)
        inner.meter, inner.faults = self.meter, self.scope.condition_faults
        values[name] = _IN_PROGRESS
        try:
            truth = evaluate(template.conditions[name], inner)
        finally:
            del values[name]
        if truth is not UNKNOWN and not isinstance(truth, bool):
            path = (template.version.keyword("conditions"), name)
            truth = inner.report(Fault(f"it must be true or false, not {quoted(truth)}", path))
        values[name] = truth

    def parameter(self, name: str) -> Json:
        """Return the value of a parameter or pseudo parameter."""
        values = self.scope.parameters
        if name in values:
            return values[name]
        template = self.scope.template
        hint: str | UnknownName = UnknownName(name, values, template.version.keyword("parameters"))
        if name in template.resources:
            hint = "That is a resource: use get_resource."
        message = f"this template has no parameter {quoted(name)}"
        raise Fault(
            message,
            hint=hint,
            unconditional=True,
            kind=MISSING_PARAMETER,
            phrase=heat_phrases.parameter_missing(name),
        )

    def parameter_marks(self) -> Marks:
        return self.scope.parameter_marks

    def parent_resource_marks(self) -> Marks:
        return self.scope.input_marks.get("facade", False)

    def resource_names(self) -> Iterable[str]:
        return self.scope.template.resources

    def require_resource(self, name: Json) -> str:
        """Return `name`, if it names a resource whose condition is not false."""
        template = self.scope.template
        if not isinstance(name, str):
            raise Fault(f"the name of a resource must be a string, not {quoted(name)}", unconditional=True)
        if name not in template.resources:
            section = template.version.keyword("resources")
            hint: str | UnknownName = UnknownName(name, template.resources, section)
            if name in template.parameters:
                hint = "That is a parameter: use get_param."
            message = f"this template has no resource {quoted(name)}"
            raise Fault(
                message,
                hint=hint,
                unconditional=True,
                kind=INVALID_REFERENCE,
                phrase=heat_phrases.reference_incorrect(name),
            )
        if self.scope.is_enabled(name) is False:
            message = f"the resource {quoted(name)} is left out by its condition"
            raise Fault(
                message,
                hint="Use the same condition here, or an if.",
                kind=INVALID_REFERENCE,
                phrase=heat_phrases.reference_incorrect(name),
            )
        return name

    def file_text(self, name: str) -> str:
        """Return the text of a file that was sent with the template."""
        template_set = self.scope.template_set
        return template_set.bundle.files[template_set.find_file(name, self.scope.base_file)]

    def parent_resource_field(self, name: Json) -> Json:
        """Return the value of `resource_facade`. HOT accepts CloudFormation's spelling of `name` too."""
        fields = {self.scope.template.version.keyword(field): field for field in _FACADE_FIELDS}
        fields |= {field.title().replace("_", ""): field for field in _FACADE_FIELDS}
        if not isinstance(name, str) or name not in fields:
            raise Fault(f"the argument must be one of {comma_list(fields)}", unconditional=True)
        if self.scope.facade is None:
            raise Fault("only a nested template has a parent resource to read")
        return select_path(self.scope.facade, [fields[name]])

    def mappings(self) -> JsonMap:
        """Return the `Mappings` section of a CloudFormation template."""
        return self.scope.template.mappings
