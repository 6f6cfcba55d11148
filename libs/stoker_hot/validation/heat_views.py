"""Builds the views of a template and its environment that Heat's API returns."""

from collections.abc import Collection, Mapping
from typing import Final

from stoker_hot.diagnostics.errors import TYPE_UNAVAILABLE, TemplateError, comma_list, raise_errors
from stoker_hot.marks import marks_at
from stoker_hot.schema import Members
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.environment import empty_environment
from stoker_hot.template.parameters import CFN_TYPES, Parameter
from stoker_hot.template.registry import is_template_file
from stoker_hot.validation.validate import NO_IDENTITY, TreeValidator, ValidatedSubtree
from stoker_hot.values import MASK, UNKNOWN, Json, JsonMap, has_unknown

_IGNORABLE_CODES: Final = {"99001": TYPE_UNAVAILABLE}
"""Heat's error codes that `ignore_errors` accepts, and the kind of fault that each ignores."""
_CFN_TYPE_NAMES: Final = {kind: name for name, kind in CFN_TYPES.items()}
_CFN_RULE_KEYS: Final[JsonMap] = {
    "range": {"min": "MinValue", "max": "MaxValue"},
    "length": {"min": "MinLength", "max": "MaxLength"},
    "modulo": {"step": "Step", "offset": "Offset"},
    "allowed_values": "AllowedValues",
    "allowed_pattern": "AllowedPattern",
    "custom_constraint": "CustomConstraint",
}


def validation_response(
    template_set: TemplateSet,
    sample_members: Members,
    show_nested: bool = False,
    ignore_errors: Collection[str] = (),
) -> JsonMap:
    """Validate a template, and return the body of the response to `POST /validate`.

    Parameters need no values. The code 99001 in `ignore_errors` allows a cloud type that is not installed.
    As in Heat, the properties that one nested template passes to another need not all be declared.
    """
    if unknown := sorted(set(ignore_errors) - _IGNORABLE_CODES.keys()):
        raise TemplateError(f"ignore_errors takes {comma_list(_IGNORABLE_CODES)}, not {comma_list(unknown)}")
    template_set.hide_global_defaults()
    ignored_kinds = [_IGNORABLE_CODES[code] for code in ignore_errors]
    validator = TreeValidator(template_set, sample_members, ignored_kinds, allow_extra_nested_properties=True)
    warnings = raise_errors(validator.run(NO_IDENTITY, partial=True))
    view = _stack_view(validator.tree, show_nested)
    view["Environment"] = masked_environment(template_set)
    del view["Environment"]["encrypted_param_names"]
    # Heat lists each file that the root template uses as a type, mapped to itself.
    types = (resource.type for resource in template_set.template(None).resources.values())
    files = {name: name for name in types if is_template_file(name)}
    view["Environment"]["resource_registry"] = files | view["Environment"]["resource_registry"]
    return view | ({"Warnings": [warning.to_json() for warning in warnings]} if warnings else {})


def _stack_view(subtree: ValidatedSubtree, show_nested: bool) -> JsonMap:
    """Describe a stack's parameters, and with `show_nested` those of its nested stacks too."""
    scope = subtree.scope
    assert scope is not None
    view: JsonMap = {"Description": scope.description, "Parameters": {}}
    if not scope.is_group:
        template = scope.template
        view["Parameters"] = {
            name: _parameter_view(parameter, scope) for name, parameter in template.parameters.items()
        }
        if template.parameter_groups:
            view["ParameterGroups"] = template.parameter_groups
    if show_nested and subtree.nested:
        nested = subtree.nested.items()
        view["NestedParameters"] = {
            name: {"Type": child.type, **_stack_view(child.subtree, show_nested)} for name, child in nested
        }
    return view


def _parameter_view(parameter: Parameter, scope: Scope) -> JsonMap:
    """Describe a parameter with CloudFormation's keys.

    A hidden value that the caller has just sent is not masked, because Horizon fills its form from this view.
    """
    name = parameter.name
    view: JsonMap = {
        "Type": _CFN_TYPE_NAMES[parameter.type],
        "Description": parameter.description,
        "NoEcho": str(parameter.hidden).lower(),
        "Label": parameter.label or name,
    }
    default = scope.template_set.parameter_defaults.get(name, UNKNOWN)
    if (default := parameter.default if default is UNKNOWN else default) is not None:
        view["Default"] = default
    if (given := scope.given_parameters.get(name)) and not has_unknown(given):
        is_passed_secret = scope.depth and marks_at(scope.input_marks, ["parameters", name])
        view["Value"] = MASK if is_passed_secret else given
    if parameter.tags:
        view["Tags"] = parameter.tags
    for constraint in parameter.constraints:
        view |= cfn_constraint_keys(constraint)
    if described := [str(rule["description"]) for rule in parameter.constraints if "description" in rule]:
        view["ConstraintDescription"] = " ".join(described)
    return view


def cfn_constraint_keys(constraint: Mapping[str, Json]) -> JsonMap:
    """Return a constraint as the keys of a CloudFormation parameter, such as `MinValue`."""
    rules: JsonMap = {}
    for name, rule in constraint.items():
        if isinstance(key := _CFN_RULE_KEYS.get(name), dict):
            rules |= {key[bound]: number for bound, number in rule.items() if number is not None}
        elif key:
            rules[key] = rule
    return rules


def template_as_json(template_set: TemplateSet, file: str | None = None) -> JsonMap:
    """Return the root template, or the template in `file`, as a parsed value."""
    return dict(template_set.template(file).document.value or {})


def masked_environment(template_set: TemplateSet) -> JsonMap:
    """Return the stack's environment without the global one, and with hidden parameters masked."""
    environment = empty_environment() | template_set.bundle.environment
    environment.pop("global", None)
    nested = filter(is_template_file, template_set.bundle.files) if environment["parameter_defaults"] else ()
    templates = map(template_set.template, [None, *nested])
    hidden = {
        name for template in templates for name, parameter in template.parameters.items() if parameter.hidden
    }
    for section in ("parameters", "parameter_defaults"):
        environment[section] = {
            name: MASK if name in hidden else value for name, value in environment[section].items()
        }
    return environment


def bundle_files(template_set: TemplateSet) -> dict[str, str]:
    """Return the files of the revision, unmasked."""
    return dict(template_set.bundle.files)
