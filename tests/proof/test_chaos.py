from argparse import Namespace

import pytest

from tests.proof.chaos.command import inflict
from tests.proof.chaos.faults import FAULTS
from tests.support.programs import program


@pytest.mark.timeout(900)
def test_every_guarantee_holds_through_one_real_fault_of_each_kind(tmp_path):
    program("kcat")
    names = [fault.name for fault in FAULTS]
    options = Namespace(faults=len(names), only=names, overlap=4, users=4, patience=180, seed=0)

    faults, figures = inflict(tmp_path, options)

    assert list(faults.values()) == [1] * len(FAULTS)
    assert figures["actions that lost their executor"] > 0
    assert figures["requests that were answered 2xx"] > 0
