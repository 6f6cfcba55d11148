"""Processes that do all work on templates, so that none can stall the server or outlast its limits.

A job is a function whose first argument is the worker's `WorkerContext`. A round trip costs well under a
millisecond, so small templates take the same way as large ones.
"""

import asyncio
import logging
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Concatenate, Final, ParamSpec, TypeVar, cast

from stoker_api.errors import ApiError, OverLimit, Unavailable
from stoker_api.semaphores import KeyedSemaphores
from stoker_api.workers.context import WorkerConfig, WorkerContext
from stoker_api.workers.process import HEADER
from stoker_runtime.shutdown import cancel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_GROW_AFTER_SECONDS: Final = 0.1
"""Starting a worker costs more than waiting this long for a busy one."""
_LONGEST_WAIT_SECONDS: Final = 60.0

log = logging.getLogger(__name__)


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    async def call(self, message: object) -> Any:
        writer, reader = self.process.stdin, self.process.stdout
        assert writer is not None and reader is not None
        data = pickle.dumps(message)
        try:
            writer.writelines((HEADER.pack(len(data)), data))
            await writer.drain()
            (size,) = HEADER.unpack(await reader.readexactly(HEADER.size))
            return pickle.loads(await reader.readexactly(size))
        except (ConnectionError, RuntimeError) as error:  # uvloop's error for a closed pipe is the second.
            raise EOFError from error


class WorkerPool:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._most = config.settings.validators
        self._shares = KeyedSemaphores(self._most // 2)
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._workers: set[_Worker] = set()
        self._starting: asyncio.Task[None] | None = None
        self._ending: set[asyncio.Task[Any]] = set()

    async def run(
        self,
        project: str,
        job: Callable[Concatenate[WorkerContext, Arguments], Result],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Raises what the job raised, if that is an `ApiError`."""
        seconds = self._config.settings.validation_seconds
        async with self._turn(project) as worker:
            try:
                async with asyncio.timeout(seconds):
                    answer = await worker.call((job, arguments, keywords))
            except BaseException as error:
                self._end(worker)
                if isinstance(error, TimeoutError):
                    raise OverLimit(f"The templates took more than {seconds:g} s to check.") from None
                if isinstance(error, EOFError):
                    raise Unavailable("The process that was checking the templates ended.") from None
                raise
            self._idle.put_nowait(worker)
        if isinstance(answer, ApiError):
            raise answer
        if isinstance(answer, RuntimeError):
            log.error("A worker's job failed", extra={"exception": str(answer)})
            raise ApiError("The server failed on these templates. Its log has the cause.")
        return cast(Result, answer)

    def grow(self) -> None:
        """Starts one more worker in the background, unless one is starting or there are enough."""
        if len(self._workers) < self._most and (self._starting is None or self._starting.done()):
            self._starting = asyncio.create_task(self._start())

    async def close(self) -> None:
        if self._starting is not None:
            await cancel(self._starting)
        for worker in list(self._workers):
            self._end(worker)
        await asyncio.gather(*self._ending)

    @asynccontextmanager
    async def _turn(self, project: str) -> AsyncIterator[_Worker]:
        """A request keeps its body while it waits, so it may not wait for ever."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                    await held.enter_async_context(self._shares.of(project))
                    worker = await self._take()
            except TimeoutError:
                raise Unavailable("The server is busy with other templates. Try again shortly.") from None
            yield worker

    async def _take(self) -> _Worker:
        waiting = asyncio.ensure_future(self._next_alive())
        try:
            while not (await asyncio.wait([waiting], timeout=_GROW_AFTER_SECONDS))[0]:
                self.grow()
            return waiting.result()
        except BaseException:
            if not waiting.cancel():
                self._idle.put_nowait(waiting.result())
            raise

    async def _next_alive(self) -> _Worker:
        while (worker := await self._idle.get()).process.returncode is not None:
            self._end(worker)
        return worker

    async def _start(self) -> None:
        worker = None
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-c", "from stoker_api.workers.process import main; main()"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # A Ctrl-C is for the server, which then ends its workers.
                limit=2**22,
            )
            self._workers.add(worker := _Worker(process))
            await worker.call(self._config)
            self._idle.put_nowait(worker)
        except (OSError, EOFError) as error:
            log.error("A worker could not start: %r", error)
            if worker is not None:
                self._end(worker)
            await asyncio.sleep(1)

    def _end(self, worker: _Worker) -> None:
        self._workers.discard(worker)
        with suppress(ProcessLookupError):
            worker.process.kill()
        ending = asyncio.create_task(worker.process.communicate())
        self._ending.add(ending)
        ending.add_done_callback(self._ending.discard)
