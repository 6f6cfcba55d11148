"""Holds the second tenant's tree up, and checks that the first tenant's trees go on meanwhile."""

from tests.proof.guarantees import Guarantee, Violation

STALL_SECONDS = 60
LONGEST_WAIT_SECONDS = 30


class Stalls:
    """Gives the second tenant at most one slow step or one locked row in a run."""

    def __init__(self, cluster):
        self._cluster, self._has_begun = cluster, False
        self.last_planner_fault_at = float("-inf")

    def maybe_begin(self, project, description, end, *arguments):
        """Return whether a stall begins now. If it does, call `end` when it is over."""
        cluster = self._cluster
        if project != "second" or self._has_begun or not cluster.chance(cluster.faults.stalls):
            return False
        self._has_begun = True
        cluster.count_and_log(f"fault: another tenant has {description}")
        cluster.clock.call_later(STALL_SECONDS, self._end, description, end, arguments)
        return True

    def _end(self, description, end, arguments):
        cluster, now = self._cluster, self._cluster.clock.now
        if self.last_planner_fault_at < now - STALL_SECONDS - LONGEST_WAIT_SECONDS:
            for tree in cluster.tables.trees.values():
                unpublished = tree.events[cluster.bus.last_events.get(tree.root_id, 0) :]
                times = [tree.oldest_input_at, *(event.at for event in unpublished[:1])]
                if tree.project != "second" and any(at and at < now - LONGEST_WAIT_SECONDS for at in times):
                    raise Violation(Guarantee.FAIRNESS, f"a tree waits for {description} of another tenant")
        end(*arguments)
        cluster.resync_within(0.1)
