"""Runs a type's `upgrade` hook, which converts values that were written for an older schema version."""

from stoker_hot.schema import StoredPart, TypeSchema
from stoker_hot.values import JsonMap


class SchemaUpgradeError(Exception):
    """Stored values cannot be brought to the installed schema. The message quotes no value."""


def run_upgrade_hook(schema: TypeSchema, stored_version: int, part: StoredPart, values: JsonMap) -> JsonMap:
    """Run the hook on a map that is not empty, once for each version that the map is behind."""
    for version in range(stored_version, schema.version):
        try:
            if schema.upgrade and values:
                values = dict(schema.upgrade(version, part, dict(values)))
        except Exception as error:
            raise SchemaUpgradeError(
                f"the upgrade hook of {schema.name} raised {type(error).__name__} at version {version},"
                f" for the {part}{_place_of(error)}"
            ) from error
    return values


def _place_of(error: Exception) -> str:
    """Return the function and the line that raised the error."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    return f", in {frame.tb_frame.f_code.co_name} at line {frame.tb_lineno}" if frame else ""
