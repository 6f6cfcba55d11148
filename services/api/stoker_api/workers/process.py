"""A worker process: it reads jobs from its input, and ends when the server closes that."""

import gc
import os
import pickle
import resource
import struct
from contextlib import suppress
from typing import Any, BinaryIO, Final

from stoker_api.errors import ApiError, BadRequest, OverLimit, traceback_without_message
from stoker_api.workers.context import WorkerContext
from stoker_hot.diagnostics.errors import TemplateError
from stoker_store.formats.errors import StorageError

HEADER: Final = struct.Struct("!Q")
"""The length of the pickle that follows."""


def main() -> None:
    source, sink = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a plug-in prints must not land among the answers.
    with suppress(EOFError, BrokenPipeError):
        context = WorkerContext(_receive(source))
        _limit_memory(context.settings.validation_megabytes * 2**20)
        gc.freeze()
        gc.set_threshold(100_000)  # Parsing makes many objects and few cycles.
        _send(sink, None)
        while True:
            _send(sink, _answer(context, *_receive(source)))


def _answer(context: WorkerContext, job: Any, arguments: Any, keywords: Any) -> object:
    try:
        return job(context, *arguments, **keywords)
    except ApiError as error:
        return error
    except TemplateError as error:
        return BadRequest(str(error), error.kind, [item.to_json() for item in error.diagnostics])
    except StorageError as error:
        return ApiError(f"The server cannot read its database: {error}.")
    except RecursionError:
        return OverLimit("The request is nested too deeply.")
    except MemoryError:
        return OverLimit(
            f"The templates need more than {context.settings.validation_megabytes} MiB to check."
        )
    except Exception as error:
        return RuntimeError(traceback_without_message(error))


def _limit_memory(size: int) -> None:
    with suppress(ValueError, OSError):  # The limit is lower already, or this system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def _receive(source: BinaryIO) -> Any:
    header = source.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    (size,) = HEADER.unpack(header)
    data = source.read(size)
    if len(data) < size:
        raise EOFError
    return pickle.loads(data)


def _send(sink: BinaryIO, message: object) -> None:
    data = pickle.dumps(message)
    sink.writelines((HEADER.pack(len(data)), data))
    sink.flush()
