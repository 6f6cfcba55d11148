"""The one way in which a command reports a failure that the user can act on."""


class CommandError(Exception):
    """Printed as `stoker: MESSAGE`, with no traceback."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
