from stoker_reaper.verdicts import Watch, after_deadline, after_loss
from stoker_resources.contract import Checkpoint
from stoker_store.work import RetryPolicy
from tests.support.work import attempt, task

POLICY = RetryPolicy()


def test_a_lost_attempt_names_its_executor_and_goes_on_at_once_from_its_checkpoint():
    at = Checkpoint({"job": 1}, "disk")
    ending = after_loss(attempt(task(), checkpoint=at), "host:7/1", None, POLICY)
    assert (ending.outcome.kind, ending.outcome.reason) == ("lost", "executor host:7/1 was lost")
    assert (ending.outcome.physical_id, ending.delay) == ("disk", 0)
    assert (ending.next.checkpoint, ending.next.number, ending.next.unsure) == (at, 2, True)


def test_a_killer_fails_for_good_and_costs_a_bystander_only_the_deaths_before_it_was_found():
    killer, bystander, deaths = attempt(task(1)), attempt(task(2)), 0
    while killer is not None:
        accused = killer.key if killer.suspect else None
        bystander = after_loss(bystander, "host", accused, POLICY).next
        killer = (ending := after_loss(killer, "host", accused, POLICY)).next
        deaths += 1
    assert (deaths, ending.outcome.kind, ending.outcome.unsure) == (5, "failed", True)
    assert (bystander.losses, bystander.kills, bystander.failures) == (2, 0, 0)


def test_deaths_with_no_culprit_have_a_budget_too():
    ending = after_loss(attempt(task(), losses=POLICY.losses - 1), "host", None, POLICY)
    assert (ending.next, ending.outcome.kind) == (None, "failed")


def test_an_overdue_attempt_is_in_doubt_only_if_it_was_running():
    assert after_deadline(attempt(task()), running=True).outcome.unsure
    waiting = after_deadline(attempt(task()), running=False).outcome
    assert not waiting.unsure and "waiting for an executor" in waiting.reason


def test_nobody_is_judged_for_one_lease_after_a_start_an_outage_or_a_freeze():
    watch = Watch(4)
    assert [watch.contact(now) for now in (0, 2, 4)] == [False, False, True]
    watch.outage()
    assert [watch.contact(now) for now in (5, 7, 9)] == [False, False, True]
    assert [watch.contact(now) for now in (20, 22, 24)] == [False, False, True]
