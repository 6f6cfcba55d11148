"""Structured logging: one JSON object per line, with the ids of the current request, tree or task."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType
from typing import TextIO

_context: ContextVar[Mapping[str, object]] = ContextVar("log_context", default=MappingProxyType({}))
_STANDARD_RECORD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime", "color_message"}


@contextmanager
def log_context(**ids: object) -> Iterator[None]:
    """Add fields such as `request_id`, `root_id` or `task_id` to each line that is logged in the block."""
    token = _context.set({**_context.get(), **ids})
    try:
        yield
    finally:
        _context.reset(token)


class JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON, with the log context and the record's `extra` fields."""

    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
            **_context.get(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_RECORD_FIELDS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class RepeatFilter(logging.Filter):
    """Passes each distinct message at most once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._window_start = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.created - self._window_start > 60:
            self._window_start, self._seen = record.created, set()
        is_new = (message := record.getMessage()) not in self._seen
        self._seen.add(message)
        return is_new


def configure_logs(service: str, level: str, stream: TextIO | None = None) -> None:
    """Send all logs to `stream` or standard error as JSON, and limit what libraries log."""
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(JsonFormatter(service))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("aiokafka").setLevel(logging.INFO)
    if level != "debug":
        # During an outage aiokafka logs ten errors a second. Only its top-level logger gives the cause.
        logging.getLogger("aiokafka").setLevel(logging.ERROR)
        logging.getLogger("aiokafka").addFilter(RepeatFilter())
        for part in ("cluster", "conn", "consumer", "producer"):
            logging.getLogger(f"aiokafka.{part}").setLevel(logging.CRITICAL)
    # The services report an outage of PostgreSQL in one line; the pool would add a traceback for each retry.
    logging.getLogger("asyncpg.pool").setLevel(logging.ERROR)
    # At lower levels these libraries log whole URLs, headers and bodies, which may hold secrets.
    for name in ("httpx", "httpcore", "urllib3", "keystoneauth", "openstack"):
        logging.getLogger(name).setLevel(logging.WARNING)
