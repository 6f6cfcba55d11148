"""The keys of `update_policy` that every resource has, and the rules that their schemas cannot state."""

from collections.abc import Iterator
from typing import Final

from stoker_hot.diagnostics.errors import DocumentPath, Fault, UnknownName, quoted
from stoker_hot.expressions.nodes import MapNode
from stoker_hot.marks import Marks, marks_at
from stoker_hot.schema import Property, TypeSchema
from stoker_hot.template.template import ResourceDeclaration
from stoker_hot.values import JsonMap

COMMON_KEYS: Final = {
    "cleanup": Property(
        "string",
        "When a replaced or removed resource is deleted.",
        constraints=[{"allowed_values": ["deferred", "background", "eager", "delete_first"]}],
    ),
    "protect": Property("boolean", "Refuse any request that would delete, replace or rebuild the object."),
    "moved_from": Property(
        "string", "The path that the resource had before.", constraints=[{"length": {"min": 1, "max": 2000}}]
    ),
    "adopt": Property(
        "string",
        "The id of an existing object, which is taken over instead of creating one.",
        constraints=[{"length": {"min": 1, "max": 2000}}],
    ),
    "drift": Property(
        "map",
        "How drift is handled, for this resource and all resources inside it.",
        fields={
            "mode": Property(
                "string",
                "Overrides the mode of the stack's drift policy.",
                constraints=[{"allowed_values": ["off", "report", "repair"]}],
            ),
            "ignore": Property(
                "list",
                "The properties whose real values may differ.",
                item=Property("string"),
                constraints=[{"length": {"max": 100}}],
            ),
        },
    ),
}


def moved_from(declaration: ResourceDeclaration) -> str | None:
    """Return the resource's `moved_from`. It is plain text, so this evaluates nothing."""
    policy = declaration.fields.get("update_policy")
    entries = policy.entries if isinstance(policy, MapNode) else policy
    path = entries.get("moved_from") if isinstance(entries, dict) else None
    return str(path) if isinstance(path, str | int) else None


def with_mode_as_text(given: JsonMap) -> JsonMap:
    """Return the policy with the drift mode `off` as text. YAML reads that word, without quotes, as false."""
    drift = given.get("drift")
    is_false = isinstance(drift, dict) and drift.get("mode") is False
    return given | {"drift": given["drift"] | {"mode": "off"}} if is_false else given


def policy_faults(
    declaration: ResourceDeclaration,
    leaf: TypeSchema | None,
    policy: JsonMap,
    marks: Marks,
    path: DocumentPath,
) -> Iterator[Fault]:
    """Yield the faults in a checked policy. `leaf` is the type's schema, or None for a container."""
    if "moved_from" in policy and moved_from(declaration) is None:
        yield Fault("moved_from must be plain text, and not the result of a function", (*path, "moved_from"))
    for key in ("adopt", "drift"):
        if key in policy and marks_at(marks, [key]):
            yield Fault(f"{key} cannot come from a sensitive value", (*path, key))
    if "adopt" in policy and (leaf is None or declaration.is_external):
        what = "a nested stack or a group" if leaf is None else "a resource with an external_id"
        yield Fault(f"adopt cannot be used on {what}", (*path, "adopt"))
    drift = policy.get("drift")
    ignored = drift.get("ignore") if isinstance(drift, dict) else None
    if leaf and not leaf.any_properties and isinstance(ignored, list):
        for index, name in enumerate(ignored):
            if isinstance(name, str) and name not in leaf.properties:
                message = f"{leaf.name} has no property {quoted(name)} to ignore"
                yield Fault(
                    message, (*path, "drift", "ignore", index), hint=UnknownName(name, leaf.properties)
                )
