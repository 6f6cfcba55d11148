"""Reads a template, its environments and all the files that they name, for a request."""

import os
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote, unquote

from stoker_hot.diagnostics.errors import Diagnostic, TemplateError
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.template.file_collector import FileCollector
from stoker_hot.template.locations import display_name
from stoker_hot.values import JsonMap

_REMOTE = ("http://", "https://")
_FETCH_SECONDS = 30


def url_of(place: str | os.PathLike[str]) -> str:
    name = os.fspath(place)
    return (
        name
        if name.startswith((*_REMOTE, "file://"))
        else "file://" + quote(os.fsencode(os.path.abspath(name)))
    )


def working_folder() -> str:
    return url_of(".").rstrip("/") + "/"


def collect_template_files(
    template: str | os.PathLike[str] | None,
    environments: Sequence[str | os.PathLike[str]] = (),
    *,
    remote: bool = True,
    limits: Limits = DEFAULT_LIMITS,
) -> JsonMap:
    """The `template`, `template_name`, `files` and `environment_files` of a request."""
    gatherer = FileCollector(
        partial(_read, remote=remote, most=limits.max_request_bytes + 1), limits, working_folder()
    )
    return gatherer.build_request(
        None if template is None else url_of(template), [*map(url_of, environments)]
    )


def _read(url: str, *, remote: bool, most: int) -> bytes | None:
    try:
        if url.startswith("file://"):
            with open(unquote(url.removeprefix("file://"), errors="surrogateescape"), "rb") as file:
                return file.read(most)
        if remote and url.startswith(_REMOTE):
            from urllib.request import urlopen

            with urlopen(url, timeout=_FETCH_SECONDS) as response:
                return bytes(response.read(most))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        message = f"it cannot be read: {error.strerror or error}"
        raise TemplateError([Diagnostic("error", message, display_name(url, working_folder()))]) from None
    return None
