"""Reads a request's `files_container`, through a plug-in that knows the caller's object store."""

from collections.abc import Collection
from typing import Final

from stoker_api.errors import BadRequest, NotSupported, Unavailable, quoted
from stoker_resources.registry import entry_points

GROUP: Final = "stoker.files_containers"


def read_container(name: str, skipped: Collection[str], max_bytes: int) -> dict[str, str]:
    """Return the container's files, but for those in `skipped`. The caller's token must be in `TOKEN`."""
    for entry in entry_points(GROUP):
        try:
            files: dict[str, str] | None = entry.load()(name, skipped, max_bytes)
        except ValueError as error:
            raise BadRequest(f"The files_container {quoted(name)} cannot be read. {error}") from None
        except OSError:
            raise Unavailable("The cloud did not answer, so files_container could not be read.") from None
        if files is not None:
            return files
    raise NotSupported("A request with files_container needs a Keystone token. Send the files themselves.")
