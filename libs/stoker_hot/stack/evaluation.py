"""One evaluation of a resource, an output or a condition, and what its functions may ask."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Final, Protocol

from stoker_hot.diagnostics.errors import Fault, Miss, Path, show
from stoker_hot.diagnostics.limits import OverLimit, WorkMeter
from stoker_hot.expressions.nodes import Expression, evaluate
from stoker_hot.schema import Constraint, Ref
from stoker_hot.values import UNKNOWN, Json

if TYPE_CHECKING:
    from stoker_hot.stack.scope import Scope

_DECIDING: Final = object()
_MOST_FAULTS: Final = 200


class ResourceResolver(Protocol):
    """What is known of a stack's resources. A method may raise `ValueError`, saying why."""

    def reference(self, name: str) -> Json:
        """The value of `get_resource`."""

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        """The value of `get_attr`, with `path` applied."""

    def attributes(self, name: str) -> Json:
        """The value of `get_attr` with no attribute."""


class NothingYet:
    """The facts before any resource exists."""

    def reference(self, name: str) -> Json:
        return UNKNOWN

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        return UNKNOWN

    def attributes(self, name: str) -> Json:
        return UNKNOWN


class Sketching(NothingYet):
    def reference(self, name: str) -> Json:
        return Ref(name)


NOTHING_YET: Final = NothingYet()


class Evaluation:
    """A fault does not stop it: the value at fault becomes UNKNOWN, and the rest is still checked."""

    __slots__ = ("doubtful", "facts", "faults", "meter", "plugged", "scope", "warnings")

    def __init__(
        self,
        scope: "Scope",
        facts: ResourceResolver = NOTHING_YET,
        plugged: Mapping[str, Constraint] | None = None,
    ) -> None:
        self.scope = scope
        self.facts = facts
        self.plugged = plugged
        self.meter = WorkMeter(scope.library.limits)
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.doubtful = False
        """It may never be reached, so only what is wrong whatever the values counts."""

    def fail(self, fault: Fault) -> Json:
        found = self.warnings if fault.warning else self.faults
        if (fault.certain or not self.doubtful) and len(found) < _MOST_FAULTS:
            found.append(fault.with_traceback(None))
        return UNKNOWN

    def became_text(self, path: Path, text: str) -> None:
        if warning := self.scope.template.document.misread(path, text):
            self.fail(warning)

    def value(self, expression: Expression, path: Path) -> Json:
        """A value that will be stored, so its size is checked."""
        try:
            value = evaluate(expression, self)
            self.meter.admit(value)
        except OverLimit as limit:
            raise limit.at(path) from None
        return value

    def explore(self, *branches: Expression) -> Json:
        """Looks for faults in both branches of an `if` that cannot be decided yet."""
        outer, self.doubtful = self.doubtful, True
        for branch in branches:
            evaluate(branch, self)
        self.doubtful = outer
        return UNKNOWN

    def decide(self, condition: Expression, path: Path) -> Json:
        """True, False or UNKNOWN."""
        try:
            return self.truth(evaluate(condition, self))
        except RecursionError:
            limit = OverLimit("conditions refer to each other too deeply", "max_nesting", self.meter.limits)
            raise limit.at(path) from None
        except OverLimit as limit:
            raise limit.at(path) from None
        except Fault as fault:
            return self.fail(fault.at(path))

    def truth(self, value: Json) -> Json:
        """Reads a boolean, or the name of a condition."""
        if value is UNKNOWN or isinstance(value, bool):
            return value
        template = self.scope.template
        if not isinstance(value, str) or value not in template.conditions:
            hint = Miss(str(value), template.conditions, template.version.word("conditions"))
            message = f"{show(value)} is neither a boolean nor the name of a condition"
            raise Fault(message, hint=hint, certain=True)
        if value not in self.scope.truths:
            self._settle(value)
        truth = self.scope.truths[value]
        if truth is _DECIDING:
            raise Fault(f"the condition {show(value)} depends on itself", certain=True)
        return truth

    def _settle(self, name: str) -> None:
        """A condition at fault is UNKNOWN, and its faults stay with the scope, for whoever uses it."""
        template, truths = self.scope.template, self.scope.truths
        inner = Evaluation(self.scope)
        inner.meter, inner.faults = self.meter, self.scope.condition_faults
        truths[name] = _DECIDING
        try:
            truth = evaluate(template.conditions[name], inner)
        finally:
            del truths[name]
        if truth is not UNKNOWN and not isinstance(truth, bool):
            path = (template.version.word("conditions"), name)
            truth = inner.fail(Fault(f"it must be true or false, not {show(truth)}", path))
        truths[name] = truth

    def resource(self, name: Json) -> str:
        """Checks that a function may refer to this resource."""
        template, kind = self.scope.template, "InvalidTemplateReference"
        if not isinstance(name, str):
            raise Fault(f"the name of a resource must be a string, not {show(name)}", certain=True)
        if name not in template.resources:
            hint: str | Miss = Miss(name, template.resources, template.version.word("resources"))
            if name in template.parameters:
                hint = "That is a parameter: use get_param."
            raise Fault(f"this template has no resource {show(name)}", hint=hint, certain=True, kind=kind)
        if self.scope.enabled(name) is False:
            hint = "Use the same condition here, or an if."
            raise Fault(f"the resource {show(name)} is left out by its condition", hint=hint, kind=kind)
        return name
