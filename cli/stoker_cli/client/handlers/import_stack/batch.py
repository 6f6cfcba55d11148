"""Runs a step on many stacks, a few at a time, and prints the progress and the report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeAlias

import msgspec

from stoker_cli.client.errors import ClientError, ErrorResponse, ServerUnreachable
from stoker_cli.client.handlers.import_stack.model import Job, Result, explain
from stoker_cli.client.screen import Screen
from stoker_hot.values import JsonMap

Step: TypeAlias = Callable[[Job], Result]


def run_one(step: Step, job: Job) -> Result:
    """Run a step, and turn a failure that concerns only this stack into its result."""
    try:
        result = step(job)
    except ClientError as error:
        if isinstance(error, ServerUnreachable) or (isinstance(error, ErrorResponse) and error.code == 401):
            raise
        result = Result(outcome="failed", failed=True, reasons=explain(error).splitlines())
    result.name, result.project = job.stack.name, job.stoker.project
    result.origin = job.record.origin if job.record else job.stack.id
    return result


def run_all(step: Step, jobs: Sequence[Job], parallel: int, progress: Screen) -> Iterator[Result]:
    """Yield each stack's result as it ends. The threads do not keep an interrupted command alive."""
    with ThreadPool(parallel) as pool:
        for number, result in enumerate(pool.imap_unordered(lambda job: run_one(step, job), jobs), 1):
            outcome = (result.outcome, "bold red" if result.failed else "green")
            progress.line(f"[{number}/{len(jobs)}] ", (result.name, "bold"), " ", outcome)
            yield result


def report(step: str, results: Sequence[Result], total: int) -> JsonMap:
    """Return the report. `total` is higher than the number of results if the run was stopped."""
    ordered = sorted(results, key=lambda result: (result.project, result.name))
    outcomes = Counter(result.outcome for result in ordered)
    return {"step": step, "total": total, "outcomes": dict(outcomes), "stacks": msgspec.to_builtins(ordered)}


def print_report(screen: Screen, results: Sequence[Result], *, with_all: bool) -> None:
    """Print the stacks that need attention, or with `with_all` every stack, and then the totals."""
    for result in sorted(results, key=lambda result: (result.project, result.name)):
        details = [*result.reasons, *result.warnings]
        for url in result.urls:
            holders = [f"{path} (alarm)" for path in url.alarms] + url.guests
            held_by = ", ".join(holders) or "nothing in this stack"
            details.append(f"Heat's {url.kind} URL of {url.resource}, held by {held_by}: {url.url}")
        if details or with_all:
            screen.line((result.name, "bold"), f" in {result.project}: {result.outcome}")
            screen.lines([f"  {detail}"] for detail in details)
    if not with_all:
        counts = Counter(result.outcome for result in results)
        screen.line(
            ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())) or "No stacks."
        )
    if waiting := sum(result.needs_credentials for result in results):
        screen.line(f"{waiting} cannot scale or repair until their owners run: stoker stack check NAME")
