"""Tests that Ctrl-C is postponed to the end of a block, but not for long."""

import signal
import time

import pytest

from stoker_cli.client import interrupts
from stoker_cli.client.interrupts import defer_interrupt
from tests.support.waiting import WAIT_TIMEOUT_SECONDS


@pytest.fixture(autouse=True)
def default_sigint_handler(monkeypatch):
    """Python's own handler, even if the test run inherited an ignored SIGINT, and a long deferral."""
    monkeypatch.setattr(interrupts, "MAX_DEFERRAL_SECONDS", WAIT_TIMEOUT_SECONDS)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize(("presses", "block_finishes"), [(1, True), (2, False)])
def test_the_first_ctrl_c_waits_for_the_end_of_the_block_and_the_second_does_not(presses, block_finishes):
    finished = False
    with pytest.raises(KeyboardInterrupt), defer_interrupt():
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        finished = True

    assert finished == block_finishes


def test_a_stalled_block_is_interrupted(monkeypatch):
    monkeypatch.setattr(interrupts, "MAX_DEFERRAL_SECONDS", 0.01)
    finished = False
    with pytest.raises(KeyboardInterrupt), defer_interrupt():
        signal.raise_signal(signal.SIGINT)
        for _ in range(WAIT_TIMEOUT_SECONDS):
            time.sleep(1)
        finished = True

    assert not finished


def test_an_error_in_a_block_without_ctrl_c_is_raised_unchanged():
    with pytest.raises(ConnectionError), defer_interrupt():
        raise ConnectionError
