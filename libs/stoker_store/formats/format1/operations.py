"""Converts a tree's root state, its operations, its commands and its snapshots."""

from stoker_hot.values import JsonMap
from stoker_store.formats.blob_columns import RowKey
from stoker_store.formats.format1.fields import Renames, remove_new_fields, remove_unused

_ROOT_STATE = Renames(
    taken="last_command",
    sequence="last_event",
    traversal="last_traversal",
    chores="background_operations",
    untidy="cleanup_pending",
)
_OPERATION = Renames(rollback="rollback_on_failure", from_nothing="began_empty")
_COMMAND = Renames(rollback="rollback_on_failure")
_SNAPSHOT_ENTRY = Renames(id="resource_id", type="resolved_type", restore="restore_properties")


def upgrade_snapshot(old: JsonMap, _: RowKey = ()) -> JsonMap:
    added = {"salt": "", "schema_version": 1}
    return {path: _SNAPSHOT_ENTRY.upgrade(entry) | added for path, entry in old.items()}


def downgrade_snapshot(new: JsonMap) -> JsonMap:
    for entry in new.values():
        remove_new_fields(entry)
    return {path: _SNAPSHOT_ENTRY.downgrade(entry) for path, entry in new.items()}


def upgrade_root_state(old: JsonMap, _: RowKey) -> JsonMap:
    new = _ROOT_STATE.upgrade(old)
    new["marks_pending"] = True
    new["operation"] = new["operation"] and _upgrade_operation(new["operation"])
    for key in ("queue", "background_operations"):
        new[key] = [_upgrade_operation(operation) for operation in new[key]]
    return new


def downgrade_root_state(new: JsonMap) -> JsonMap:
    del new["marks_pending"], new["serial"], new["drifted"], new["warnings"]
    remove_unused(new, "repair")
    new["operation"] = new["operation"] and _downgrade_operation(new["operation"])
    for key in ("queue", "background_operations"):
        new[key] = [_downgrade_operation(operation) for operation in new[key]]
    return _ROOT_STATE.downgrade(new)


def _upgrade_operation(old: JsonMap) -> JsonMap:
    options = old["options"]
    goal: JsonMap
    match old["kind"]:
        case "converge" if old["revision"] == 0:
            goal = {"type": "undo_create", "abandon": bool(options.get("abandon"))}
        case "converge":
            goal = {
                "type": "converge",
                "revision": old["revision"],
                "repair_drift": bool(options.get("converge")),
                "adopt": options.get("adopt"),
                "restore": upgrade_snapshot(options["resources"]) if "resources" in options else None,
            }
        case "delete":
            goal = {"type": "destroy", "abandon": bool(options.get("abandon"))}
        case "scale":
            goal = {"type": "scale", "group_id": options["group"]}
            goal["cooldown_seconds"] = options["cooldown_seconds"]
        case "tidy":
            goal = {"type": "clean_up"}
        case _:
            goal = {"type": "act_on_each", "snapshot_id": options.get("snapshot_id")}
    return _OPERATION.upgrade(old) | {"goal": goal}


def _downgrade_operation(new: JsonMap) -> JsonMap:
    goal = new.pop("goal")
    options: JsonMap = {"abandon": True} if goal.get("abandon") else {}
    revision = None
    match goal["type"]:
        case "undo_create":
            kind, revision = "converge", 0
        case "converge":
            kind, revision = "converge", goal["revision"]
            if goal["repair_drift"]:
                options["converge"] = True
            if goal["adopt"] is not None:
                options["adopt"] = goal["adopt"]
            if goal["restore"] is not None:
                options["resources"] = downgrade_snapshot(goal["restore"])
        case "destroy":
            kind = "delete"
        case "scale":
            kind, options = "scale", {"group": goal["group_id"], "cooldown_seconds": goal["cooldown_seconds"]}
        case "clean_up":
            kind = "tidy"
        case _:
            kind = new["action"].lower()
            if goal["snapshot_id"] is not None:
                options["snapshot_id"] = goal["snapshot_id"]
    return _OPERATION.downgrade(new) | {"kind": kind, "revision": revision, "options": options}


def upgrade_command(old: JsonMap, _: RowKey) -> JsonMap:
    """Gather the command's arguments into its request. The request's type ignores those that it lacks."""
    kind, options = old["kind"], old["options"]
    request = options | {"type": kind, "revision": old["revision"], "resource_id": old["resource_id"]}
    if kind == "update":
        request["repair_drift"] = bool(options.get("converge"))
    elif kind == "adopt":
        request["resources"] = options.get("resources") or {}
    elif kind in ("restore", "delete_snapshot"):
        request["entries"] = upgrade_snapshot(options.get("resources") or {})
    return _COMMAND.upgrade(old) | {"request": request}


def downgrade_command(new: JsonMap) -> JsonMap:
    remove_unused(new, "plan", "findings")
    options = new.pop("request")
    old = _COMMAND.downgrade(new) | {"kind": options.pop("type")}
    old |= {key: options.pop(key, None) for key in ("revision", "resource_id")}
    if "repair_drift" in options:
        options["converge"] = options.pop("repair_drift")
    if "entries" in options:
        options["resources"] = downgrade_snapshot(options.pop("entries"))
    return old | {"options": options}
