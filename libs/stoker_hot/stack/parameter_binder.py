"""Assigns values to a template's parameters, converting each value and checking its constraints."""

from collections.abc import Mapping
from typing import NamedTuple

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import MISSING_PARAMETER, UNKNOWN_PARAMETER, Fault, UnknownName, quoted
from stoker_hot.diagnostics.limits import LimitExceeded, WorkMeter
from stoker_hot.expressions.conversions import to_parameter_type
from stoker_hot.marks import Marks, fitted, marks_at
from stoker_hot.masking import marked_texts, secret_texts
from stoker_hot.schema import Constraint
from stoker_hot.template.constraints import violations
from stoker_hot.template.parameters import TEXT_TYPES, Parameter
from stoker_hot.template.template import Template
from stoker_hot.values import UNKNOWN, Json, JsonMap


class InputFault(NamedTuple):
    """A fault in the value that was given for a parameter, or the lack of such a value."""

    parameter: str
    fault: Fault


class ParameterBinder:
    """Binds the parameters of one stack. A missing or invalid value becomes UNKNOWN, with a fault."""

    def __init__(
        self,
        template: Template,
        *,
        parameter_defaults: JsonMap,
        given_marks: Marks,
        meter: WorkMeter,
        plugin_constraints: Mapping[str, Constraint] | None,
    ) -> None:
        self.values: JsonMap = {}
        self.marks: dict[str, Marks] = {}
        """The marks of `values`: of hidden parameters, and of sensitive values that the parent passed."""
        self.secrets: list[str] = []
        """The strings in the marked values, and in the defaults of hidden parameters."""
        self.default_faults: list[Fault] = []
        """Faults in the template's defaults and in `parameter_defaults`."""
        self.input_faults: list[InputFault] = []
        """These have no path yet, because only the caller knows where the values were written."""
        self._template = template
        self._parameter_defaults = parameter_defaults
        self._given_marks = given_marks
        self._meter = meter
        self._plugin_constraints = plugin_constraints

    def bind(self, given: JsonMap, *, partial: bool) -> None:
        """Fill in `values`. With `partial`, a parameter without a value is not a fault."""
        declared = self._template.parameters
        for name in given:
            if name not in declared and self._template.readable:
                fault = Fault(
                    f"there is no parameter {quoted(name)}",
                    hint=UnknownName(name, declared),
                    at_key=True,
                    unconditional=True,
                    kind=UNKNOWN_PARAMETER,
                    phrase=heat_phrases.parameter_unknown(name),
                )
                self.input_faults.append(InputFault(name, fault))
        for name, parameter in declared.items():
            marks = marks_at(self._given_marks, [name]) if name in given else False
            if marks:  # A message about the value must not quote it.
                parameter = parameter._replace(hidden=True)
            value = self.values[name] = self._choose_value(parameter, given.get(name), partial=partial)
            if marks and not declared[name].hidden:
                self.marks[name] = fitted(marks, value) or fitted(marks, given[name])
                self.secrets += (*marked_texts(value, self.marks[name]), *marked_texts(given[name], marks))
            elif parameter.hidden:
                self.marks[name] = True
                for form in (value, given.get(name), self._parameter_defaults.get(name), parameter.default):
                    self.secrets += secret_texts(form)

    def _choose_value(self, parameter: Parameter, given: Json, *, partial: bool) -> Json:
        """Return the given value, or else the one in `parameter_defaults`, or else the template's default."""
        name = parameter.name
        if given is not None:
            value, faults = self._convert_and_check(parameter, given)
            self.input_faults += [InputFault(name, fault) for fault in faults]
            return value
        default = self._parameter_defaults.get(name, parameter.default)
        if default is None:
            if not partial and parameter.type:
                fault = Fault(
                    "no value is given, and it has no default",
                    kind=MISSING_PARAMETER,
                    phrase=heat_phrases.parameter_missing(name),
                )
                self.input_faults.append(InputFault(name, fault))
            return UNKNOWN
        default_path = (*parameter.path, self._template.version.keyword("default"))
        from_environment = name in self._parameter_defaults
        value, faults = self._convert_and_check(parameter, default)
        for fault in faults:
            if from_environment and not fault.warning:
                fault.message = f"from parameter_defaults, {fault.message}"
                fault.environment_path = ("parameter_defaults", name)
            self.default_faults.append(fault.at(parameter.path if from_environment else default_path))
        if parameter.type in TEXT_TYPES and not from_environment:
            document = self._template.document
            self.default_faults += document.unquoted_scalar_warnings(default_path, hidden=parameter.hidden)
        return value

    def _convert_and_check(self, parameter: Parameter, raw: Json) -> tuple[Json, list[Fault]]:
        """Return the converted value, or UNKNOWN if the value is invalid, together with its faults."""
        meter = self._meter
        try:
            value = to_parameter_type(parameter.type, raw)
            constraints = parameter.constraints if meter.count_value(value) else ()
            faults = list(
                violations(value, constraints, meter, self._plugin_constraints, hidden=parameter.hidden)
            )
        except LimitExceeded as exceeded:
            raise exceeded.at(parameter.path) from None
        except Fault as fault:
            faults = [Fault(f"the value is not a valid {parameter.type}") if parameter.hidden else fault]
        for found in faults:
            found.phrase = heat_phrases.parameter_invalid(parameter.name)
        return UNKNOWN if any(not fault.warning for fault in faults) else value, faults
