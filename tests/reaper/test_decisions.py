"""Tests how the reaper ends the attempts of lost executors and those past their deadline."""

from stoker_reaper.decisions import OutageGracePeriod, after_deadline, after_executor_loss
from stoker_resources.contract import Checkpoint
from stoker_store.tasks.model import RetryPolicy
from tests.support.work import attempt, task

POLICY = RetryPolicy()


def test_a_lost_attempt_names_its_executor_and_resumes_at_once_from_its_checkpoint():
    checkpoint = Checkpoint({"job": 1}, "disk")
    ending = after_executor_loss(attempt(task(), checkpoint=checkpoint), "host:7/1", None, POLICY)
    assert (ending.outcome.kind, ending.outcome.reason) == ("lost", "executor host:7/1 was lost")
    assert (ending.outcome.physical_id, ending.delay) == ("disk", 0)
    assert (ending.next.checkpoint, ending.next.number, ending.next.uncertain) == (checkpoint, 2, True)


def test_a_poison_task_fails_and_only_the_deaths_before_its_isolation_count_against_another():
    poison, other, deaths = attempt(task(1)), attempt(task(2)), 0
    while poison is not None:
        suspect = poison.key if poison.suspect else None
        other = after_executor_loss(other, "host", suspect, POLICY).next
        poison = (ending := after_executor_loss(poison, "host", suspect, POLICY)).next
        deaths += 1
    assert (deaths, ending.outcome.kind, ending.outcome.uncertain) == (5, "failed", True)
    assert (other.losses, other.kills, other.failures) == (2, 0, 0)


def test_deaths_with_no_suspect_are_limited_too():
    ending = after_executor_loss(attempt(task(), losses=POLICY.losses - 1), "host", None, POLICY)
    assert (ending.next, ending.outcome.kind) == (None, "failed")


def test_an_overdue_attempt_is_uncertain_only_if_it_was_running():
    assert after_deadline(attempt(task()), running=True).outcome.uncertain
    waiting = after_deadline(attempt(task()), running=False).outcome
    assert not waiting.uncertain and "waiting for an executor" in waiting.reason


def test_no_lease_is_ended_for_one_lease_time_after_a_start_an_outage_or_a_pause():
    grace_period = OutageGracePeriod(lease_seconds=4)

    def is_over_at(now):
        grace_period.record_contact(now)
        return grace_period.is_over

    assert [is_over_at(now) for now in (0, 2, 4)] == [False, False, True]
    grace_period.record_outage()
    assert not grace_period.is_over
    assert [is_over_at(now) for now in (5, 7, 9)] == [False, False, True]
    assert [is_over_at(now) for now in (20, 22, 24)] == [False, False, True]
