"""Fills in the parameters that Heat masks, and tests the values that a user gives for them."""

from stoker_cli.client.api import response_json
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_cli.client.heat_export.export import PARAMETER_SECTIONS, HeatExport
from stoker_cli.client.screen import as_text
from stoker_hot.values import MASK, Json, JsonMap


def masked_names(export: HeatExport) -> set[str]:
    environment = export.definition["environment"]
    return {name for key in PARAMETER_SECTIONS for name, value in environment[key].items() if value == MASK}


def fill(export: HeatExport, given: JsonMap) -> list[str]:
    """Replace each masked value, from Heat's export route or else from `given`, and return warnings."""
    names = masked_names(export)
    if not_hidden := sorted(given.keys() - names):
        raise ClientError(f"a value was given for {', '.join(not_hidden)}, which Heat does not hide")
    if not names:
        return []
    warnings = []
    try:
        stored = export.heat.get(f"{export.stack.url}/export")["environment"]
    except ErrorResponse as error:
        if error.code not in (400, 403):
            raise
        stored, warnings = dict.fromkeys(PARAMETER_SECTIONS, given), _test_by_preview(export, names, given)
    else:
        actual = (stored.get("parameter_defaults") or {}) | (stored.get("parameters") or {})
        if wrong := sorted(name for name, value in given.items() if not _is_same(value, actual[name])):
            raise ClientError(f"the value given for {', '.join(wrong)} is not the one that Heat has")
    for key in PARAMETER_SECTIONS:
        section = export.definition["environment"][key]
        section |= {name: stored[key][name] for name, value in section.items() if value == MASK}
    return warnings


def _is_same(given: Json, actual: Json) -> bool:
    """Return whether a value, which may be the text of a command line, stands for the actual one."""
    spellings = [as_text(actual), str(actual)]
    if isinstance(actual, list):
        spellings.append(",".join(map(as_text, actual)))
    return bool(given == actual) or as_text(given) in spellings


def _test_by_preview(export: HeatExport, names: set[str], given: JsonMap) -> list[str]:
    """Raise if a value is missing, or if Heat would change a resource to apply it. Return a warning."""
    if missing := sorted(names - given.keys()):
        options = " ".join(f"-P {name}=..." for name in missing)
        raise ClientError(
            f"Heat hides the value of {', '.join(missing)}, and its export route is off",
            f"Give them: {options}, or --hidden-values FILE.",
        )
    listed = ", ".join(sorted(names))
    try:
        changed = _changed_resources(export, given) - _changed_resources(export, {})
    except ErrorResponse:
        changed = set()
    if changed:
        effect = f"it would change {', '.join(sorted(changed))}"
        raise ClientError(f"a value given for {listed} is not the one that Heat has: {effect}")
    return [
        f"Heat could not confirm the value of {listed}. If it is wrong, a later update may replace objects."
    ]


def _changed_resources(export: HeatExport, parameters: JsonMap) -> set[str]:
    """Return the resources that Heat's preview of an update with these parameters would change."""
    url, body = f"{export.stack.url}/preview", {"parameters": parameters}
    changes = response_json(export.heat.request("PATCH", url, body, {"show_nested": True}))[
        "resource_changes"
    ]
    return {
        f"{resource['resource_name']} of {resource['stack_name']} ({verdict})"
        for verdict in ("updated", "replaced", "added", "deleted")
        for resource in changes.get(verdict) or ()
    }
