"""Types the tutorial's commands into one shell, and looks at the dashboard where the reader is told to."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.commands import REPOSITORY
from tests.support.waiting import eventually

END = "end of the block"
SLOW_SECONDS = 15
"""In place of the minute that a person is given."""


class Reader:
    def __init__(self, shell):
        self._shell = shell
        text = (REPOSITORY / "docs/tutorial.md").read_text().replace("create: 60", f"create: {SLOW_SECONDS}")
        self.blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)

    def type(self, commands):
        """What they print. The shell ends at the first that fails."""
        self._shell.stdin.write(f"{commands}\necho {END}\n")
        self._shell.stdin.flush()
        lines = []
        while (line := self._shell.stdout.readline()) != f"{END}\n":
            assert line, f"These commands failed:\n{commands}\n{''.join(lines)}"
            lines.append(line)
        return "".join(lines)

    def next(self):
        return self.type(self.blocks.pop(0))


@pytest.fixture
def reader(tmp_path):
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_DATA_HOME": str(tmp_path),
        "TMPDIR": str(tmp_path),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-e"], cwd=REPOSITORY, env=env, text=True, **pipes) as shell:
        reader = Reader(shell)
        reader.type("""trap 'for job in $(jobs -p); do kill $job; wait $job; done' EXIT""")
        yield reader
        shell.stdin.close()
        shell.stdout.read()


def test_the_tutorial_goes_from_a_first_stack_to_one_that_heals(reader, browser):
    assert "PostgreSQL" in reader.next()
    assert "Hello, world!" in reader.next()
    assert re.search(r"to update in place.*Hello, Ada!.*DELETE_COMPLETE", reader.next(), re.DOTALL)

    printed = reader.next()
    while not (address := re.search(r"http\S+/dashboard/\S+", printed)):
        printed += reader.type("sleep 0.1")
    page = browser.new_page()
    page.goto(address[0])
    reader.next()
    why = reader.blocks.pop(0)
    pid = eventually(
        lambda: re.search(r"database is running in the executor with pid (\d+)", reader.type(why))
    )[1]

    assert "shop CREATE_COMPLETE" in reader.next()
    history = [line.split()[1] for line in reader.next().splitlines()]
    assert history == ["CREATE_IN_PROGRESS", "CREATE_FAILED", "CREATE_IN_PROGRESS", "CREATE_COMPLETE"]

    page.get_by_role("link", name="shop").click()
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".critical .attempt")).to_have_text(["create", "lost executor", "retry", "create"])
    page.get_by_role("link", name="Cluster").click()
    expect(page.get_by_label("Recent reaps")).to_contain_text(f"pid {pid} on")
    expect(page.get_by_label("Executors").locator("tbody tr")).to_have_text(
        [re.compile(r"\d s left0 of \d+")]
    )
    page.close()

    assert "DELETE_COMPLETE" in reader.next()
    assert reader.blocks == []
