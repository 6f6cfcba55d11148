"""The real guest agent, os-collect-config with heat-agents' script hook, confined to one folder."""

import os
import shlex
import subprocess
import tarfile

from stoker_cli.local.downloads import cached_download
from tests.e2e.helpers import BIN, pip

HEAT_AGENTS = "13.0.0"


def heat_agents():
    """Fetch heat-agents' source distribution, which alone has the hooks, and return its folder."""

    def fetch(folder):
        pip("download", "--no-binary=heat-agents", f"--dest={folder}", f"heat-agents=={HEAT_AGENTS}")
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)

    return cached_download(f"heat-agents-{HEAT_AGENTS}", fetch) / f"heat_agents-{HEAT_AGENTS}"


class Guest:
    """The agent of one server. `settings` is the server's `os_collect_config` attribute.

    `hook` is the text of a program that takes the place of the script hook.
    """

    def __init__(self, folder, settings, hook=None):
        # os-collect-config's default collectors would contact a cloud's metadata address.
        assert settings["collectors"] == ["request"]
        source = heat_agents()
        (folder / "hooks").mkdir(parents=True)
        if hook is None:
            (folder / "hooks/script").symlink_to(source / "heat-config-script/install.d/hook-script.py")
        else:
            (folder / "hooks/script").touch(0o755)
            (folder / "hooks/script").write_text(hook)
        paths = {
            "HEAT_CONFIG_HOOKS": "hooks",
            "HEAT_SHELL_CONFIG": "deployments.json",
            "HEAT_CONFIG_DEPLOYED": "deployed",
            "HEAT_CONFIG_DEPLOYED_OLD": "deployed",
            "HEAT_SCRIPT_WORKING": "scripts",
            "HEAT_SCRIPT_OUTPUTS": "outputs",
        }
        self._env = {
            "PATH": os.pathsep.join([str(BIN), os.defpath]),
            "HEAT_CONFIG_NOTIFY": str(source / "heat-config/bin/heat-config-notify"),
            **{name: str(folder / path) for name, path in paths.items()},
        }
        # On a server, os-apply-config copies the deployments out of the collected document.
        copy = (
            "import json, os; document = json.load(open(os.environ['OS_CONFIG_FILES'].split(':')[0]));"
            "json.dump(document['deployments'], open(os.environ['HEAT_SHELL_CONFIG'], 'w'))"
        )
        heat_config = source / "heat-config/os-refresh-config/configure.d/55-heat-config"
        (folder / "agent.conf").write_text(
            f"[request]\nmetadata_url = {settings['request']['metadata_url']}\n"
        )
        self._command = [
            BIN / "os-collect-config",
            f"--config-file={folder / 'agent.conf'}",
            f"--cachedir={folder / 'cache'}",
            f"--backup-cachedir={folder / 'backup'}",
            f"--command={shlex.join(['python3', '-c', copy])} && {shlex.join(['python3', str(heat_config)])}",
            "--force",
            "request",
        ]

    def poll(self):
        """Run one iteration of the agent's loop: fetch the deployments, run new ones, and signal."""
        subprocess.run(self._command, env=self._env, check=True)
