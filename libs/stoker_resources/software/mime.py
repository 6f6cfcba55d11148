"""Builds the MIME message of OS::Heat::MultipartMime."""

import email
import json
import os
import re
from collections.abc import Iterator
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed

_TOKEN = re.compile(r"[\w.+-]+", re.ASCII)


def assemble(parts: list[JsonMap], boundary: str) -> str:
    """Return one multipart MIME message that holds `parts`, in order."""
    message = MIMEMultipart(boundary=boundary)
    for part in parts:
        text = part["config"] if isinstance(part["config"], str) else json.dumps(part["config"])
        if part.get("type") == "multipart":
            pieces = list(_parts_of(text))
        else:
            pieces = [_part(text, part.get("subtype"), part.get("filename"))]
        for piece in pieces:
            message.attach(piece)
    return message.as_string()


def _parts_of(text: str) -> Iterator[MIMEText]:
    """Yield the parts of an existing multipart message."""
    message = email.message_from_string(text)
    if not message.is_multipart():
        raise ActionFailed('a part of type "multipart" does not hold a multipart MIME message')
    for part in message.walk():
        payload = part.get_payload(decode=True)
        if isinstance(payload, bytes):
            content = payload.decode(part.get_content_charset() or "utf-8", errors="replace")
            yield _part(content, part.get_content_subtype(), part.get_filename())


def _part(text: str, subtype: str | None, filename: str | None) -> MIMEText:
    """Return one text part. With no subtype, the file name's stem is used, as `cloud-config.yaml` needs."""
    if subtype and not _TOKEN.fullmatch(subtype):
        raise ActionFailed(f"{subtype!r} is not a MIME subtype")
    if filename and not filename.isprintable():
        raise ActionFailed(f"the file name {filename!r} has a control character in it")
    stem = os.path.splitext(filename or "")[0]
    subtype = subtype or (stem if _TOKEN.fullmatch(stem) else "plain")
    part = MIMEText(text, subtype, "us-ascii" if text.isascii() else "utf-8")
    if filename:
        part.add_header("Content-Disposition", "attachment", filename=filename)
    return part
