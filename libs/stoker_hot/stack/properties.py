"""Fits a resource's properties to the schema of its type."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, Miss, Path, show
from stoker_hot.diagnostics.limits import OverLimit
from stoker_hot.expressions.conversions import to_integer, to_number
from stoker_hot.schema import Property, Ref
from stoker_hot.template.constraints import violations
from stoker_hot.values import UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

CLEANUP: Final = Property(
    "string",
    "When a replaced or removed resource is deleted.",
    constraints=[{"allowed_values": ["deferred", "background", "eager", "delete_first"]}],
)
_EMPTY: Final[JsonMap] = {"string": "", "integer": 0, "number": 0, "boolean": False, "list": [], "map": {}}


class Fitter:
    """Faults go to the evaluation, and the value at fault becomes UNKNOWN, so that all are found at once."""

    __slots__ = ("_depth", "_evaluation", "_noun")

    def __init__(self, evaluation: "Evaluation", noun: str, depth: int) -> None:
        self._evaluation = evaluation
        self._noun = noun
        self._depth = depth

    def fields(self, given: JsonMap, schema: Mapping[str, Property], path: Path, *, any_key: bool) -> JsonMap:
        fitted: JsonMap = {}
        for key, value in given.items():
            name = key if key in schema else self._current_name(key, given, schema, path)
            if name is None and any_key:
                fitted[key] = value
            elif name is None:
                message = f"there is no {self._name((*path, key))}"
                fault = Fault(message, (*path, key), hint=Miss(key, schema), at_key=True, certain=True)
                self._evaluation.fail(fault)
            elif value is not None:
                fitted[name] = self._value(value, schema[name], (*path, key))
            elif schema[name].required and schema[name].default is None and name not in fitted:
                fitted[name] = self._value(None, schema[name], (*path, key))
        for name, field in schema.items():
            if name in fitted:
                continue
            if field.default is not None:
                nested = field.fields is not None or field.item is not None
                fitted[name] = self._value(field.default, field, (*path, name)) if nested else field.default
            elif field.required:
                self._evaluation.fail(Fault(f"the {self._name((*path, name))} is required", path))
                fitted[name] = UNKNOWN
        return fitted

    def _name(self, path: Path) -> str:
        return f"{self._noun} {show('.'.join(map(str, path[self._depth :])))}"

    def _current_name(
        self, key: str, given: JsonMap, schema: Mapping[str, Property], path: Path
    ) -> str | None:
        name = next((name for name, field in schema.items() if key in field.old_names), None)
        if name is not None:
            at = (*path, key)
            if given.get(name) is not None and given[key] is not None:
                message = f"{show(key)} is an old spelling of {show(name)}, and both are given"
                self._evaluation.fail(Fault(message, at, at_key=True))
            else:
                message = f"the {self._name(at)} is deprecated"
                self._evaluation.fail(
                    Fault(message, at, at_key=True, warning=True, hint=f"Use {show(name)}.")
                )
        return name

    def _value(self, value: Json, field: Property, path: Path) -> Json:
        if value is UNKNOWN or type(value) is Ref:
            return value
        if value is None:
            value = _EMPTY.get(field.kind) if field.default is None else field.default
        evaluation = self._evaluation
        try:
            value = self._coerce(value, field, path)
            checked = field.constraints and evaluation.meter.admit(value)
            rules = field.constraints if checked else ()
            faults = list(
                violations(value, rules, evaluation.meter, evaluation.plugged, hidden=field.sensitive)
            )
        except OverLimit as limit:
            raise limit.at(path) from None
        except Fault as fault:
            faults = [Fault(f"it is not a valid {field.kind}") if field.sensitive else fault]
        for found in faults:
            if not found.warning:
                found.message, value = f"{self._name(path)}: {found.message}", UNKNOWN
            evaluation.fail(found.at(path))
        return value

    def _coerce(self, value: Json, field: Property, path: Path) -> Json:
        kind = field.kind
        if kind == "string":
            return value if type(value) is str else self._string(value, path)
        if kind == "integer" or kind == "number":
            return to_integer(value) if kind == "integer" else to_number(value)
        if kind == "boolean":
            if not isinstance(value, bool | str) or str(value).lower() not in ("true", "false"):
                raise Fault(f"{show(value)} is not a boolean", hint="Use true or false.")
            return str(value).lower() == "true"
        if kind != "any" and not isinstance(value, dict if kind == "map" else list):
            raise Fault(f"it must be a {kind}, not {show(value)}")
        if kind == "map" and field.fields is not None:
            return self.fields(value, field.fields, path, any_key=False)
        if kind == "list" and field.item is not None:
            return [self._value(item, field.item, (*path, index)) for index, item in enumerate(value)]
        return value

    def _string(self, value: Json, path: Path) -> str:
        if not isinstance(value, int):
            hint = "Put it in quotes." if isinstance(value, float) else ""
            raise Fault(f"it must be a string, not {show(value)}", hint=hint)
        self._evaluation.became_text(path, str(value))
        return str(value)
