"""Checks what the registry made of a type: a mapped template must fit the type that it stands for."""

from collections.abc import Collection, Iterator
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, show
from stoker_hot.stack.definitions import ResourceDefinition
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.registry import Target

PARAMETER_TYPES: Final = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "list": "comma_delimited_list",
    "map": "json",
}
"""The type of parameter that takes each kind of property."""


class _Face(NamedTuple):
    types: dict[str, str | None]
    required: Collection[str]
    attributes: Collection[str]


def _face(target: Target, library: TemplateSet) -> _Face:
    if target.schema is not None:
        properties = target.schema.properties
        types = {name: PARAMETER_TYPES.get(it.kind) for name, it in properties.items()}
        return _Face(
            types, [name for name, it in properties.items() if it.required], target.schema.attributes
        )
    template = library.template(target.file)
    parameters = template.parameters
    required = [name for name, it in parameters.items() if library.defaults.get(name, it.default) is None]
    return _Face({name: it.type or None for name, it in parameters.items()}, required, template.outputs)


def _takes(declared: str | None, wanted: str | None) -> bool:
    if declared is None or wanted in (None, declared):
        return True
    return (declared, wanted) == ("json", "comma_delimited_list")  # only json keeps a list of maps whole


def facade_faults(scope: Scope, definition: ResourceDefinition) -> Iterator[Fault]:
    """The facade is what the type would mean without the mapping that won."""
    library, file = scope.library, definition.template_file
    if definition.entry is None or not library.template(file).readable:
        return
    others = (
        it for it in scope.registry.targets(definition.type, definition.name) if it.entry != definition.entry
    )
    target = next(others, None)
    if target is None or (target.schema and target.schema.any_properties):
        return
    if target.file is not None:
        target = target._replace(file=library.find_file(target.file, scope.base_file))
    facade, provider = _face(target, library), _face(Target(None, file), library)
    start = f"{library.file_name(file)} stands for {definition.type}, but"
    for name in facade.required:
        if name not in provider.types:
            yield Fault(f"{start} has no parameter for the required property {show(name)}")
    for name, kind in provider.types.items():
        if name not in facade.types and name in provider.required:
            yield Fault(f"{start} requires the parameter {show(name)}, which is not a property of that type")
        elif not _takes(kind, facade.types.get(name)):
            yield Fault(f"{start} its parameter {show(name)} has the type {kind}, not {facade.types[name]}")
    for name in facade.attributes:
        if name not in provider.attributes and name != "show":
            yield Fault(f"{start} has no output for the attribute {show(name)}")


def type_warnings(scope: Scope, definition: ResourceDefinition) -> Iterator[Fault]:
    kind, schema = definition.type, definition.schema
    if schema is not None and schema.deprecated:
        yield Fault(f"the type {schema.name} is deprecated", warning=True)
    mappings = [it for it in scope.registry.mappings(kind, None) if it[0].layer == 0]
    exact = next((new for entry, new in mappings if entry.key == kind), None)
    if exact is not None and mappings[0][1] != exact and scope.registry.find(mappings[0][1], definition.name):
        message = f"the wildcard {show(mappings[0][0].key)} wins over the mapping of {kind}, as in Heat"
        yield Fault(message, warning=True)
    elif exact is not None and scope.registry.find(exact, definition.name) is None and schema and schema.name:
        yield Fault(f"the mapping of {kind} to {show(exact)} is ignored: that type is unknown", warning=True)
