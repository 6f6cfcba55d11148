"""The border with plug-in code, which is trusted with nothing: not its errors, and not its answers."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from stoker_executor.journal import Fenced
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, NeedsReplacement, Step

log = logging.getLogger(__name__)
T = TypeVar("T")

IN_PLUGIN: ContextVar[bool] = ContextVar("in_plugin", default=False)
"""True in a plug-in's call and in the tasks that it starts."""

_DEEPEST = 200


class Blocked(BaseException):
    """Raised inside a plug-in that holds the event loop. `except Exception` must not swallow it."""


class Crashed(ActionFailed):
    """A plug-in broke its contract, so nobody knows how far it got."""


async def enter(method: Callable[..., Awaitable[T]], *arguments: object) -> T:
    entered = IN_PLUGIN.set(True)
    try:
        return await method(*arguments)
    except (ActionFailed, Gone, NeedsReplacement, Fenced):
        raise
    except (Exception, Blocked, SystemExit, KeyboardInterrupt, BaseExceptionGroup) as error:
        # The message may quote a hidden value. The planner masks it in the reason; the log goes without.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("a resource type raised %s\n%s", type(error).__name__, frames)
        raise Crashed(f"{type(error).__name__}: {error}".removesuffix(": ")) from None
    finally:
        if entered.var.get():  # Not so when the collector closes an abandoned coroutine.
            IN_PLUGIN.reset(entered)


def checked_step(step: object) -> Step:
    if isinstance(step, Done):
        maps: tuple[Any, ...] = (step.attributes, step.data, step.observed)
    elif isinstance(step, Checkpoint):
        maps = (step.state,)
        if not (isinstance(step.delay, int | float) and 0 <= step.delay < 1e12):
            raise Crashed("the type gave a checkpoint whose delay is not a number of seconds")
        if not (
            isinstance(step.channel, str | None) and isinstance(step.seen, int) and 0 <= step.seen < 2**31
        ):
            raise Crashed("the type gave a checkpoint with a malformed channel")
    else:
        raise Crashed(f"the type gave {type(step).__name__}, which is neither Done nor a Checkpoint")
    if not isinstance(step.physical_id, str | None):
        raise Crashed("the type gave a physical id that is not a string")
    for value in maps:
        if value is not None and not (isinstance(value, dict) and _is_json(value, _DEEPEST)):
            raise Crashed("the type gave a result that is not a JSON map", physical_id=step.physical_id)
    return step


def checked_ids(found: object) -> list[str]:
    if (
        isinstance(found, str)
        or not isinstance(found, Sequence)
        or not all(isinstance(i, str) for i in found)
    ):
        raise Crashed("the type's find gave something other than a list of ids")
    return list(found)


def _is_json(value: object, depth: int) -> bool:
    if value is None or type(value) in (str, int, float, bool):
        return True
    if depth == 0:
        return False
    if isinstance(value, dict):
        return all(_is_json(key, 0) and _is_json(item, depth - 1) for key, item in value.items())
    return isinstance(value, list | tuple) and all(_is_json(item, depth - 1) for item in value)
