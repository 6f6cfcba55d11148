"""A test's handle on the ledger provider. Services find its type once PLUGIN_PATH is on their PYTHONPATH."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx

PLUGIN_PATH = str(Path(__file__).parent / "plugin")
TYPE = "Test::Ledger::Object"
ALWAYS = 10**9


class Provider:
    """Methods are `create`, `update`, `delete`, `get` and `find`; a label may be a shell pattern.

    `when` is "before" the call takes effect, or "after" it has but before the caller hears of it.
    """

    def __enter__(self):
        command = [sys.executable, "-I", str(Path(__file__).parent / "server.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = self._process.stdout.readline().strip()
        self._http = httpx.Client(base_url=self.url, timeout=None, trust_env=False, verify=False)
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.communicate()

    def _control(self, command, **arguments):
        return self._http.post(f"/control/{command}", json=arguments).raise_for_status().json()

    def resource(self, **properties):
        """A template's snippet for one object."""
        return {"type": TYPE, "properties": {"provider": self.url, **properties}}

    def configure(self, **settings):
        """`quota` (a number of objects, or None) and `honour_tokens`."""
        self._control("configure", **settings)

    def gate(self, method, label="*", when="after", times=1):
        """Holds the next `times` such calls until the gate is opened."""
        return Gate(self, self._control("add_gate", method=method, label=label, when=when, times=times))

    def fail(self, method, label="*", when="before", times=1, retry=False):
        self._control("add_fault", method=method, label=label, when=when, times=times, retry=retry)

    def heal(self):
        self._control("heal")

    def tamper(self, id, **changes):
        """Changes an object behind the engine's back; `state="deleted"` makes it vanish."""
        self._control("tamper", id=id, **changes)

    def created(self, label=None):
        """Every object that was ever made, oldest first."""
        return [each for each in self._control("books")["objects"] if label in (None, each["label"])]

    def live(self, label=None):
        return [each for each in self.created(label) if each["state"] != "deleted"]

    def twins(self):
        """The create tokens that more than one object was ever made with."""
        return [token for token, count in Counter(e["token"] for e in self.created()).items() if count > 1]

    def story(self):
        """What took effect, in order, as in `create disk v2`; the last word is the image, if any."""
        return [f"{e['verb']} {e['label']} {e['image']}".strip() for e in self._control("books")["log"]]

    @property
    def violations(self):
        """Deletes of what was in use, uses of what was not ready, and overlapping actions."""
        return self._control("books")["violations"]

    @property
    def peak(self):
        """The most objects that were ever live at once."""
        return self._control("books")["peak"]


class Gate:
    def __init__(self, provider, number):
        self._provider, self._number = provider, number

    def wait(self, count=1, timeout=90):
        caught = self._provider._control("await_gate", gate=self._number, count=count, timeout=timeout)
        assert caught, f"fewer than {count} calls reached the gate"

    def open(self):
        self._provider._control("open_gate", gate=self._number)
