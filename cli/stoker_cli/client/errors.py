"""How a client command ends."""

from stoker_cli.errors import CommandError

OK = 0
FAILED = 1
CHANGES = 3
"""A preview found changes. 2 is taken: argparse uses it for a wrong command line."""
INTERRUPTED = 130


class ClientError(CommandError):
    """The command cannot go on. `hints` are next steps, shown under the message."""

    def __init__(self, message: str, *hints: str, status: int = FAILED) -> None:
        super().__init__(message, status)
        self.hints = hints


class Refused(ClientError):
    """The server answered with an error."""

    def __init__(self, code: int, message: str, *hints: str) -> None:
        super().__init__(message, *hints)
        self.code = code


class Unreachable(ClientError):
    """The server gave no answer."""
