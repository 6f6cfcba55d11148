"""The run of one attempt, against a journal and a cloud in memory."""

import asyncio
import time

import pytest

from stoker_executor import attempt as module
from stoker_executor.attempt import Run, Workshop
from stoker_executor.journal import Fenced
from stoker_resources.contract import ActionFailed, Checkpoint, Done, Gone, NeedsReplacement, ResourceType
from tests.support.waiting import soon
from tests.support.work import attempt, task


class Notes:
    def __init__(self, fenced=False, kept="undecided"):
        self.saved, self.parked, self.ended, self.strays, self.accused = [], [], [], [], []
        self.fenced, self._kept = fenced, kept

    def check(self):
        pass

    def _add(self, notes, note):
        if self.fenced:
            raise Fenced
        notes.append(note)

    async def save(self, attempt, checkpoint):
        self._add(self.saved, repr(checkpoint.state))

    async def park(self, attempt, checkpoint):
        self._add(self.parked, checkpoint)

    async def end(self, ending):
        self._add(self.ended, ending)

    def stray(self, attempt):
        self.strays.append(attempt)

    async def kept(self, attempt):
        return self._kept

    async def accuse(self, suspect):
        self.accused.append(suspect and suspect[1])


class Scripted(ResourceType):
    """Each call takes the next answer: a value, an error, or a coroutine function of its arguments."""

    def __init__(self, *answers):
        self.answers, self.calls = list(answers), []

    def __getattribute__(self, name):
        if name not in vars(ResourceType) or name.startswith("_"):
            return super().__getattribute__(name)

        async def method(call, *more):
            self.calls.append(f"{name} {call.physical_id or ''}".strip())
            answer = self.answers.pop(0)
            if isinstance(answer, BaseException):
                raise answer
            return await answer(call, *more) if callable(answer) else answer

        return method


def prepare(plugin, given=None, notes=None, **fields):
    shop = Workshop("host:1/1", {"Test::Thing": plugin}, notes or Notes(), None, time.time)
    return Run(shop, attempt(given or task(), **fields))


async def hang(*_):
    await asyncio.Event().wait()


async def test_an_action_that_ends_at_once_stores_no_checkpoint():
    notes, plugin = Notes(), Scripted(Done("disk", {"size": 1}))
    outcome = (await prepare(plugin, notes=notes).run()).outcome
    assert (outcome.kind, outcome.physical_id, outcome.attributes) == ("done", "disk", {"size": 1})
    assert (plugin.calls, notes.saved, notes.strays, outcome.unsure) == (["create"], [], [], False)


async def test_a_checkpoint_is_stored_only_when_it_changes_even_in_place():
    async def advance(call, at):
        at.state["stage"] = 2
        return at

    first = Checkpoint({"stage": 1}, "disk", 0)
    notes, plugin = Notes(), Scripted(first, Checkpoint({"stage": 1}, delay=0), advance, Done())
    ending = await prepare(plugin, notes=notes).run()
    assert notes.saved == ["{'stage': 1}", "{'stage': 2}"]
    assert (plugin.calls, ending.outcome.physical_id) == (["create", *["poll disk"] * 3], "disk")


@pytest.mark.parametrize(
    ("fields", "answers", "calls"),
    [
        ({"checkpoint": Checkpoint({}, "disk")}, [Done()], ["poll disk"]),
        ({}, [["disk"], Done()], ["find", "recover disk"]),
        ({}, [[], Done("disk")], ["find", "create"]),
    ],
)
async def test_a_create_that_was_cut_short_resumes_and_is_redone_only_if_nothing_is_found(
    fields, answers, calls
):
    plugin = Scripted(*answers)
    outcome = (await prepare(plugin, unsure=True, number=2, **fields).run()).outcome
    assert (plugin.calls, outcome.physical_id, outcome.unsure) == (calls, "disk", True)


@pytest.mark.parametrize(
    ("given", "answers", "calls"),
    [
        (task(verb="delete"), [[]], ["find"]),
        (task(verb="delete"), [["a", "b"], Gone(), Done()], ["find", "delete b", "delete a"]),
        (task(verb="delete", physical_id="a"), [Gone()], ["delete a"]),
        (task(verb="delete", physical_id="a", orphaned=True), [["b", "a"], Done(), Done()],
         ["find a", "delete b", "delete a"]),
        (task(verb="sweep", physical_id="a"), [["a", "b"], Checkpoint(delay=0), Gone()],
         ["find a", "delete b", "poll b"]),
    ],
)  # fmt: skip
async def test_deletes_and_sweeps_leave_no_twin(given, answers, calls):
    plugin = Scripted(*answers)
    assert (await prepare(plugin, given).run()).outcome.kind == "done"
    assert plugin.calls == calls


@pytest.mark.parametrize(
    ("kept", "calls", "parked"), [("undecided", [], 1), ("no twins", [], 0), (["a"], ["find", "delete b"], 0)]
)
async def test_a_stray_sweep_deletes_nothing_until_it_knows_what_was_kept(kept, calls, parked):
    notes, plugin = Notes(kept=kept), Scripted(["a", "b"], Done())
    await prepare(plugin, task(verb="sweep"), notes, task_id=-1).run()
    assert (plugin.calls, len(notes.parked)) == (calls, parked)


