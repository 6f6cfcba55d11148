"""The short fixed phrases of Heat's errors, which clients and scripts match.

They are part of the interface, so keep each one as it is, even its odd punctuation. An error begins with the
phrase, and Stoker's own place and advice follow it.
"""

from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

_MAX_NAME_LENGTH: Final = 255
_ERROR_CLASSES: Final = {"OS::Heat::TestResource": "ValueError"}
"""The exception class that Heat names when a resource of this type fails, if that class is not `Error`."""


class HeatPhrase(NamedTuple):
    """Heat's words for one template error."""

    text: str
    place: Literal["", "property", "value"] = ""
    """How Heat introduces the text if the error is in a resource's properties; see `with_place`."""
    stands_alone: bool = False
    """Whether clients compare the whole message with the text, so that nothing may follow it."""


def with_place(phrase: HeatPhrase, stacks: Sequence[str], path: Sequence[str | int]) -> HeatPhrase:
    """Put the place of a faulty property before a phrase.

    `stacks` has a `nested_stack_step` for each enclosing stack, and `path` leads to the fault in its file.
    """
    if not phrase.place or len(path) < 3 or str(path[2]).lower() != "properties":
        return phrase
    is_nested_value = phrase.place == "value" and bool(stacks)
    place = ".".join(map(str, (*stacks, *path[: 2 if is_nested_value else 4])))
    return phrase._replace(text=f"Property error: : {place}: : {phrase.text}")


def nested_stack_step(resource: str, file: str = "nested_stack") -> str:
    """Return the part of a place that enters a nested template or, without `file`, a group."""
    return f"resources.{resource}<{file}>"


# Errors in templates


def parameter_missing(name: str) -> HeatPhrase:
    return HeatPhrase(f"The Parameter ({name}) was not provided.", "property")


def parameter_unknown(name: str) -> HeatPhrase:
    return HeatPhrase(f"The Parameter ({name}) was not defined in template.")


def parameter_invalid(name: str) -> HeatPhrase:
    return HeatPhrase(f"Parameter '{name}' is invalid:")


def parameters_immutable(names: Iterable[str]) -> HeatPhrase:
    return HeatPhrase(f"The following parameters are immutable and may not be updated: {', '.join(names)}")


def version_invalid() -> HeatPhrase:
    return HeatPhrase("The template version is invalid:")


def section_invalid(name: str) -> HeatPhrase:
    return HeatPhrase(f"The template section is invalid: {name}")


def reference_incorrect(resource: str, dependent: str = "unknown") -> HeatPhrase:
    return HeatPhrase(f'The specified reference "{resource}" (in {dependent}) is incorrect.')


def attribute_incorrect(resource: str, attribute: str) -> HeatPhrase:
    return HeatPhrase(f"The Referenced Attribute ({resource} {attribute}) is incorrect.")


def circular_dependency() -> HeatPhrase:
    return HeatPhrase("Circular Dependency Found:")


def type_unknown(name: str) -> HeatPhrase:
    return HeatPhrase(not_found("Resource Type", name))


def property_unknown(name: str) -> HeatPhrase:
    return HeatPhrase(f"Unknown Property {name}")


def property_missing(name: str) -> HeatPhrase:
    return HeatPhrase(f"Property {name} not assigned")


def not_an_integer(text: str) -> HeatPhrase:
    return HeatPhrase(f"Value '{text}' is not an integer", "value")


def facade_property_missing(name: str, facade: str) -> HeatPhrase:
    return HeatPhrase(f"Required property {name} for facade {facade} missing in provider", stands_alone=True)


def facade_property_unknown(name: str, facade: str) -> HeatPhrase:
    return HeatPhrase(f"Provider requires property {name} unknown in facade {facade}", stands_alone=True)


def facade_attribute_missing(name: str, facade: str) -> HeatPhrase:
    return HeatPhrase(f"Attribute {name} for facade {facade} missing in provider", stands_alone=True)


def nested_output_failed(resource: str, output: str, error: str) -> HeatPhrase:
    """Return the phrase for reading a nested stack's output. It repeats the first line of its `error`."""
    first_line = error.partition("\n")[0]
    return HeatPhrase(f"Error in {resource} output {output}: {first_line}", stands_alone=True)


# Errors of the API


def _short(name: str) -> str:
    """Cut a name that a client sent, if it is longer than any real name."""
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}..."


def not_found(entity: str, name: str) -> str:
    return f"The {entity} ({_short(name)}) could not be found."


def resource_not_found(name: str, stack: str) -> str:
    return f"The Resource ({_short(name)}) could not be found in Stack {stack}."


def snapshot_not_found(snapshot: str, stack: str) -> str:
    return f"The Snapshot ({_short(snapshot)}) for Stack ({stack}) could not be found."


def software_not_found(kind: str, id: str) -> str:
    """Return the phrase for a missing software "config" or "deployment"."""
    return f"{'Software config' if kind == 'config' else 'Deployment'} with id {_short(id)} not found"


def stack_exists(name: str) -> str:
    return f"The Stack ({name}) already exists."


# Status reasons


def failed_resource(resolved_type: str, names: Iterable[str]) -> str:
    """Return how a stack's reason introduces a failed resource, given the names that lead to it."""
    place = ".".join(f"resources.{name}" for name in names)
    return f"{_ERROR_CLASSES.get(resolved_type, 'Error')}: {place}"
