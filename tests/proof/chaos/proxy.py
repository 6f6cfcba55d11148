"""A TCP proxy on loopback that cuts and stalls connections, and can strike at one SQL statement."""

import asyncio
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field

_PARSE = re.compile(rb"P[\0-\xff]{4}(__asyncpg_stmt_\w+__)\0([^\0]*)")
_BIND = re.compile(rb"B[\0-\xff]{4}\0(__asyncpg_stmt_\w+__)\0")
_COMMITTED = b"Z\0\0\0\5I"
"""PostgreSQL is ready for a query, outside any transaction."""


@dataclass
class Trap:
    """Cuts the next connection that runs a statement with these words, after it has called `strike`."""

    words: bytes
    committed: bool
    """Whether the statement takes effect, so that only its answer is lost."""
    strike: object = None
    stalls: bool = False
    """Instead of a cut, the statement is held, with all else that passes, until the proxy is resumed."""
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Its methods may be called from any thread; `loop` runs in one of its own."""

    def __init__(self, loop, target_port):
        self.trap = None
        self._loop, self._target_port = loop, target_port
        self._transports = set()
        self.flowing = asyncio.Event()
        self.flowing.set()
        serving = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(serving, loop).result()
        self.port = self._server.sockets[0].getsockname()[1]

    def cut(self):
        self._loop.call_soon_threadsafe(lambda: [transport.abort() for transport in list(self._transports)])

    def stall(self):
        self._loop.call_soon_threadsafe(self.flowing.clear)

    def resume(self):
        self._loop.call_soon_threadsafe(self.flowing.set)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self.resume()

    async def _serve(self, from_client, to_client):
        ends = [to_client.transport]
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
            ends.append(to_server.transport)
            self._transports.update(ends)
            session = _Session(self)
            await asyncio.gather(
                self._pump(from_client, to_server, session.lets_request_pass),
                self._pump(from_server, to_client, session.lets_answer_pass),
            )
        except OSError:
            pass  # The server is down, or one end has gone.
        finally:
            self._transports.difference_update(ends)
            for end in ends:
                end.abort()

    async def _pump(self, reader, writer, lets_pass):
        while data := await reader.read(1 << 16):
            await self.flowing.wait()
            if not lets_pass(data):
                raise ConnectionAbortedError
            await self.flowing.wait()
            writer.write(data)
            await writer.drain()
        with suppress(RuntimeError):
            writer.close()


class _Session:
    """Follows the prepared statements of one connection, since only their first use shows their text."""

    def __init__(self, proxy):
        self._proxy = proxy
        self._statements = {}
        self._awaited = None

    def lets_request_pass(self, data):
        if b"__asyncpg_stmt_" not in data:
            return True
        self._statements.update(_PARSE.findall(data))
        trap = self._proxy.trap
        if trap and any(trap.words in self._statements.get(name, b"") for name in _BIND.findall(data)):
            self._awaited = trap
            return trap.committed or not self._spring()
        return True

    def lets_answer_pass(self, data):
        return not (self._awaited and data.endswith(_COMMITTED) and self._spring())

    def _spring(self):
        """Says whether to cut the connection."""
        trap, self._awaited = self._awaited, None
        if trap is not self._proxy.trap:
            return False
        self._proxy.trap = None
        if trap.strike:
            trap.strike()
        if trap.stalls:
            self._proxy.flowing.clear()
        trap.sprung.set()
        return not trap.stalls
