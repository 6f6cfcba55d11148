"""The local types' schemas, and the classes that run their blocking actions in threads.

Each type's actions are plain functions in a module of their own, which is imported on first use.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

from stoker_hot.schema import Attribute, Property, ReplaceRule, TypeSchema
from stoker_hot.values import JsonMap
from stoker_resources.contract import ActionFailed, Call, Checkpoint, ResourceType, Step
from stoker_resources.local.checks import command_problems, path_problems, process_problems

POOL = "local"
_SIGNALS = [{"allowed_values": ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH"]}]
_NOT_NEGATIVE = [{"range": {"min": 0}}]


@cache
def _actions_in(module: str) -> ModuleType:
    return import_module(f"{__package__}.{module}")


class LocalResource(ResourceType):
    """The base class of the local types."""

    actions_module: ClassVar[str]
    """The name of the module in this package that has a function for each action."""

    async def _run_in_thread(self, action: str, call: Call, *more: object) -> Any:
        """Call the action's function in a thread, and turn an `OSError` into `ActionFailed`."""
        import asyncio

        function = getattr(_actions_in(self.actions_module), action)
        try:
            return await asyncio.to_thread(function, call, *more)
        except OSError as error:
            place = error.filename2 or error.filename
            raise ActionFailed(f"{place}: {error.strerror}" if place else str(error)) from error

    async def _step(self, action: str, call: Call, *more: object) -> Step:
        step: Step = await self._run_in_thread(action, call, *more)
        return step

    def _problems(self, call: Call) -> Iterator[str]:
        yield from self.schema.check(call.properties) if self.schema.check else ()

    async def create(self, call: Call) -> Step:
        """Check the values that were unknown at validation, and then start the create or update."""
        for problem in self._problems(call):
            raise ActionFailed(problem)
        return await self._start(call)

    update = create

    async def _start(self, call: Call) -> Step:
        return await self._step(call.verb, call)

    async def delete(self, call: Call) -> Step:
        return await self._step("delete", call)

    async def poll(self, call: Call, at: Checkpoint) -> Step:
        return await self._step("poll", call, at)

    async def read(self, call: Call) -> Step:
        return await self._step("read", call)

    async def find(self, call: Call) -> Sequence[str]:
        return [] if any(self._problems(call)) else list(await self._run_in_thread("find", call))


def _path_properties(noun: str, mode: str) -> dict[str, Property]:
    return {
        "path": Property(
            "string",
            f"Where the {noun} goes; its parent must exist. A relative path is in the stack's own folder.",
            required=True,
        ),
        "mode": Property(
            "any", f'Its permissions in octal, as in "{mode}".', default=mode, on_change="in_place"
        ),
    }


_PATH = Attribute("string", "The absolute path; `get_resource` gives it too.")


class _PathResource(LocalResource):
    """A local type whose object is a path, which another stack can adopt."""

    async def _start(self, call: Call) -> Step:
        """Start the action. A create takes the path over from a resource that was retained."""
        retained: set[str] = set()
        if call.verb == "create":
            path, owners = await self._run_in_thread("other_owners", call)
            retained = await call.host.forgotten_tokens(call, path, owners) if owners else set()
        return await self._step(call.verb, call, retained)

    async def adopt(self, call: Call) -> Step:
        return await self._step("adopt", call)


class LocalFile(_PathResource):
    """A text file on the executor's host."""

    actions_module = "file"
    schema = TypeSchema(
        "Stoker::Local::File",
        "A text file on the executor's host. It is written atomically, and never over an unmanaged file.",
        properties={
            **_path_properties("file", "0644"),
            "content": Property("string", "The text, stored as UTF-8.", default="", on_change="in_place"),
        },
        attributes={"path": _PATH, "sha256": Attribute("string", "The digest of the content, in hex.")},
        pool=POOL,
        check=path_problems,
        holds_data="none",
    )


class LocalDirectory(_PathResource):
    """A directory on the executor's host."""

    actions_module = "directory"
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
        holds_data="persistent",
    )


def _mutable(kind: Any, description: str, **more: Any) -> Property:
    return Property(kind, description, on_change="in_place", **more)


_ARGUMENT = Property("string")
_ENVIRONMENT = "Variables for it. Of the executor's own it gets only PATH, HOME, LANG, LC_ALL, TZ and TMPDIR."
_DIRECTORY = "Where it runs. A relative path, and the default, are in the stack's own folder."
_READY: JsonMap = {
    "path": _mutable(
        "string", "A URL path that must respond to a GET with 2xx. Without it, the port must accept."
    ),
    "contains": _mutable(
        "string", "Text that the response must hold, such as the version of a configuration."
    ),
    "settle": _mutable("number", "For how many seconds it must stay ready.", constraints=_NOT_NEGATIVE),
    "timeout": _mutable(
        "number", "How many seconds it has to get ready; 30 if not set.", constraints=_NOT_NEGATIVE
    ),
}


class LocalProcess(LocalResource):
    """A long-running program on the executor's host."""

    actions_module = "process"
    schema = TypeSchema(
        "Stoker::Local::Process",
        "A program that keeps running on the executor's host, even when the executor does not.",
        properties={
            "command": Property(
                "list",
                "The program and its arguments; no shell reads them. `%port%` stands for the port.",
                required=True,
                item=_ARGUMENT,
            ),
            "environment": Property("map", _ENVIRONMENT),
            "directory": Property("string", _DIRECTORY),
            "port": Property(
                "integer",
                "The loopback port that it listens on, also given to it as PORT. 0 picks a free one.",
                constraints=[{"range": {"min": 0, "max": 65535}}],
            ),
            "ready": _mutable("map", "What must hold before a create or a reload completes.", fields=_READY),
            "reload_on": _mutable("any", "When this changes, the process gets `reload_signal`."),
            "reload_signal": _mutable("string", "Asks it to reload.", default="HUP", constraints=_SIGNALS),
            "stop_signal": _mutable("string", "Asks it to end.", default="TERM", constraints=_SIGNALS),
            "stop_timeout": _mutable(
                "number",
                "How many seconds it has to end before it is killed.",
                default=10,
                constraints=_NOT_NEGATIVE,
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
        holds_data="none",
    )


class LocalCommand(LocalResource):
    """A program that runs once for each action, on the executor's host."""

    actions_module = "command"
    schema = TypeSchema(
        "Stoker::Local::Command",
        "Runs a program on the executor's host for each action, once, even if the executor dies meanwhile.",
        properties={
            "create": Property(
                "list", "The program and arguments that a create runs.", default=[], item=_ARGUMENT
            ),
            "update": _mutable(
                "list",
                "Runs when it, `environment` or `directory` changes. Without it, those replace the resource.",
                default=[],
                item=_ARGUMENT,
            ),
            "delete": _mutable(
                "list", "Runs on a delete, also after a failed create.", default=[], item=_ARGUMENT
            ),
            "environment": _mutable("map", _ENVIRONMENT),
            "directory": _mutable("string", _DIRECTORY),
            "timeout": _mutable("number", "How many seconds each may take.", constraints=_NOT_NEGATIVE),
        },
        attributes={
            "stdout": Attribute("string", "What the last run printed, up to its final 64 KiB."),
            "stderr": Attribute("string", "What it printed as errors, likewise."),
            "outputs": Attribute("map", "The JSON object that it wrote to the file named by STOKER_OUTPUTS."),
        },
        replace_rules=[ReplaceRule({"update": []}, ("environment", "directory"))],
        pool=POOL,
        check=command_problems,
        holds_data="persistent",
    )

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        await self._run_in_thread("cancel", call)
