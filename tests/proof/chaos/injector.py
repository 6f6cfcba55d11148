"""Injects a list of faults, each at a moment when its target has work in progress."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from tests.proof.chaos.faults import WAIT_FOR_WORK_SECONDS
from tests.proof.guarantees import Guarantee, Violation

_WHOLE_CLUSTER = SimpleNamespace(name="cluster")
"""The target of a fault that affects every service."""


class FaultInjector:
    """Runs several faults at once, but never two on the same process."""

    def __init__(self, testbed, provider, random, on_injected):
        self.testbed, self.provider, self.random = testbed, provider, random
        self.lease_seconds = testbed.cluster.settings.lease_seconds
        self.counts = Counter()
        """How many faults were injected, by title."""
        self.kafka_erased_at = 0
        self.stop = threading.Event()
        """Set when the faults are done or anything has failed. The clients watch it too."""
        names = (*testbed.cluster.services, testbed.kafka.name, testbed.postgres.name, _WHOLE_CLUSTER.name)
        self.locks = {name: threading.Lock() for name in names}
        self._on_injected = on_injected

    def run(self, faults, overlap, timeout_seconds):
        """Inject the faults, `overlap` at a time. Fail if one finds no work to interrupt in time."""

        def inject(fault):
            deadline = time.monotonic() + timeout_seconds
            while not self.stop.is_set() and not self._try_to_inject(fault):
                if time.monotonic() > deadline:
                    self.stop.set()
                    raise TimeoutError(f"for {timeout_seconds} s, {fault.name} found no work in flight")

        with ThreadPoolExecutor(overlap) as pool:
            try:
                list(pool.map(inject, faults))
            finally:
                self.stop.set()

    def _choose_targets(self, fault):
        testbed, cluster = self.testbed, self.testbed.cluster
        if fault.target == "executors":
            return cluster.of_kind("executor")
        candidates = {
            "kafka": [testbed.kafka],
            "postgres": [testbed.postgres],
            "cluster": [_WHOLE_CLUSTER],
            "any": list(cluster.services.values()),
        }
        return [self.random.choice(candidates.get(fault.target) or cluster.of_kind(fault.target))]

    def _try_to_inject(self, fault):
        """Inject the fault if its targets are free of other faults and have work. Return whether it was."""
        targets = self._choose_targets(fault)
        acquired = [lock for target in targets if (lock := self.locks[target.name]).acquire(timeout=1)]
        try:
            if len(acquired) < len(targets):
                return False
            check_still_running(target for target in targets if target is not _WHOLE_CLUSTER)
            if not self._wait_for_work(targets[0]):
                return False
            started_at = time.time()
            if fault.inject(self, *targets) is False:
                return False
            self.counts[fault.title] += 1
            self._on_injected(started_at, self.counts.total(), fault, targets)
            return True
        finally:
            for lock in acquired:
                lock.release()

    def _wait_for_work(self, target):
        """Wait a few seconds for the target to have work in progress, and return whether it has."""
        deadline = time.monotonic() + WAIT_FOR_WORK_SECONDS
        while not self.testbed.work_of(target):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True


def check_still_running(processes):
    """Check that none of the processes has exited. Each fault restarts the processes that it kills."""
    if exited := [process.name for process in processes if not process.alive]:
        raise Violation(Guarantee.NEVER_STUCK, f"{exited} exited without being killed by a fault")
