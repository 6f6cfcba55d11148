"""The nodes of a compiled expression, and their evaluation.

Only values that contain a function call become nodes. The rest stay plain data and cost nothing to evaluate.
"""

from typing import Final

from stoker_hot.diagnostics.errors import DocumentPath, Fault, RepeatedKey, TemplateError, UnknownName
from stoker_hot.diagnostics.limits import LimitExceeded
from stoker_hot.expressions.context import EvaluationContext, Expression
from stoker_hot.expressions.functions.base import Function
from stoker_hot.marks import Marks, list_marks, map_marks, marked_parts, merged
from stoker_hot.masking import Masker, quotable_texts
from stoker_hot.values import UNKNOWN, Json, JsonMap

OMIT: Final = object()
"""The value of a two-argument `if` whose condition is false. The enclosing list or map drops the item."""


class ExpressionNode:
    """A part of a template whose value depends on a function call."""

    __slots__ = ()

    def evaluate(self, context: EvaluationContext) -> Json:
        """Return the value of this node, which may be UNKNOWN or OMIT."""
        raise NotImplementedError

    def marks(self, context: EvaluationContext) -> Marks:
        """Return which parts of this node's value are sensitive. This evaluates nothing."""
        return False


def evaluate(expression: Expression, context: EvaluationContext) -> Json:
    """Return the value of an expression. An omitted value is returned as None."""
    if not isinstance(expression, ExpressionNode):
        return expression
    value = expression.evaluate(context)
    return None if value is OMIT else value


def marks_of(expression: Expression, context: EvaluationContext) -> Marks:
    """Return which parts of an expression's value are sensitive."""
    return expression.marks(context) if isinstance(expression, ExpressionNode) else False


def mask_fault(fault: Fault, value: Json, marks: Marks) -> None:
    """Remove from a fault all that it quotes of the marked parts of a value."""
    if marks:
        masker = Masker(text for part in marked_parts(value, marks) for text in quotable_texts(part))
        if (message := masker.message(fault.message)) != fault.message:
            fault.message, fault.phrase = message, None
        if isinstance(fault.hint, UnknownName) and masker.message(fault.hint.name) != fault.hint.name:
            fault.hint = ""


class MapNode(ExpressionNode):
    """A map with a function call somewhere among its values."""

    __slots__ = ("entries",)

    def __init__(self, entries: JsonMap) -> None:
        self.entries = entries

    def evaluate(self, context: EvaluationContext) -> JsonMap:
        return {
            key: value
            for key, item in self.entries.items()
            if (value := item.evaluate(context) if isinstance(item, ExpressionNode) else item) is not OMIT
        }

    def marks(self, context: EvaluationContext) -> Marks:
        return map_marks((key, marks_of(item, context)) for key, item in self.entries.items())


class ListNode(ExpressionNode):
    """A list with a function call somewhere among its items."""

    __slots__ = ("items", "positional")

    def __init__(self, items: list[Expression]) -> None:
        self.items = items
        self.positional = False
        """Whether the items are a function's arguments. An omitted argument keeps its position, as null."""

    def evaluate(self, context: EvaluationContext) -> list[Json]:
        if self.positional:
            return [evaluate(item, context) for item in self.items]
        values = [item.evaluate(context) if isinstance(item, ExpressionNode) else item for item in self.items]
        return [value for value in values if value is not OMIT]

    def marks(self, context: EvaluationContext) -> Marks:
        return list_marks(marks_of(item, context) for item in self.items)


