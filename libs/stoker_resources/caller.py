"""The token of the API request that is being validated.

A `custom_constraint` reads `TOKEN.get()` to look a parameter's value up in the caller's own cloud project.
"""

from contextvars import ContextVar

TOKEN: ContextVar[str | None] = ContextVar("caller_token", default=None)
"""The request's token while the API validates the request, and otherwise None.

With None there is no caller, as in `stoker validate`: a constraint must then do no I/O, and accept the value.
"""
