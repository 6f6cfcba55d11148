"""Checks the resource registry's mappings: a template must be compatible with the type that it replaces."""

from collections.abc import Collection, Iterator
from typing import Final, NamedTuple

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import Fault, quoted
from stoker_hot.stack.definitions import ResourceDefinition
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.registry import STACK_LAYER, TypeTarget

PARAMETER_TYPES: Final = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "list": "comma_delimited_list",
    "map": "json",
}
"""The parameter type that corresponds to each kind of property."""


class _TypeInterface(NamedTuple):
    """The inputs and outputs of a resource type or of a template, in a form that can be compared."""

    input_types: dict[str, str | None]
    """The parameter type of each input. None accepts any type."""
    required: Collection[str]
    attributes: Collection[str]


def _interface(target: TypeTarget, template_set: TemplateSet) -> _TypeInterface:
    if target.schema is not None:
        properties = target.schema.properties.items()
        return _TypeInterface(
            input_types={name: PARAMETER_TYPES.get(field.kind) for name, field in properties},
            required=[name for name, field in properties if field.required],
            attributes=target.schema.attributes,
        )
    template, defaults = template_set.template(target.file), template_set.parameter_defaults
    parameters = template.parameters.items()
    return _TypeInterface(
        input_types={name: parameter.type or None for name, parameter in parameters},
        required=[name for name, parameter in parameters if defaults.get(name, parameter.default) is None],
        attributes=template.outputs,
    )


def _is_compatible(declared: str | None, expected: str | None) -> bool:
    if declared is None or expected in (None, declared):
        return True
    return (declared, expected) == ("json", "comma_delimited_list")  # only json preserves a list of maps


def compatibility_faults(scope: Scope, definition: ResourceDefinition) -> Iterator[Fault]:
    """Yield each mismatch between a mapped template and what its type would mean without that mapping."""
    template_set, file = scope.template_set, definition.template_file
    if definition.registry_entry is None or not template_set.template(file).readable:
        return
    targets = scope.registry.targets(definition.type, definition.name)
    replaced = next((target for target in targets if target.entry != definition.registry_entry), None)
    if replaced is None or (replaced.schema and replaced.schema.any_properties):
        return
    if replaced.file is not None:
        replaced = replaced._replace(file=template_set.find_file(replaced.file, scope.base_file))
    expected, actual = _interface(replaced, template_set), _interface(TypeTarget(file=file), template_set)
    prefix = f"{template_set.file_name(file)} implements {definition.type}, but"
    for name in expected.required:
        if name not in actual.input_types:
            yield Fault(
                f"{prefix} has no parameter for the required property {quoted(name)}",
                phrase=heat_phrases.facade_property_missing(name, definition.type),
            )
    for name, actual_type in actual.input_types.items():
        expected_type = expected.input_types.get(name)
        if name not in expected.input_types and name in actual.required:
            yield Fault(
                f"{prefix} requires the parameter {quoted(name)}, which is not a property of that type",
                phrase=heat_phrases.facade_property_unknown(name, definition.type),
            )
        elif not _is_compatible(actual_type, expected_type):
            yield Fault(
                f"{prefix} its parameter {quoted(name)} has the type {actual_type}, not {expected_type}"
            )
    for name in expected.attributes:
        if name not in actual.attributes and name != "show":
            yield Fault(
                f"{prefix} has no output for the attribute {quoted(name)}",
                phrase=heat_phrases.facade_attribute_missing(name, definition.type),
            )


def type_warnings(scope: Scope, definition: ResourceDefinition) -> Iterator[Fault]:
    """Yield a warning for a deprecated or placeholder type, and for a mapping of it that has no effect."""
    type_name, schema, registry = definition.type, definition.schema, scope.registry
    if schema is not None and schema.deprecated:
        yield Fault(f"the type {schema.name} is deprecated", warning=True)
    if (target := registry.find(type_name, definition.name)) and target.placeholder:
        message = f"the type {target.placeholder} is a placeholder, as in Heat: it creates nothing"
        yield Fault(message, hint="Any property is accepted, and every attribute is null.", warning=True)
    mappings = [
        mapping for mapping in registry.mappings(type_name, None) if mapping.entry.layer == STACK_LAYER
    ]
    exact = next((mapping.target for mapping in mappings if mapping.entry.key == type_name), None)
    if exact is None:
        return
    first = mappings[0]
    if first.target != exact and registry.find(first.target, definition.name):
        message = f"the wildcard {quoted(first.entry.key)} wins over the mapping of {type_name}, as in Heat"
        yield Fault(message, warning=True)
    elif registry.find(exact, definition.name) is None and schema and schema.name:
        message = f"the mapping of {type_name} to {quoted(exact)} is ignored: that type is unknown"
        yield Fault(message, warning=True)
