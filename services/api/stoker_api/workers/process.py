"""The main loop of a worker process. It runs the jobs on its standard input until the server closes that."""

import gc
import os
import pickle
import resource
import struct
from contextlib import suppress
from typing import Any, BinaryIO, Final

from stoker_api.errors import ApiError, BadRequest, OverLimit, traceback_without_message
from stoker_api.workers.context import WorkerContext
from stoker_converge.state.upgrades import SchemaUpgradeError
from stoker_hot.diagnostics.errors import TemplateError
from stoker_store.formats.errors import StorageError

LENGTH_PREFIX: Final = struct.Struct("!Q")
"""Precedes each message in either direction, and gives the length of its pickle."""


def main() -> None:
    """Read the `WorkerConfig`, report that the worker is ready, and then run one job at a time."""
    source = os.fdopen(0, "rb")
    sink = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Send a plug-in's prints to standard error, so that they cannot corrupt the results.
    with suppress(EOFError, BrokenPipeError):
        context = WorkerContext(_receive(source))
        _limit_memory(context.settings.validation_megabytes * 2**20)
        gc.freeze()
        gc.set_threshold(100_000)  # Parsing makes many objects and few cycles.
        _send(sink, None)
        while True:
            _send(sink, _run_job(context, *_receive(source)))


def _run_job(context: WorkerContext, job: Any, arguments: Any, keywords: Any) -> object:
    """Return a job's result, or the exception for the server to handle.

    An unexpected exception becomes a `RuntimeError` with a traceback that is safe to log.
    """
    try:
        return job(context, *arguments, **keywords)
    except ApiError as error:
        return error
    except TemplateError as error:
        return BadRequest(error.api_message, error.kind, [item.to_json() for item in error.diagnostics])
    except StorageError as error:
        return ApiError(f"The server cannot read its database: {error}.")
    except SchemaUpgradeError as error:
        return ApiError(f"A resource type on this server does not match the stored stack: {error}.")
    except RecursionError:
        return OverLimit("The request is nested too deeply.")
    except MemoryError:
        return OverLimit(
            f"Checking the templates needs more than {context.settings.validation_megabytes} MiB of memory."
        )
    except Exception as error:
        return RuntimeError(traceback_without_message(error))


def _limit_memory(size: int) -> None:
    with suppress(ValueError, OSError):  # The limit is lower already, or this system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def _receive(source: BinaryIO) -> Any:
    header = source.read(LENGTH_PREFIX.size)
    if len(header) < LENGTH_PREFIX.size:
        raise EOFError
    (size,) = LENGTH_PREFIX.unpack(header)
    data = source.read(size)
    if len(data) < size:
        raise EOFError
    return pickle.loads(data)


def _send(sink: BinaryIO, message: object) -> None:
    data = pickle.dumps(message)
    sink.writelines((LENGTH_PREFIX.pack(len(data)), data))
    sink.flush()
