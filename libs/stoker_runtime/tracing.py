"""W3C trace context for every request, and OpenTelemetry spans when a collector is configured.

The `traceparent` is stored in rows, so it links a request to its actions across restarts too.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from stoker_runtime.settings import Settings, SettingsError

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_tracer: "Tracer | None" = None


@contextmanager
def export_traces(service: str, settings: Settings) -> Iterator[None]:
    """Export spans during the block, if `otlp_endpoint` is set."""
    global _tracer
    if not settings.otlp_endpoint:
        yield
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise SettingsError("STOKER_OTLP_ENDPOINT needs the extra `otel`") from None
    provider = TracerProvider(resource=Resource.create({"service.name": f"stoker-{service}"}))
    exporter = OTLPSpanExporter(settings.otlp_endpoint.rstrip("/") + "/v1/traces", timeout=3)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    _tracer = provider.get_tracer("stoker")
    try:
        yield
    finally:
        _tracer = None
        provider.shutdown()


def request_span(name: str, header: str | None, **attributes: str | int) -> AbstractContextManager[str]:
    """Open a request's span and yield its `traceparent`. A valid header continues the client's trace."""
    parent = header if header and _TRACEPARENT.fullmatch(header) else None
    if _tracer is None:
        return nullcontext(parent or f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-00")
    return _exported_span(_tracer, name, parent, attributes)


def span(name: str, parent: str | None, **attributes: str | int) -> AbstractContextManager[str | None]:
    """Open a span under a stored `traceparent`. This does nothing while tracing is off."""
    if _tracer is None or parent is None:
        return nullcontext(parent)
    return _exported_span(_tracer, name, parent, attributes)


@contextmanager
def _exported_span(
    tracer: "Tracer", name: str, parent: str | None, attributes: dict[str, str | int]
) -> Iterator[str]:
    from opentelemetry.trace import StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context = TraceContextTextMapPropagator().extract({"traceparent": parent} if parent else {})
    prefixed = {f"stoker.{key}": value for key, value in attributes.items()}
    with tracer.start_as_current_span(
        name, context, attributes=prefixed, record_exception=False, set_status_on_exception=False
    ) as current:
        ids = current.get_span_context()
        try:
            yield f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"
        except Exception as error:
            # Record only the error's class, because its message may quote a hidden value.
            current.set_status(StatusCode.ERROR, type(error).__name__)
            raise
