"""Tests the JSON log format, the log context and the filter for repeated messages."""

import asyncio
import io
import json
import logging

import pytest

from stoker_runtime.logs import JsonFormatter, RepeatFilter, log_context


@pytest.fixture
def log():
    stream, logger = io.StringIO(), logging.Logger("test")
    logger.addHandler(handler := logging.StreamHandler(stream))
    handler.setFormatter(JsonFormatter("planner"))
    logger.lines = lambda: [json.loads(line) for line in stream.getvalue().splitlines()]
    return logger


def test_any_text_stays_on_one_line(log):
    log.warning("name: %s", 'a\n{"level": "error"}\x00\ud800', extra={"attempt": 2})

    [line] = log.lines()
    assert line["message"] == 'name: a\n{"level": "error"}\x00\ud800'
    assert (line["level"], line["service"], line["attempt"]) == ("warning", "planner", 2)


async def test_each_task_logs_its_own_ids(log):
    async def work(root):
        with log_context(root_id=root):
            await asyncio.sleep(0)
            log.info(root)

    await asyncio.gather(work("a"), work("b"))
    log.info("after")

    assert [(line["message"], line.get("root_id")) for line in log.lines()] == [
        ("a", "a"),
        ("b", "b"),
        ("after", None),
    ]


def test_a_repeated_error_is_logged_once(log):
    log.addFilter(RepeatFilter())
    for cause in ("refused", "refused", "timed out", "refused"):
        log.error(cause)

    assert [line["message"] for line in log.lines()] == ["refused", "timed out"]
