"""The `stoker.files_containers` entry point: reads a request's files from the caller's Swift container."""

import asyncio
from collections.abc import Collection

from stoker_openstack.caller import cloud_for_caller
from stoker_openstack.client import CloudClient
from stoker_openstack.errors import TransientCloudError
from stoker_openstack.swift.base import list_objects, read_object
from stoker_resources.contract import ActionFailed

_MAX_FILES = 1000
_TIMEOUT_SECONDS = 60


def read_files(container: str, skipped: Collection[str], max_bytes: int) -> dict[str, str] | None:
    """Return the text of each object whose name is not in `skipped`, or None if the caller has no cloud.

    Raise `ValueError` if the container cannot be used, and `OSError` if Swift does not answer.
    """
    try:
        cloud = cloud_for_caller()
        return asyncio.run(_read(cloud, container, skipped, max_bytes)) if cloud else None
    except TransientCloudError as error:
        raise OSError(str(error)) from None
    except ActionFailed as error:
        raise ValueError(str(error)) from None


async def _read(
    cloud: CloudClient, container: str, skipped: Collection[str], max_bytes: int
) -> dict[str, str]:
    if "/" in container:
        raise ValueError("A container's name has no slash.")
    files, bytes_left = {}, max_bytes
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        listed = await list_objects(cloud, container, _MAX_FILES + 1)
        if len(listed) > _MAX_FILES:
            raise ValueError(f"It has more than {_MAX_FILES:,} objects.")
        for name in (each["name"] for each in listed if each["name"] not in skipped):
            content = await read_object(cloud, container, name, bytes_left)
            if (bytes_left := bytes_left - len(content)) < 0:
                raise ValueError(
                    f"Its objects have more than the {max_bytes:,} bytes that the request has left."
                )
            try:
                files[name] = content.decode()
            except UnicodeError:
                raise ValueError(f'The object "{name[:200]}" is not UTF-8 text.') from None
    return files
