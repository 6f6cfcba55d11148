"""The user data that a server's guest receives, in each format."""

import json
import subprocess
from email import message_from_string
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from urllib.parse import unquote

from stoker_openstack.nova.user_data import build_user_data


def parts(text):
    """Return the subtype and text of each part of a MIME message."""
    found = message_from_string(text).get_payload()
    return [(part.get_content_subtype(), part.get_payload(decode=True).decode()) for part in found]


def boot(text, root):
    """Run the scripts in cloud-init's order, with `root` in place of `/var/lib`, and return their output."""
    scripts = [body for kind, body in parts(text) if kind in ("cloud-boothook", "x-shellscript")]
    runs = (["sh", "-c", script.replace("/var/lib", str(root))] for script in scripts)
    return "".join(subprocess.run(run, check=True, capture_output=True, text=True).stdout for run in runs)


def test_raw_user_data_is_untouched():
    assert build_user_data("RAW", "#cloud-config\n", {"a": 1}) == "#cloud-config\n"


def test_a_cfntools_script_runs_as_written_beside_its_metadata(tmp_path):
    script = "#!/bin/sh\ncat <<'EOF'\n$HOME `id` é\nEOF\n"
    metadata = {"note": "it's $(here)\nEOF"}
    assert boot(build_user_data("HEAT_CFNTOOLS", script, metadata), tmp_path) == "$HOME `id` é\n"
    assert json.loads((tmp_path / "heat-cfntools/cfn-init-data").read_text()) == metadata


def test_a_software_configs_own_parts_are_kept_in_order():
    own = MIMEMultipart(
        _subparts=[MIMEText("é: 1", "cloud-config", "utf-8"), MIMEText("#!/bin/sh", "x-shellscript")]
    )
    built = parts(build_user_data("SOFTWARE_CONFIG", own.as_string(), {"os-collect-config": {}}, "ops"))
    assert built[1:] == [
        ("cloud-config", 'user: "ops"\n'),
        ("cloud-config", "é: 1"),
        ("x-shellscript", "#!/bin/sh"),
    ]


def test_an_ignition_config_gets_the_metadata_as_files():
    built = json.loads(build_user_data("SOFTWARE_CONFIG", '{"ignition": {"version": "3.0.0"}}', {"a": 1}))
    assert {unquote(file["contents"]["source"]) for file in built["storage"]["files"]} == {'data:,{"a": 1}'}
