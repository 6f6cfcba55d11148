"""`stoker doctor`: checks what the other commands would use. It starts, fetches and changes nothing."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from stoker_cli.client.api import Api, decoded
from stoker_cli.client.errors import FAILED, OK, ClientError
from stoker_cli.client.screen import Span
from stoker_cli.client.session import Session, configured_endpoint
from stoker_cli.local import kafka, postgres
from stoker_cli.local.data_folder import DataFolder
from stoker_cli.local.downloads import cache_folder
from stoker_hot.values import JsonMap

_LEAST_FREE_BYTES = 2**30
_MOST_CLOCK_SKEW_SECONDS = 30
_LONGEST_QUEUE_SECONDS = 30
_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""


def doctor(session: Session) -> int:
    findings = list(_findings(DataFolder(session.args.data_dir)))
    if session.wants_json:
        session.out.json([finding._asdict() for finding in findings])
    else:
        rows: Iterator[list[Span]] = (
            [(found.result, _STYLES[found.result]), (found.check, "bold"), f"{found.detail}. {found.fix}"]
            for found in findings
        )
        session.out.table([], rows)
    return FAILED if any(finding.result == "problem" for finding in findings) else OK


def _findings(folder: DataFolder) -> Iterator[Finding]:
    yield _types()
    try:
        endpoint = configured_endpoint()
        if endpoint is None:
            yield from _machine(folder)
            endpoint = running.endpoint if (running := folder.running()) else None
        if endpoint is None:
            yield Finding(
                "server", "ok", "None is configured or running, so each command runs the engine itself"
            )
            return
        with closing(Api(*endpoint)) as api:
            yield from _server(api)
    except ClientError as error:
        fix = " ".join(hint for hint in error.hints if "stoker doctor" not in hint)
        yield Finding(
            "server", "problem", str(error).rstrip("."), fix or "Check STOKER_URL and STOKER_TOKEN."
        )


def _types() -> Finding:
    try:
        from stoker_resources.registry import load_catalog

        return Finding("resource types", "ok", f"{len(load_catalog())} are installed")
    except Exception as error:  # A plug-in may raise anything.
        return Finding(
            "resource types", "problem", f"A plug-in does not load: {error}", "Repair or uninstall it."
        )


def _machine(folder: DataFolder) -> Iterator[Finding]:
    nearest = next(path for path in (folder.path, *folder.path.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield Finding(
            "data folder", "problem", f"{folder.path} cannot be written", "Choose another with --data-dir."
        )
    elif (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
        yield Finding("data folder", "warning", f"{folder.path} has only {free >> 20} MiB free", "Make room.")
    else:
        yield Finding("data folder", "ok", f"{folder.path}, with {free >> 30} GiB free")
    written_by = folder.path / "postgres" / "PG_VERSION"
    version = int(written_by.read_text()) if os.access(written_by, os.R_OK) else None
    fetched = f"postgresql-{version or postgres.FETCHED_VERSION}"
    yield _program("PostgreSQL", postgres.system_binaries(version), fetched, "postgresql", "problem")
    yield _program("Java, for --cluster", kafka.system_java(), "openjdk-*", "default-jre-headless", "warning")


def _program(
    name: str, found: object, cached: str, package: str, lack: Literal["warning", "problem"]
) -> Finding:
    found = found or next((mark.parent for mark in cache_folder().glob(f"{cached}/.complete")), None)
    if found:
        return Finding(name, "ok", str(found))
    if any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        return Finding(name, "ok", "Not installed; it will be fetched from conda-forge when first needed")
    return Finding(
        name, lack, "Not installed", f"Install it (on Debian: apt install {package}), or micromamba."
    )


def _server(api: Api) -> Iterator[Finding]:
    answer = api.request("GET", api.url.rpartition("/v1/")[0] + "/whoami")
    caller = decoded(answer)
    api.get("/stacks", limit=1)
    yield Finding("server", "ok", f"{api.url}, as {caller['role']} of the project {caller['project']}")
    if date := answer.headers.get("Date"):
        skew = abs(parsedate_to_datetime(date).timestamp() - time.time())
        if skew > _MOST_CLOCK_SKEW_SECONDS:
            yield Finding("clock", "warning", f"It is {skew:.0f} s from the server's", "Synchronise the two.")
    if caller["role"] == "admin":
        yield from _cluster(api.get("/cluster"))


def _cluster(cluster: JsonMap) -> Iterator[Finding]:
    for name, count in cluster["services"].items():
        if count:
            yield Finding(name, "ok", f"{count} running")
        elif name != "api":  # One has just answered, though it may not have announced itself yet.
            yield Finding(name, "problem", "None is running", f"Start one: stoker {name}")
    served = {pool for each in cluster["executors"] if each["lease_expires_in"] > 0 for pool in each["pools"]}
    for queue in cluster["queues"]:
        check = f"pool {queue['pool']}"
        if queue["pool"] not in served:
            fix = f"Start one: stoker executor --pools {queue['pool']}"
            yield Finding(check, "problem", "It has work, but no executor", fix)
        elif queue["longest_wait"] > _LONGEST_QUEUE_SECONDS:
            detail = f"{queue['queued']} actions are queued, one for {queue['longest_wait']:.0f} s"
            yield Finding(check, "warning", detail, "Add executors, or raise their limits.")
