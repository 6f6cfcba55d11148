"""Runs the chaos run with one fault of each kind."""

from argparse import Namespace

import pytest

from tests.proof.chaos.command import run_chaos
from tests.proof.chaos.faults import FAULTS
from tests.support.programs import program


@pytest.mark.timeout(900)
def test_every_guarantee_holds_through_one_real_fault_of_each_kind(tmp_path):
    program("kcat")
    names = [fault.name for fault in FAULTS]
    options = Namespace(faults=len(names), only=names, overlap=4, users=4, patience=180, seed=0)

    fault_counts, totals = run_chaos(tmp_path, options)

    assert list(fault_counts.values()) == [1] * len(FAULTS)
    assert totals["actions that lost their executor"] > 0
    assert totals["requests that were answered 2xx"] > 0
