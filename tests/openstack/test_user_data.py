"""The user data that a server's guest receives, in each format."""

import json
import os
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
    """Handle the parts as cloud-init does, with all paths below `root`, and return the scripts' output."""
    handler, output = {}, ""
    environ = {"PATH": f"{root}/bin:{os.defpath}"}
    for part in message_from_string(text).get_payload():
        kind, body = part.get_content_subtype(), part.get_payload(decode=True).decode()
        script = body.replace("/var/lib", str(root)).replace("/opt", str(root))
        if kind == "part-handler":
            exec(script, handler)
        elif kind in ("cloud-boothook", "x-shellscript"):
            output += subprocess.check_output(["sh", "-c", script], text=True, env=environ)
        elif part.get_content_type() in handler["list_types"]():
            handler["handle_part"](None, part.get_content_type(), part.get_filename(), body)
    return output


def test_raw_user_data_is_untouched():
    assert build_user_data("RAW", "#cloud-config\n", {"a": 1}) == "#cloud-config\n"


def test_a_cfntools_script_runs_as_written_beside_its_metadata(tmp_path):
    script = "#!/bin/sh\ncat <<'EOF'\n$HOME `id` é\nEOF\n"
    metadata = {"note": "it's $(here)\nEOF"}
    assert boot(build_user_data("HEAT_CFNTOOLS", script, metadata), tmp_path) == "$HOME `id` é\n"
    assert json.loads((tmp_path / "heat-cfntools/cfn-init-data").read_text()) == metadata


def test_a_cfntools_script_is_sent_once_in_the_part_that_cloudbase_init_runs():
    built = build_user_data("HEAT_CFNTOOLS", "#ps1_sysnative\nWrite-Host hello", {})
    (part,) = (each for each in message_from_string(built).walk() if each.get_filename() == "cfn-userdata")
    assert (part.get_content_type(), built.count("Write-Host")) == ("text/x-cfninitdata", 1)


def test_the_guests_tools_are_linked_and_learn_where_the_api_is(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cfn-signal").touch(0o755)
    boot(build_user_data("HEAT_CFNTOOLS", "#!/bin/sh", {}, api_url="https://api.example/signed/x"), tmp_path)

    assert [link.readlink() for link in (tmp_path / "aws/bin").iterdir()] == [tmp_path / "bin/cfn-signal"]
    assert (tmp_path / "heat-cfntools/cfn-metadata-server").read_text() == "https://api.example:443\n"
    assert "cfn_region_endpoint = api.example\n" in (tmp_path / "heat-cfntools/cfn-boto-cfg").read_text()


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
