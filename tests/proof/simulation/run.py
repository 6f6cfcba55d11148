"""Runs one scenario in a new cluster, and returns its first violation."""

import traceback
from typing import NamedTuple

from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation import client
from tests.proof.simulation.cluster import SimulatedCluster
from tests.proof.simulation.upkeep import client as upkeep_client


class RunResult(NamedTuple):
    """The first violation of a run, if any, and how often the run reached each case."""

    violation: Violation | None
    coverage: dict


def run_scenario(scenario, trace=None):
    """Run a scenario in a new cluster. If `trace` is a list, it gets a line for each thing that happens."""
    cluster = SimulatedCluster(scenario, trace)
    try:
        (upkeep_client if scenario.upkeep else client).run_clients(cluster, scenario)
    except Exception as error:
        if not isinstance(error, Violation):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cluster.log("{}", traceback.format_exc())
            error = Violation(Guarantee.NO_INTERNAL_ERROR, f"{error!r} in {frame.name}")
        return RunResult(error, cluster.coverage)
    finally:
        cluster.close()
    return RunResult(None, cluster.coverage)
