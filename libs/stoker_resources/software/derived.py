"""Builds derived configs, and reads the agent's signals.

A derived config is a config with one action's input values filled in. It is what an agent runs.
"""

from stoker_hot.values import Json, JsonMap, same
from stoker_resources.contract import ActionFailed, Call
from stoker_resources.naming import physical_name
from stoker_resources.software.configs import COMPONENT, UNGROUPED, declared_input

STANDARD_OUTPUTS = ("deploy_stdout", "deploy_stderr", "deploy_status_code")


def runs_on(action: str, call: Call, source: JsonMap) -> bool:
    """Return whether the deployment runs for `action`. A component's own list of actions takes precedence."""
    content = source.get("config")
    if source.get("group") == COMPONENT and isinstance(content, dict):
        return any(action in each.get("actions", ()) for each in content.get("configs", ()))
    return action in call.properties.get("actions", ())


def derive(call: Call, source: JsonMap, config_id: str) -> JsonMap:
    """Return the derived config of `source` for this action."""
    standard = _standard_inputs(call, config_id)
    return {
        "name": call.properties.get("name") or source.get("name") or physical_name(call),
        "group": source.get("group") or UNGROUPED,
        "config": source.get("config") or "",
        "options": source.get("options") or {},
        "inputs": [each for each in _template_inputs(call, source) if each["name"] not in standard]
        + [{"name": name, "type": "String", "value": value} for name, value in standard.items()],
        "outputs": source.get("outputs") or [],
    }


def _template_inputs(call: Call, source: JsonMap) -> list[JsonMap]:
    """Return the config's declared inputs and the deployment's other `input_values`, each with its value."""
    values = call.properties.get("input_values", {})
    declared = {each["name"]: declared_input(each) for each in source.get("inputs") or ()}
    undeclared = {name: {"name": name, "type": "String"} for name in values if name not in declared}
    return [
        {**each, "value": values.get(name, each.get("default"))}
        for name, each in (declared | undeclared).items()
    ]


def _standard_inputs(call: Call, config_id: str) -> JsonMap:
    """Return the `deploy_*` inputs that every agent expects."""
    transport = call.properties.get("signal_transport")
    inputs = {
        "deploy_server_id": call.properties["server"],
        "deploy_action": call.verb.upper(),
        "deploy_stack_id": f"{call.stack_name}/{call.stack_id}",
        "deploy_resource_name": call.name,
        "deploy_signal_transport": transport,
    }
    if transport != "NO_SIGNAL":
        url = call.host.signal_url(call)
        inputs["deploy_signal_id"] = f"{url}{'&' if '?' in url else '?'}action={config_id}"
        inputs["deploy_signal_verb"] = "PUT"  # The agent repeats a PUT after a 5xx, but not a POST.
    return inputs


def input_values(derived: JsonMap) -> JsonMap:
    """Return the values of a derived config's inputs, by name."""
    return {each["name"]: each.get("value") for each in derived.get("inputs") or ()}


def input_forcing_replacement(call: Call, source: JsonMap, previous: JsonMap) -> str | None:
    """Return the name of a `replace_on_change` input whose value has changed, or None."""
    before = input_values(previous)
    for each in _template_inputs(call, source):
        name: str = each["name"]
        if each.get("replace_on_change") and name in before and not same(each["value"], before[name]):
            return name
    return None


def substitute_inputs(content: Json, key: str, values: JsonMap, strict: bool) -> Json:
    """Return `content` with each `{key: name}` replaced by the value of the input `name`."""
    if isinstance(content, list):
        return [substitute_inputs(item, key, values, strict) for item in content]
    if not isinstance(content, dict):
        return content
    name = content.get(key)
    if len(content) != 1 or not isinstance(name, str):
        return {field: substitute_inputs(item, key, values, strict) for field, item in content.items()}
    if strict and name not in values:
        raise ActionFailed(f'the config asks for the input "{name}", which the deployment does not have')
    return values.get(name)


def parse_signal(signal: Json, derived: JsonMap) -> tuple[JsonMap, list[str]]:
    """Return the outputs in an agent's signal, and the errors, if any, that make it a failure."""
    signal = signal or {}
    outputs = {name: signal.get(name) for name in STANDARD_OUTPUTS}
    code = outputs["deploy_status_code"]
    errors = [f"deploy_status_code: the script ended with status {code}"] if code and str(code) != "0" else []
    for declared in derived.get("outputs") or ():
        name = declared["name"]
        if name in signal:
            outputs[name] = signal[name]
            if declared.get("error_output"):
                errors.append(f"{name}: {str(signal[name])[:500]}")
    return outputs, errors
