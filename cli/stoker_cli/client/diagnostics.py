"""Formats the errors and warnings that the server reports about templates, as `stoker validate` does."""

from stoker_hot.diagnostics.errors import Diagnostic
from stoker_hot.values import JsonMap


def format_diagnostics(diagnostics: list[JsonMap]) -> str:
    """Return the text of some diagnostics. A field that only a newer server knows is left out."""
    known = ({name: item[name] for name in Diagnostic._fields if name in item} for item in diagnostics)
    return "\n".join(str(Diagnostic(**fields)) for fields in known)
