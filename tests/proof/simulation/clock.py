"""Virtual time. Each simulated process is an asyncio event loop that can be frozen separately."""

import asyncio
from collections import deque
from contextvars import copy_context
from heapq import heappop, heappush
from itertools import count


class Handle:
    """A scheduled callback. If it belongs to a process, it waits while that process is frozen."""

    __slots__ = ("arguments", "context", "function", "process")

    def __init__(self, function, arguments, process=None, context=None):
        self.function, self.arguments, self.process, self.context = function, arguments, process, context

    def cancel(self):
        self.function = None


class Clock:
    """Runs the callbacks of all processes in time order, and jumps over the time between callbacks."""

    def __init__(self):
        self.now = 0.0
        self.interrupted = False
        """A callback sets this to make `run` return."""
        self.ready = deque()
        self._timers = []
        self._order = count()

    def time(self):
        return self.now

    monotonic = time

    def call_later(self, seconds, function, *arguments):
        """Schedule a callback that belongs to no process."""
        return self.schedule(self.now + seconds, Handle(function, arguments))

    def schedule(self, when, handle):
        heappush(self._timers, (when, next(self._order), handle))
        return handle

    def run(self, until):
        """Run callbacks. Return True if none is left, and False at the time `until` or when interrupted."""
        ready, timers, running = self.ready, self._timers, None
        self.interrupted = False
        try:
            while not self.interrupted:
                if ready:
                    handle = ready.popleft()
                elif not timers:
                    return True
                elif timers[0][0] > until and timers[0][2].function is not None:
                    self.now = until
                    break
                else:
                    when, _, handle = heappop(timers)
                    if when > self.now and handle.function is not None:
                        self.now = when
                if handle.function is None:
                    continue
                if (process := handle.process) is None:
                    handle.function(*handle.arguments)
                elif process.frozen:
                    process.deferred.append(handle)
                else:
                    if process is not running:
                        asyncio._set_running_loop(running := process)
                    handle.context.run(handle.function, *handle.arguments)
            return False
        finally:
            asyncio._set_running_loop(None)

    def run_ready(self):
        """Discard the timers, and run the callbacks that need none."""
        self._timers.clear()
        self.run(until=self.now - 1)


class Process(asyncio.AbstractEventLoop):
    """The event loop of one simulated process, with just the methods that the services need."""

    def __init__(self, clock):
        self.clock = clock
        self.frozen = False
        self.deferred = []
        """The callbacks that became due while the process was frozen."""
        self.tasks = []

    def start(self, coroutine, on_error):
        """Run a coroutine, and pass any error that ends it to `on_error`."""

        def report(task):
            if not task.cancelled() and task.exception():
                on_error(task.exception())

        self.create_task(coroutine).add_done_callback(report)

    def call_remote(self, delay, function, *arguments):
        """Return a future for a call that another machine runs after a delay, even if this process has died.

        If the function returns an exception, the future raises it.
        """
        response = asyncio.Future(loop=self)
        self.clock.call_later(delay, _respond, response, function, arguments)
        return response

    def unfreeze(self):
        self.frozen = False
        self.clock.ready.extend(self.deferred)
        self.deferred.clear()

    def time(self):
        return self.clock.now

    def call_soon(self, function, *arguments, context=None):
        handle = Handle(function, arguments, self, copy_context() if context is None else context)
        self.clock.ready.append(handle)
        return handle

    def call_later(self, delay, function, *arguments, context=None):
        return self.call_at(self.clock.now + delay, function, *arguments, context=context)

    def call_at(self, when, function, *arguments, context=None):
        context = copy_context() if context is None else context
        return self.clock.schedule(when, Handle(function, arguments, self, context))

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **options):
        self.tasks.append(task := asyncio.Task(coroutine, loop=self, **options))
        return task

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future

    call_soon_threadsafe = call_soon

    def is_closed(self):
        return False

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        """Ignore the error of an abandoned future. The services log their errors themselves."""


def _respond(response, function, arguments):
    result = function(*arguments)
    if not response.done():
        (response.set_exception if isinstance(result, Exception) else response.set_result)(result)
