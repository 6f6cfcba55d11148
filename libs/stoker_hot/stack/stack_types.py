"""The types whose properties name a stack's template and its parameters."""

from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import Fault, quoted
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.environment import template_targets
from stoker_hot.template.file_collector import referenced_files
from stoker_hot.template.template import Template, compile_template, may_be_template
from stoker_hot.values import UNKNOWN, Json, JsonMap

HEAT_STACK: Final = "OS::Heat::Stack"
CFN_STACK: Final = "AWS::CloudFormation::Stack"
REMOTE_STACK: Final = "Stoker::OpenStack::RemoteStack"
"""The installed type that implements an `OS::Heat::Stack` whose `context` names another region or cloud."""
CFN_OUTPUT_PREFIX: Final = "Outputs."


class StackProperties(NamedTuple):
    """The names of the properties that hold a stack's template and parameters."""

    template: str
    parameters: str


NESTED_STACK_TYPES: Final = {
    HEAT_STACK: StackProperties("template", "parameters"),
    CFN_STACK: StackProperties("TemplateURL", "Parameters"),
}
STACK_TYPES: Final = NESTED_STACK_TYPES | {REMOTE_STACK: NESTED_STACK_TYPES[HEAT_STACK]}


def template_file(type_name: str, given: str, template_set: TemplateSet, base_file: str | None) -> str | None:
    """Return the key in `files` of a stack's template, or None if `given` is a text that no file has."""
    if type_name == CFN_STACK:
        return template_set.find_file(given, base_file)
    return template_set.find_file_by_text(given)


def compiled(file: str | None, text: str, template_set: TemplateSet) -> Template:
    """Return the template in a file, or else the one in the text."""
    return template_set.template(file) if file else compile_template(text, template_set.limits)


def is_remote(properties: Json) -> bool:
    """Return whether the evaluated properties of an `OS::Heat::Stack` set anything in `context`."""
    context = properties.get("context") if isinstance(properties, dict) else None
    return isinstance(context, dict) and any(value is UNKNOWN or value for value in context.values())


def remote_inputs(template: Json, template_set: TemplateSet, base_file: str | None) -> JsonMap:
    """Return the `files` and the `environment` that a remote stack inherits. Raise for a missing file.

    Each file is keyed by the name that refers to it, since the remote server may not resolve relative names.
    """
    if not isinstance(template, str):
        return dict.fromkeys(("files", "environment"), UNKNOWN) if template is UNKNOWN else {}
    own, contents = template_set.bundle.environment, template_set.bundle.files
    registry = {
        key: value for key, value in (own.get("resource_registry") or {}).items() if key != "resources"
    }
    sections = {"parameter_defaults": own.get("parameter_defaults"), "resource_registry": registry}
    base = template_set.find_file_by_text(template) or base_file
    pending = [(name, base) for name, _ in referenced_files(template, template_set.limits)]
    pending += [
        (table[key], None) for table, key, _ in template_targets(registry, "") if table[key] in contents
    ]
    keys: dict[str, str] = {}
    while pending:
        name, base = pending.pop()
        key = template_set.find_file(name, base)
        if name not in keys and may_be_template(contents[key]):
            pending += [(inner, key) for inner, _ in referenced_files(contents[key], template_set.limits)]
        if contents[keys.setdefault(name, key)] != contents[key]:
            raise Fault(f"the remote stack's templates use the name {quoted(name)} for two different files")
    return {
        "files": {name: contents[key] for name, key in sorted(keys.items())},
        "environment": {name: section for name, section in sections.items() if section},
    }