@pytest.mark.parametrize("answer", [Done("disk"), Checkpoint({}, "disk"), Checkpoint(channel="door")])
async def test_a_fenced_create_asks_for_a_sweep(answer):
    notes = Notes(fenced=True)
    assert await prepare(Scripted(answer), notes=notes).run() is None
    assert len(notes.strays) == 1


async def test_a_dropped_create_asks_for_a_sweep_and_never_fails_its_resource():
    async def resist(call):
        try:
            await hang()
        finally:
            raise ActionFailed("interrupted")

    notes, plugin = Notes(), Scripted(resist)
    running = asyncio.create_task(prepare(plugin, notes=notes).run())
    await soon(lambda: plugin.calls)
    running.cancel()
    await asyncio.wait([running])
    assert (running.cancelled(), notes.ended, len(notes.strays)) == (True, [], 1)


@pytest.mark.parametrize(
    ("verb", "answer", "kind", "unsure"),
    [
        ("create", ActionFailed("quota"), "failed", False),
        ("create", ActionFailed("busy", retry=True), "retry", True),
        ("update", NeedsReplacement(), "replace", False),
        ("update", Gone(), "failed", False),
        ("read", Gone(), "gone", False),
        *[("create", error, "failed", True)
          for error in (KeyError("x"), SystemExit(1), TimeoutError(), asyncio.CancelledError())],
        *[("create", junk, "failed", True)
          for junk in (None, Done(7), Done("a", {"b": b""}), Done("a", []), Checkpoint(delay=float("nan")))],
    ],
)  # fmt: skip
async def test_whatever_a_plug_in_does_becomes_an_outcome(verb, answer, kind, unsure):
    outcome = (await prepare(Scripted(answer), task(verb=verb)).run()).outcome
    assert (outcome.kind, outcome.unsure) == (kind, unsure)


async def test_retries_back_off_until_the_budget_is_spent():
    delays, fields = [], {}
    while (ending := await prepare(Scripted(ActionFailed("busy", retry=True)), **fields).run()).next:
        delays.append(ending.delay)
        fields = {"failures": ending.next.failures}
    assert [delay / delays[0] for delay in delays] == [1, 2, 4, 8, 16]
    assert (ending.outcome.kind, ending.outcome.reason) == ("failed", "busy (tried 6 times)")


async def test_an_id_that_a_failed_create_reported_is_recovered_and_not_made_again():
    ending = await prepare(Scripted(ActionFailed("busy", retry=True, physical_id="disk"))).run()
    plugin = Scripted(Done())
    await prepare(plugin, checkpoint=ending.next.checkpoint).run()
    assert plugin.calls == ["recover disk"]


async def test_a_cancel_ends_the_wait_tells_the_type_and_keeps_the_id():
    notes, plugin = Notes(), Scripted(Checkpoint({}, "disk", 600), None)
    run = prepare(plugin, notes=notes)
    running = asyncio.create_task(run.run())
    await soon(lambda: notes.saved)
    run.stop("cancelled")
    outcome = (await running).outcome
    assert (outcome.kind, outcome.physical_id, outcome.unsure) == ("cancelled", "disk", False)
    assert plugin.calls == ["create", "cancel disk"]


async def test_a_call_that_hangs_is_cut_off_and_leaves_doubt(monkeypatch):
    monkeypatch.setattr(module, "CALL_GRACE_SECONDS", 0.01)
    run = prepare(plugin := Scripted(hang))
    running = asyncio.create_task(run.run())
    await soon(lambda: plugin.calls)
    run.stop("timed out")
    outcome = (await running).outcome
    assert (outcome.kind, outcome.reason, outcome.unsure) == ("failed", "the action timed out", True)


@pytest.mark.parametrize(
    ("fields", "kind"), [({"cancelled": True}, "cancelled"), ({"deadline": 1}, "failed")]
)
async def test_a_cancelled_or_late_attempt_never_starts(fields, kind):
    plugin = Scripted()
    assert ((await prepare(plugin, **fields).run()).outcome.kind, plugin.calls) == (kind, [])


async def test_a_type_that_is_not_installed_fails_by_name():
    ending = await prepare(Scripted(), task(type="Other::Thing")).run()
    assert ending.outcome.reason == "the type Other::Thing is not installed on host:1/1"


async def test_each_suspect_is_the_accused_while_it_runs_and_a_hung_one_keeps_nobody_out():
    notes, seen = Notes(), {}

    async def act(call):
        seen[call.resource_id] = notes.accused[-1]
        return await hang() if call.resource_id == 1 else Done()

    shop = Workshop("host", {"Test::Thing": Scripted(act, act, act)}, notes, None, time.time)
    hung, *others = [asyncio.create_task(Run(shop, attempt(task(id), losses=2)).run()) for id in (1, 2, 3)]
    await asyncio.gather(*others)
    hung.cancel()
    assert (seen, notes.accused[-1]) == ({1: 1, 2: 2, 3: 3}, None)
