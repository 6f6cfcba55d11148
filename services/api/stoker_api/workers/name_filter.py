"""The job that applies a client's regular expression, which may be slow, to a list of names."""

from stoker_api.errors import BadRequest
from stoker_api.workers.context import WorkerContext
from stoker_hot.diagnostics.errors import Fault
from stoker_hot.diagnostics.limits import WorkMeter
from stoker_hot.expressions import patterns


def matching_names(context: WorkerContext, pattern: str, names: list[str]) -> list[str]:
    """Return the names whose start matches the pattern."""
    meter = WorkMeter(context.limits)
    try:
        expression = patterns.compile_pattern(pattern, meter)
        return patterns.run_with_timeout(
            lambda **timeout: [name for name in names if expression.match(name, **timeout)], meter
        )
    except Fault as fault:
        raise BadRequest(f"The name filter cannot be used: {fault.message}.") from None
