"""Tests the order in which an executor claims attempts, and its concurrency limits."""

from collections import Counter

from stoker_executor.backlog import Backlog, ConcurrencyLimits
from stoker_store.tasks.model import TaskHint


def hints(project, count, type="A::Thing", first=0):
    return [TaskHint(project, id, project, type, "default") for id in range(first, first + count)]


def by_project(keys):
    return Counter(root_id for root_id, _ in keys)


def test_a_small_project_does_not_wait_behind_a_large_one():
    backlog = Backlog(ConcurrencyLimits(10**6, 10**6))
    backlog.add(hints("large", 50_000) + hints("small", 10))
    assert by_project(backlog.take(1000)) == {"large": 990, "small": 10}


def test_a_project_at_its_limit_gets_one_more_for_each_that_ends():
    backlog = Backlog(ConcurrencyLimits(100, 5))
    backlog.add(hints("a", 20) + hints("b", 3))
    taken = backlog.take(100)
    assert (by_project(taken), backlog.take(100), backlog.saturated()) == ({"a": 5, "b": 3}, [], (["a"], []))
    backlog.release(("a", 0))
    assert backlog.take(100) == [("a", 5)]


def test_a_types_limit_spans_projects_is_shared_between_executors_and_blocks_no_other_type():
    backlog = Backlog(ConcurrencyLimits(100, 100, {"Cloud::Fast": 100, "Cloud::*": 6}))
    backlog.executor_count = 2
    backlog.add(
        hints("a", 9, "Cloud::Server") + hints("b", 9, "Cloud::Server") + hints("a", 9, "Cloud::Fast", 9)
    )
    assert Counter(id >= 9 for _, id in backlog.take(100)) == {False: 3, True: 9}
    assert backlog.saturated() == ([], ["Cloud::Server"])


def test_a_full_executor_claims_only_cancelled_tasks_and_no_task_twice():
    backlog = Backlog(ConcurrencyLimits(2, 100))
    backlog.add(hints("a", 5) * 2)
    assert (len(backlog), len(backlog.take(100)), backlog.free_capacity) == (5, 2, 0)
    backlog.add_urgent(hints("a", 3))
    assert backlog.take(100) == [("a", 2)]


def test_trimming_keeps_the_short_queues():
    backlog = Backlog(ConcurrencyLimits(100, 100))
    backlog.add(hints("small", 5) + hints("large", 1000))
    backlog.trim(20)
    assert by_project(backlog.take(100)) == {"small": 5, "large": 15}
