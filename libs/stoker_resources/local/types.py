"""The schemas of the local types, and the bridge from the executor's event loop to their blocking work.

Each type's actions are plain functions in a module of its own, which is imported on first use.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, ClassVar

from stoker_hot.schema import Attribute, Property, ReplaceRule, TypeSchema
from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed, Call, Checkpoint, ResourceType, Step
from stoker_resources.local.checks import command_problems, path_problems, process_problems

POOL = "local"
_SIGNALS = [{"allowed_values": ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"]}]
_POSITIVE = [{"range": {"min": 0}}]


class Local(ResourceType):
    actions: ClassVar[str]

    async def _run(self, action: str, call: Call, *more: Checkpoint) -> Any:
        import asyncio

        function = getattr(import_module(f"{__package__}.{self.actions}"), action)
        try:
            return await asyncio.to_thread(function, call, *more)
        except OSError as error:
            place = error.filename2 or error.filename
            raise ActionFailed(f"{place}: {error.strerror}" if place else str(error)) from error

    async def _step(self, action: str, call: Call, *more: Checkpoint) -> Step:
        step: Step = await self._run(action, call, *more)
        return step

    def _problems(self, call: Call) -> Iterator[str]:
        yield from self.schema.check(call.properties) if self.schema.check else ()

    async def create(self, call: Call) -> Step:
        """Values that were unknown at validation are checked here, before anything is touched."""
        for problem in self._problems(call):
            raise ActionFailed(problem)
        return await self._step(call.verb, call)

    update = create

    async def delete(self, call: Call) -> Step:
        return await self._step("delete", call)

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        return await self._step("poll", call, at)

    async def read(self, call: Call) -> Step:
        return await self._step("read", call)

    async def find(self, call: Call) -> Sequence[str]:
        return [] if any(self._problems(call)) else list(await self._run("find", call))


def _path_properties(what: str, mode: str) -> dict[str, Property]:
    return {
        "path": Property(
            "string",
            f"Where the {what} goes; its parent must exist. A relative path is in the stack's own folder.",
            required=True,
        ),
        "mode": Property(
            "any", f'Its permissions in octal, as in "{mode}".', default=mode, on_change="in_place"
        ),
    }


_PATH = Attribute("string", "The absolute path; `get_resource` gives it too.")


class _OnDisk(Local):
    async def adopt(self, call: Call) -> Step:
        return await self._step("adopt", call)


class File(_OnDisk):
    actions = "file"
    schema = TypeSchema(
        "Stoker::Local::File",
        "A text file on the executor's host. It is written atomically, and never over a stranger's file.",
        properties={
            **_path_properties("file", "0644"),
            "content": Property("string", "The text, stored as UTF-8.", default="", on_change="in_place"),
        },
        attributes={"path": _PATH, "sha256": Attribute("string", "The digest of the content, in hex.")},
        pool=POOL,
        check=path_problems,
    )


class Directory(_OnDisk):
    actions = "directory"
    schema = TypeSchema(
        "Stoker::Local::Directory",
        "A directory on the executor's host.",
        properties={
            **_path_properties("directory", "0755"),
            "purge": Property(
                "boolean",
                "Whether a delete also removes what others have put in it. If not, such a delete fails.",
                default=False,
                on_change="in_place",
            ),
        },
        attributes={"path": _PATH},
        pool=POOL,
        check=path_problems,
    )


def _setting(kind: Any, description: str, **more: Any) -> Property:
    return Property(kind, description, on_change="in_place", **more)


_WORDS = Property("string")
_ENVIRONMENT = "Variables for it. Of the executor's own it gets only PATH, HOME, LANG, LC_ALL, TZ and TMPDIR."
_DIRECTORY = "Where it runs. A relative path, and the default, are in the stack's own folder."
_READY: JsonMap = {
    "path": _setting(
        "string", "A URL path that must answer a GET with 2xx. Without it, the port must accept."
    ),
    "contains": _setting("string", "Text that the answer must hold, such as the version of a configuration."),
    "settle": _setting("number", "For how many seconds it must stay ready.", constraints=_POSITIVE),
    "timeout": _setting(
        "number", "How many seconds it has to get ready; 30 if not set.", constraints=_POSITIVE
    ),
}


class Process(Local):
    actions = "process"
    schema = TypeSchema(
        "Stoker::Local::Process",
        "A program that keeps running on the executor's host, even when the executor does not.",
        properties={
            "command": Property(
                "list",
                "The program and its arguments; no shell reads them. `%port%` stands for the port.",
                required=True,
                item=_WORDS,
            ),
            "environment": Property("map", _ENVIRONMENT),
            "directory": Property("string", _DIRECTORY),
            "port": Property(
                "integer",
                "The loopback port that it listens on, also given to it as PORT. 0 picks a free one.",
                constraints=[{"range": {"min": 0, "max": 65535}}],
            ),
            "ready": _setting("map", "What must hold before a create or a reload completes.", fields=_READY),
            "reload_on": _setting("any", "When this changes, the process gets `reload_signal`."),
            "reload_signal": _setting("string", "Asks it to reload.", default="HUP", constraints=_SIGNALS),
            "stop_signal": _setting("string", "Asks it to end.", default="TERM", constraints=_SIGNALS),
            "stop_timeout": _setting(
                "number",
                "How many seconds it has to end before it is killed.",
                default=10,
                constraints=_POSITIVE,
            ),
        },
        attributes={
            "pid": Attribute("integer", "Its process id."),
            "port": Attribute("integer", "Its port."),
            "address": Attribute("string", "`127.0.0.1:PORT`."),
            "url": Attribute("string", "`http://127.0.0.1:PORT`."),
            "log": Attribute("string", "The file that takes all its output."),
        },
        pool=POOL,
        check=process_problems,
    )


class Command(Local):
    actions = "command"
    schema = TypeSchema(
        "Stoker::Local::Command",
        "Runs a program on the executor's host for each action, once, even if the executor dies meanwhile.",
        properties={
            "create": Property(
                "list", "The program and arguments that a create runs.", default=[], item=_WORDS
            ),
            "update": _setting(
                "list",
                "Runs when it, `environment` or `directory` changes. Without it, those replace the resource.",
                default=[],
                item=_WORDS,
            ),
            "delete": _setting(
                "list", "Runs on a delete, also after a failed create.", default=[], item=_WORDS
            ),
            "environment": _setting("map", _ENVIRONMENT),
            "directory": _setting("string", _DIRECTORY),
            "timeout": _setting("number", "How many seconds each may take.", constraints=_POSITIVE),
        },
        attributes={
            "stdout": Attribute("string", "What the last run printed, up to its final 64 KiB."),
            "stderr": Attribute("string", "What it printed as errors, likewise."),
            "outputs": Attribute("map", "The JSON object that it wrote to the file named by STOKER_OUTPUTS."),
        },
        replace_rules=[ReplaceRule({"update": []}, ("environment", "directory"))],
        pool=POOL,
        check=command_problems,
    )

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        await self._run("cancel", call)
