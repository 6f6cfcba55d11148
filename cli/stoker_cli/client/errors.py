"""The errors that end a client command."""

from stoker_cli.errors import EXIT_FAILED, CommandError


class ClientError(CommandError):
    """The command cannot continue. `hints` are next steps, which are printed under the message."""

    def __init__(self, message: str, *hints: str, status: int = EXIT_FAILED) -> None:
        super().__init__(message, status)
        self.hints = hints


class ErrorResponse(ClientError):
    """The server answered with the HTTP error status `code`."""

    def __init__(self, code: int, message: str, *hints: str) -> None:
        super().__init__(message, *hints)
        self.code = code


class ServerUnreachable(ClientError):
    """The server did not answer."""
