"""Gives a template's parameters their values."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, Miss, Path, show
from stoker_hot.diagnostics.limits import OverLimit, WorkMeter
from stoker_hot.schema import Constraint
from stoker_hot.template.constraints import violations
from stoker_hot.template.parameters import Parameter, convert, secret_texts
from stoker_hot.values import UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.identity import StackIdentity
    from stoker_hot.template.template import Template

_CFN_REGION: Final = "ap-southeast-1"
"""What Heat answers, wherever it runs."""


def pseudo_parameters(identity: "StackIdentity", *, cfn: bool) -> JsonMap:
    """In a validation the stack may have no id or name yet."""
    stack_id, name = identity.stack_id or UNKNOWN, identity.stack_name or UNKNOWN
    if not cfn:
        return {
            "OS::stack_id": stack_id,
            "OS::project_id": identity.project or UNKNOWN,
            "OS::stack_name": name,
        }
    arn = f"arn:openstack:heat::{identity.project}:stacks/{name}/{stack_id}" if identity.stack_id else UNKNOWN
    return {"AWS::StackId": arn, "AWS::Region": _CFN_REGION, "AWS::StackName": name}


class Binder:
    """A value that is missing or wrong becomes UNKNOWN, and a fault says why."""

    def __init__(
        self,
        template: "Template",
        defaults: JsonMap,
        meter: WorkMeter,
        plugged: Mapping[str, Constraint] | None,
    ) -> None:
        self.values: JsonMap = {}
        self.secrets: list[str] = []
        self.faults: list[Fault] = []
        """Those of the template's own defaults, and of `parameter_defaults`."""
        self.refused: list[tuple[str, Fault]] = []
        """Those of what was given or left out, by name; they are shown where the values come from."""
        self._template = template
        self._defaults = defaults
        self._meter = meter
        self._plugged = plugged

    def bind(self, given: JsonMap, *, partial: bool) -> None:
        declared = self._template.parameters
        for name in given:
            if name not in declared and self._template.readable:
                fault = Fault(f"there is no parameter {show(name)}", hint=Miss(name, declared), at_key=True)
                fault.kind, fault.certain = "UnknownUserParameter", True
                self.refused.append((name, fault))
        for name, parameter in declared.items():
            value = self.values[name] = self._value(parameter, given.get(name), partial)
            if parameter.hidden:
                for form in (value, given.get(name), self._defaults.get(name), parameter.default):
                    self.secrets += secret_texts(form)

    def _value(self, parameter: Parameter, given: Json, partial: bool) -> Json:
        name = parameter.name
        if given is not None:
            value, faults = self._fit(parameter, given)
            self.refused += [(name, fault) for fault in faults]
            return value
        path: Path = (*parameter.path, self._template.version.word("default"))
        default = self._defaults.get(name, parameter.default)
        if default is None:
            if not partial and parameter.type:
                fault = Fault("no value is given, and it has no default", kind="UserParameterMissing")
                self.refused.append((name, fault))
            return UNKNOWN
        value, faults = self._fit(parameter, default)
        for fault in faults:
            if name in self._defaults and not fault.warning:
                fault.message = f"from parameter_defaults, {fault.message}"
            self.faults.append(fault.at(parameter.path if name in self._defaults else path))
        if parameter.type == "string" and default is parameter.default and not parameter.hidden:
            self.faults += filter(None, [self._template.document.misread(path, value)])
        return value

    def _fit(self, parameter: Parameter, raw: Json) -> tuple[Json, list[Fault]]:
        try:
            value = convert(parameter.type, raw)
            rules = parameter.constraints if self._meter.admit(value) else ()
            faults = list(violations(value, rules, self._meter, self._plugged, hidden=parameter.hidden))
        except OverLimit as limit:
            raise limit.at(parameter.path) from None
        except Fault as fault:
            faults = [Fault(f"the value is not a valid {parameter.type}") if parameter.hidden else fault]
        return UNKNOWN if any(not fault.warning for fault in faults) else value, faults
