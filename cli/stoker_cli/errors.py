"""The exit statuses, and the exception for a failure that the user can act on."""

EXIT_OK = 0
EXIT_FAILED = 1
EXIT_USAGE = 2
"""The command line is wrong. argparse uses the same status."""
EXIT_CHANGES = 3
"""A preview found changes."""
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class CommandError(Exception):
    """Ends the command with an exit status. It is printed as `stoker: MESSAGE`, with no traceback."""

    def __init__(self, message: str, status: int = EXIT_FAILED) -> None:
        super().__init__(message)
        self.status = status
