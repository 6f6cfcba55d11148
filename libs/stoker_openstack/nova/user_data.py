"""Builds the user data that a guest receives at boot, in each `user_data_format`.

The guest agents written for Heat read their settings from fixed paths, so the same files are written there.
"""

import json
from email import message_from_string
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from hashlib import sha256
from urllib.parse import quote, urlsplit

from stoker_hot.values import JsonMap

AGENT_FOLDERS = ("/var/lib/heat-cfntools", "/var/lib/cloud/data")
_RUN_USER_DATA = f"""#!/bin/sh
chmod 700 {AGENT_FOLDERS[0]}/cfn-userdata
exec {AGENT_FOLDERS[0]}/cfn-userdata
"""
_STORE_USER_DATA = f"""#part-handler
import io, os

def list_types():
    return ["text/x-cfninitdata"]

def handle_part(data, content_type, name, payload):
    if name == "cfn-userdata":
        for folder in {list(AGENT_FOLDERS)}:
            if not os.path.isdir(folder):
                os.makedirs(folder, 0o700)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with io.open(os.open(folder + "/" + name, flags, 0o600), "wb") as file:
                file.write(payload if isinstance(payload, bytes) else payload.encode("utf-8"))
"""
"""Makes cloud-init store the script. Cloudbase-Init knows that kind of part, and runs the script itself."""
_LINK_TOOLS = """#!/bin/sh
mkdir -p /opt/aws/bin
for tool in cfn-init cfn-signal cfn-hup cfn-get-metadata cfn-push-stats; do
    path=$(command -v $tool) && [ ! -e /opt/aws/bin/$tool ] && ln -s "$path" /opt/aws/bin/$tool
done
exit 0
"""


def build_user_data(
    user_data_format: str, text: str, metadata: JsonMap, admin_user: str | None = None, api_url: str = ""
) -> str:
    """Return the user data for `text`, with the files that carry `metadata` to the guest's agents.

    `api_url` is any URL of Stoker's API, from which `cfn-init` and `cfn-hup` then read newer metadata.
    """
    if user_data_format == "RAW":
        return text
    if user_data_format == "SOFTWARE_CONFIG" and (ignition := _parse_ignition(text)):
        return _with_ignition_files(ignition, metadata)
    files = {"cfn-init-data": json.dumps(metadata)} if metadata else {}
    parts = [_part(f"user: {json.dumps(admin_user)}\n", "cloud-config", "admin-user")] if admin_user else []
    if text and user_data_format == "HEAT_CFNTOOLS":
        files |= _metadata_server_files(api_url) if api_url else {}
        parts.append(_part(_LINK_TOOLS, "cloud-boothook", "link-tools.sh"))
        parts.append(_part(_STORE_USER_DATA, "part-handler", "store-user-data.py"))
        parts.append(_part(text, "x-cfninitdata", "cfn-userdata"))
        parts.append(_part(_RUN_USER_DATA, "x-shellscript", "run-user-data.sh"))
    elif text:
        parts += _template_parts(text)
    if files:
        parts.insert(0, _part(_write_files_script(files), "cloud-boothook", "agent-files.sh"))
    return MIMEMultipart(_subparts=parts).as_string() if parts else ""


def _metadata_server_files(api_url: str) -> dict[str, str]:
    """Return the files that tell heat-cfntools where the API is."""
    url = urlsplit(api_url)
    is_secure = url.scheme == "https"
    host = url.netloc.removesuffix(f":{url.port}")
    boto = ["[Boto]", f"is_secure = {is_secure}", "cfn_region_name = stoker", f"cfn_region_endpoint = {host}"]
    return {
        "cfn-metadata-server": f"{url.scheme}://{host}:{url.port or (443 if is_secure else 80)}",
        "cfn-boto-cfg": "\n".join(boto),
    }


def _part(text: str, subtype: str, name: str) -> Message:
    part = MIMEText(text, subtype, "us-ascii" if text.isascii() else "utf-8")
    part.add_header("Content-Disposition", "attachment", filename=name)
    return part


def _template_parts(text: str) -> list[Message]:
    """Return the template's user data as MIME parts. cloud-init detects a `text/plain` part's kind itself."""
    message = message_from_string(text)
    if message.is_multipart():
        return [part for part in message.walk() if not part.is_multipart()]
    return [_part(text, "plain", "user-data")]


def _write_files_script(files: dict[str, str]) -> str:
    """Return a boot hook that writes the files.

    cloud-config's `write_files` is not used, because a list in the template's own cloud-config would override
    it.
    """
    first, second = AGENT_FOLDERS
    lines = ["#!/bin/sh", "umask 077", f"mkdir -p {first} {second}"]
    for name, text in files.items():
        end = f"END-{sha256(text.encode(errors='replace')).hexdigest()}"  # no text holds its own digest
        lines += [
            f"cat > {first}/{name} <<'{end}'",
            text.removesuffix("\n"),
            end,
            f"cp {first}/{name} {second}/",
        ]
    return "\n".join([*lines, ""])


def _parse_ignition(text: str) -> JsonMap | None:
    """Return the text as an Ignition config, or None if it is not one."""
    try:
        config = json.loads(text)
        return dict(config) if config["ignition"]["version"] else None
    except (ValueError, LookupError, TypeError):
        return None


def _with_ignition_files(config: JsonMap, metadata: JsonMap) -> str:
    """Return the Ignition config as JSON, with the metadata added as files."""
    file: JsonMap = {"mode": 0o600, "contents": {"source": "data:," + quote(json.dumps(metadata))}}
    if str(config["ignition"]["version"]).startswith("2"):
        file["filesystem"] = "root"
    files = config.setdefault("storage", {}).setdefault("files", [])
    files += [file | {"path": f"{folder}/cfn-init-data"} for folder in AGENT_FOLDERS]
    return json.dumps(config)