class CallNode(ExpressionNode):
    """A call of an intrinsic function. The last step of `path` is the function's name."""

    __slots__ = ("argument", "function", "path")

    def __init__(self, function: Function, argument: Expression, path: DocumentPath) -> None:
        self.function = function
        self.argument = argument
        self.path = path

    def evaluate(self, context: EvaluationContext) -> Json:
        function, name = self.function, str(self.path[-1])
        argument = evaluate(self.argument, context)
        if argument is UNKNOWN:
            return UNKNOWN
        try:
            function.check_argument(name, argument)
        except Fault as fault:
            return self._report(fault.at(self.path), argument, context)
        try:
            return function.run(argument, context) if self._is_known_enough(argument, context) else UNKNOWN
        except LimitExceeded as exceeded:
            raise exceeded.at(self.path) from None
        except (TemplateError, ValueError) as error:
            phrase = error.diagnostics[0].phrase if isinstance(error, TemplateError) else None
            return self._report(Fault(f"{name}: {error}", self.path, phrase=phrase), argument, context)
        except Fault as fault:
            if fault.path is None:
                fault.path = self._fault_path(fault, argument)
                fault.message = f"{name}: {fault.message}"
            return self._report(fault, argument, context)

    def marks(self, context: EvaluationContext) -> Marks:
        """A function's result is sensitive as a whole if any part of its argument is."""
        if marks_of(self.argument, context):
            return True
        if self.function.source_marks is None:
            return False
        items = self.argument.items if isinstance(self.argument, ListNode) else self.argument
        arguments = items if isinstance(items, list) and items else [items]
        return self.function.source_marks(
            [UNKNOWN if isinstance(item, ExpressionNode) else item for item in arguments], context
        )

    def _report(self, fault: Fault, argument: Json, context: EvaluationContext) -> Json:
        """Report a fault of this call, without quoting a sensitive argument."""
        if marks := marks_of(self.argument, context):
            if self.function.quotes_freely:
                fault.message = f"{self.path[-1]}: it failed on a sensitive value, so the cause is not shown"
                fault.phrase = None
            if isinstance(self.argument, ListNode):  # Each argument has its own marks.
                for node, value in zip(self.argument.items, argument, strict=True):
                    mask_fault(fault, value, marks_of(node, context))
            else:
                mask_fault(fault, argument, marks)
        return context.report(fault)

    def _is_known_enough(self, argument: Json, context: EvaluationContext) -> bool:
        """Return whether enough of the argument is known for the function to run."""
        needs_known = self.function.needs_known
        if needs_known == "nothing" or context.meter.count_value(argument):
            return True
        return needs_known == "items" and all(isinstance(item, dict | list | None) for item in argument)

    def _fault_path(self, fault: Fault, argument: Json) -> DocumentPath:
        """Return the path of the misspelt argument if there is one, and otherwise the path of the call."""
        if isinstance(fault.hint, UnknownName) and isinstance(argument, list) and fault.hint.name in argument:
            return (*self.path, argument.index(fault.hint.name))
        return self.path


class IfNode(ExpressionNode):
    """A call of `if`. Only the branch that the condition selects is evaluated."""

    __slots__ = ("condition", "otherwise", "path", "then")

    def __init__(self, condition: Expression, path: DocumentPath) -> None:
        self.condition = condition
        self.path = path
        self.then: Expression = OMIT
        self.otherwise: Expression = OMIT

    def evaluate(self, context: EvaluationContext) -> Json:
        truth = context.evaluate_condition(self.condition, self.path)
        if truth is UNKNOWN:
            return context.check_branches(self.then, self.otherwise)
        branch = self.then if truth else self.otherwise
        return branch.evaluate(context) if isinstance(branch, ExpressionNode) else branch

    def marks(self, context: EvaluationContext) -> Marks:
        """Both branches count, so that a change of the condition cannot unmask a stored value."""
        return merged(marks_of(self.then, context), marks_of(self.otherwise, context))


class InvalidCallNode(ExpressionNode):
    """A call that can never succeed.

    The fault is reported only when the node is evaluated, because Heat ignores a branch that is not taken.
    """

    __slots__ = ("hint", "message", "path")

    def __init__(self, message: str, path: DocumentPath, hint: str | UnknownName | RepeatedKey = "") -> None:
        self.message = message
        self.path = path
        self.hint = hint

    def evaluate(self, context: EvaluationContext) -> Json:
        return context.report(Fault(self.message, self.path, hint=self.hint, at_key=True, unconditional=True))
