"""Restores the fixture of a release, and finishes the work that is in flight in it."""

import json
import lzma
import re
import subprocess
import tarfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import asyncpg
import httpx

from tests.compatibility.cloud import Cloud
from tests.compatibility.installation import DATA_FOLDER, PUBLIC_URL, Installation, empty_work_folder
from tests.support.servers import run
from tests.support.waiting import eventually

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/stacks.json"))
FINISHING_FLAGS = ("--sweep-seconds=0", "--lease-seconds=4")


def read_json(path):
    return json.loads(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())


def running_programs():
    """Return the `started` record of each program of a local type whose end is not recorded."""
    records = DATA_FOLDER.glob("local/runs/**/started")
    return [record for record in records if not record.with_name("ended").exists()]


class Restored:
    """A release's data in the work folder, with the version of Stoker that is to open it."""

    def __init__(self, folder, installation):
        self.folder = folder
        self.installation = installation
        self.cloud = installation.cloud
        self.api = installation.client()
        manifest = read_json(folder / "stacks.json")
        self.stacks, self.expected, self.tokens = (manifest[key] for key in ("stacks", "expected", "tokens"))
        self.views = read_json(folder / "views.json.xz")

    def load_database(self):
        """Load the dump into the running, empty database."""

        async def load():
            connection = await asyncpg.connect(self.installation.database_url)
            try:
                await connection.execute(
                    lzma.decompress((self.folder / "database.sql.xz").read_bytes()).decode()
                )
            finally:
                await connection.close()

        run(load())

    def released_attribute(self, stack, resource, attribute):
        """Return an attribute as the release showed it."""
        shown = self.views[f"{self.stacks[stack]}/resources/{resource}"]
        return shown["body"]["resource"]["attributes"][attribute]

    def request_signed(self, method, url, body=None):
        """Send a request with no token to a URL that the release signed, and return the response's body."""
        response = httpx.request(
            method, self.installation.local_url(url), json=body, trust_env=False, verify=False
        )
        assert response.is_success, response.text
        return response.json()

    def finish_work(self):
        """Send the signals that the stacks wait for, and wait until nothing is in progress."""
        handle_url = self.released_attribute("waits", "handle", "endpoint")
        self.request_signed("POST", handle_url, {"id": "second", "data": "after the upgrade"})
        metadata = self.request_signed("GET", self.released_attribute("waits", "server", "metadata_url"))
        (deployment,) = metadata["deployments"]
        (signal_url,) = (item["value"] for item in deployment["inputs"] if item["name"] == "deploy_signal_id")
        self.request_signed("POST", signal_url, {"result": "deployed", "deploy_status_code": 0})
        self.api.request_json("POST", f"{self.stacks['waits']}/resources/agent/signal", {"from": "the agent"})
        self.api.request_json(
            "POST", f"{self.stacks['hook']}/resources/thing/signal", {"unset_hook": "pre-create"}
        )
        deleting = self.stacks["post-delete-hook"]
        eventually(lambda: "Hook post-delete" in str(self.api.events(deleting)), "the pause after the delete")
        self.api.request_json("POST", f"{deleting}/resources/thing/signal", {"unset_hook": "post-delete"})
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until no stack is in progress, and no attempt or background work is left."""

        def busy():
            stacks = self.api.request_json("GET", "/stacks", show_nested=True, limit=1000)["stacks"]
            return [stack["stack_name"] for stack in stacks if stack["stack_status"].endswith("IN_PROGRESS")]

        eventually(lambda: not busy(), lambda: f"these stacks to end: {busy()}", timeout=60)
        eventually(lambda: not self._unfinished_rows(), self._unfinished_rows, timeout=60)

    def _unfinished_rows(self):
        query = """
            SELECT name FROM roots WHERE working OR accepted > taken
            OR id IN (SELECT root_id FROM attempts UNION SELECT root_id FROM outcomes)"""
        return [row["name"] for row in self.installation.sql(query)]

    def results(self):
        """Return what the work has led to, without the ids and times that differ from run to run."""
        objects = self.cloud.objects.values()
        fields = ("name", "image", "value", "size", "status")
        return {
            "stacks": {name: self._result(path) for name, path in self.stacks.items()},
            "objects": sorted(" ".join(str(item[key]) for key in fields if key in item) for item in objects),
            "creates": sorted(write for write in self.cloud.writes if write.startswith("create:")),
        }

    def _result(self, path):
        stack = self.api.show(path)
        if stack["stack_status"] == "DELETE_COMPLETE":
            return {"status": stack["stack_status"]}
        rows = self.api.request_json("GET", f"{path}/resources", nested_depth=5)["resources"]
        outputs = {output["output_key"]: output["output_value"] for output in stack["outputs"]}
        counts = Counter(f"{row['resource_type']} {row['resource_status']}" for row in rows)
        return {
            "status": stack["stack_status"],
            "resources": [f"{count} {kind}" for kind, count in sorted(counts.items())],
            "outputs": outputs,
            "snapshots": [
                item["status"] for item in self.api.request_json("GET", f"{path}/snapshots")["snapshots"]
            ],
        }

    def signed_metadata_urls(self):
        """Return every signed metadata URL that the release showed."""
        return sorted(set(re.findall(rf'{PUBLIC_URL}/signed/metadata/[^"\\]+', json.dumps(self.views))))


@contextmanager
def restored(folder, command):
    """Unpack a fixture into the work folder, and yield it. Its database is still to be loaded."""
    with ExitStack() as undo:
        undo.enter_context(empty_work_folder())
        with tarfile.open(folder / "data.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(DATA_FOLDER)
        for record in running_programs():
            undo.enter_context(_stand_in_program(record))
        cloud = undo.enter_context(Cloud(read_json(folder / "cloud.json")))
        fixture = Restored(folder, Installation(command, folder / "plugin", cloud))
        undo.enter_context(fixture.api)
        yield fixture


@contextmanager
def _stand_in_program(record):
    """Start a process in place of one that ran at the capture, and write its identity into the record."""
    with subprocess.Popen(["sleep", "3600"]) as process:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        start_ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        record.write_text(
            json.dumps(read_json(record) | {"program": [process.pid, f"{boot_id}/{start_ticks}"]})
        )
        try:
            yield
        finally:
            process.kill()
