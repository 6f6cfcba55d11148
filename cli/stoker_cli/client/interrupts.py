"""Postpones Ctrl-C while the command is inside a library that cannot be interrupted safely.

Python raises `KeyboardInterrupt` between any two instructions. Inside httpx, that can leave the connection
pool locked, and the command then hangs on exit. Inside rich, it can leave the output buffered, and the
terminal's cursor then stays hidden.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

MAX_DEFERRAL_SECONDS = 1.0


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Raise the `KeyboardInterrupt` of a Ctrl-C at the end of the block, not in its middle.

    So that a stalled request can still be stopped, the block is interrupted after `MAX_DEFERRAL_SECONDS`,
    or by a second Ctrl-C.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    resend_timer: threading.Timer | None = None

    def defer(*_: object) -> None:
        nonlocal resend_timer
        signal.signal(signal.SIGINT, signal.default_int_handler)
        resend = partial(signal.pthread_kill, threading.get_ident(), signal.SIGINT)
        resend_timer = threading.Timer(MAX_DEFERRAL_SECONDS, resend)
        resend_timer.start()

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if resend_timer is not None:
            resend_timer.cancel()
            raise KeyboardInterrupt
