"""What Heat's API says of a template and its environment."""

from collections.abc import Collection, Mapping
from typing import Final

from stoker_hot.diagnostics.errors import TemplateError, listing, mask, raise_errors
from stoker_hot.schema import Members
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.environment import empty_environment
from stoker_hot.template.parameters import CFN_TYPES, Parameter, secret_texts
from stoker_hot.template.registry import is_template_file
from stoker_hot.validation.validate import Subtree, Validation
from stoker_hot.values import MASK, Json, JsonMap, has_unknown

_IGNORABLE: Final = {"99001": "ResourceTypeUnavailable"}
_TYPE_NAMES: Final = {kind: name for name, kind in CFN_TYPES.items()}
_RULE_NAMES: Final[JsonMap] = {
    "range": {"min": "MinValue", "max": "MaxValue"},
    "length": {"min": "MinLength", "max": "MaxLength"},
    "modulo": {"step": "Step", "offset": "Offset"},
    "allowed_values": "AllowedValues",
    "allowed_pattern": "AllowedPattern",
    "custom_constraint": "CustomConstraint",
}


def validation_response(
    library: TemplateSet, members: Members, show_nested: bool = False, ignore_errors: Collection[str] = ()
) -> JsonMap:
    """Parameters need no values here. The code 99001 in `ignore_errors` excuses a missing cloud type."""
    if unknown := sorted(set(ignore_errors) - _IGNORABLE.keys()):
        raise TemplateError(f"ignore_errors takes {listing(_IGNORABLE)}, not {listing(unknown)}")
    validation = Validation(library, members, [_IGNORABLE[code] for code in ignore_errors])
    warnings = raise_errors(validation.run(StackIdentity("", "", ""), partial=True))
    answer = _stack(validation.tree, show_nested)
    answer["Environment"] = masked_environment(library)
    del answer["Environment"]["encrypted_param_names"]
    return answer | ({"Warnings": [warning.to_json() for warning in warnings]} if warnings else {})


def _stack(subtree: Subtree, show_nested: bool) -> JsonMap:
    scope = subtree.scope
    assert scope is not None
    answer: JsonMap = {"Description": scope.description, "Parameters": {}}
    if scope.members_path is None:
        template = scope.template
        answer["Parameters"] = {name: _parameter(it, scope) for name, it in template.parameters.items()}
        if template.parameter_groups:
            answer["ParameterGroups"] = template.parameter_groups
    if show_nested and subtree.nested:
        nested = subtree.nested.items()
        answer["NestedParameters"] = {name: {"Type": kind, **_stack(it, True)} for name, (kind, it) in nested}
    return answer


def _parameter(parameter: Parameter, scope: Scope) -> JsonMap:
    name = parameter.name
    answer: JsonMap = {
        "Type": _TYPE_NAMES[parameter.type],
        "Description": parameter.description,
        "NoEcho": str(parameter.hidden).lower(),
        "Label": parameter.label or name,
    }
    if (default := scope.library.defaults.get(name, parameter.default)) is not None:
        answer["Default"] = MASK if parameter.hidden and name in scope.library.defaults else default
    if (given := scope.given_parameters.get(name)) and not has_unknown(given):
        handed_down = any(mask(text, scope.secrets) != text for text in secret_texts(given))
        answer["Value"] = MASK if parameter.hidden or handed_down else given
    if parameter.tags:
        answer["Tags"] = parameter.tags
    for constraint in parameter.constraints:
        answer |= cfn_rules(constraint)
    if described := [str(it["description"]) for it in parameter.constraints if "description" in it]:
        answer["ConstraintDescription"] = " ".join(described)
    return answer


def cfn_rules(constraint: Mapping[str, Json]) -> JsonMap:
    """A constraint, in the keys of CloudFormation's parameters."""
    rules: JsonMap = {}
    for name, rule in constraint.items():
        if isinstance(key := _RULE_NAMES.get(name), dict):
            rules |= {key[bound]: number for bound, number in rule.items() if number is not None}
        elif key:
            rules[key] = rule
    return rules


def template_as_json(library: TemplateSet, file: str | None = None) -> JsonMap:
    return dict(library.template(file).document.value or {})


def masked_environment(library: TemplateSet) -> JsonMap:
    """The stack's own environment, with the values of hidden parameters masked."""
    environment = empty_environment() | library.bundle.environment
    environment.pop("global", None)
    nested = filter(is_template_file, library.bundle.files) if environment["parameter_defaults"] else ()
    templates = map(library.template, [None, *nested])
    hidden = {name for template in templates for name, it in template.parameters.items() if it.hidden}
    for section in ("parameters", "parameter_defaults"):
        environment[section] = {
            name: MASK if name in hidden else it for name, it in environment[section].items()
        }
    return environment


def bundle_files(library: TemplateSet) -> dict[str, str]:
    return dict(library.bundle.files)
