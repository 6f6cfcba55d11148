"""Who is asking, for the constraints that look a value up in the caller's own cloud."""

from contextvars import ContextVar

TOKEN: ContextVar[str | None] = ContextVar("caller_token", default=None)
"""The request's token while the API validates it. Where it is None, a constraint does no I/O."""
