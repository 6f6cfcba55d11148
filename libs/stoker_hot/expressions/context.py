"""The protocols through which an expression reads the stack that it is evaluated in.

Functions depend only on these protocols, so this layer needs no knowledge of templates or stacks.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeAlias

from stoker_hot.diagnostics.errors import DocumentPath, Fault
from stoker_hot.diagnostics.limits import WorkMeter
from stoker_hot.marks import Marks
from stoker_hot.values import Json, JsonMap

Expression: TypeAlias = Json
"""An `ExpressionNode`, or plain data that contains no function call."""


class ResourceResolver(Protocol):
    """Supplies the ids and attributes of a stack's resources.

    A method may raise `ValueError`, whose message is reported at the function call.
    """

    def reference(self, name: str) -> Json:
        """Return the value of `get_resource`."""

    def attribute(self, name: str, attribute: str, path: Sequence[Json]) -> Json:
        """Return the value of `get_attr`, with `path` applied."""

    def attributes(self, name: str) -> Json:
        """Return the value of a `get_attr` that names no attribute."""

    def reference_marks(self, name: str) -> Marks:
        """Return the marks of `reference(name)`."""

    def attribute_marks(self, name: str, steps: Sequence[Json]) -> Marks:
        """Return the marks of `get_attr`. `steps` are the attribute and its path; any may be UNKNOWN."""


class EvaluationContext(Protocol):
    """What an expression can ask of its stack. A look-up that fails raises `Fault`."""

    meter: WorkMeter
    resolver: ResourceResolver

    def report(self, fault: Fault) -> Json:
        """Record a fault, and return UNKNOWN to take the place of the faulty value."""

    def parameter(self, name: str) -> Json:
        """Return the value of a parameter or pseudo parameter."""

    def parameter_marks(self) -> Marks:
        """Return the marks of the map of all parameters."""

    def parent_resource_marks(self) -> Marks:
        """Return the marks of the map of the fields that `parent_resource_field` reads."""

    def resource_names(self) -> Iterable[str]:
        """Return the names of the template's resources."""

    def require_resource(self, name: Json) -> str:
        """Return `name`, if it names a resource that a function may refer to."""

    def file_text(self, name: str) -> str:
        """Return the text of a file that was sent with the template."""

    def parent_resource_field(self, name: Json) -> Json:
        """Return the metadata or a policy of the resource that this template implements."""

    def mappings(self) -> JsonMap:
        """Return the `Mappings` section of a CloudFormation template."""

    def truth(self, value: Json) -> Json:
        """Return True, False or UNKNOWN for a boolean or for the name of a condition."""

    def evaluate_condition(self, condition: Expression, path: DocumentPath) -> Json:
        """Evaluate a condition to True, False or UNKNOWN."""

    def check_branches(self, *branches: Expression) -> Json:
        """Look for faults in branches whose condition is unknown, and return UNKNOWN."""
