import pytest

from tests.proof.mutation.command import apply, caught
from tests.proof.mutation.mutations import MUTATIONS
from tests.proof.simulation import provider
from tests.proof.simulation.command import story_of, survey
from tests.proof.simulation.model import walk
from tests.proof.simulation.script import draw
from tests.proof.simulation.shrink import shrink
from tests.proof.simulation.user import play


def test_every_guarantee_holds_in_five_hundred_seeds_that_reach_the_rare_states():
    failures, _, reached = survey(range(500))

    assert failures == {}, "See why with: python -m tests.proof simulate --replay SEED"
    assert reached.keys() >= {
        "state: a twin is made",
        "state: a retry finds its object",
        "state: an executor wakes after its lease",
        "state: a planner's commit is refused",
        "state: a replaced resource is taken back",
        "state: an operation is superseded",
        "ending: ROLLBACK_COMPLETE",
        "ending: a scaling fails",
    }


def test_a_seed_replays_exactly():
    stories = [[story_of(draw(seed)) for seed in range(20)] for _ in range(2)]

    assert stories[0] == stories[1]
    assert len(set(stories[0])) == 20


def test_a_failing_seed_shrinks_to_its_cause_and_prints_as_a_story(monkeypatch):
    async def forget_to_delete(self, call):
        return provider.Done()

    monkeypatch.setattr(provider.Plugin, "delete", forget_to_delete)
    script = next(s for s in map(draw, range(100)) if len(s.requests) > 2 and play(s).violation)

    shrunk = shrink(script)

    [request] = shrunk.requests
    assert sum(node.kind == "box" for node in walk(request.tree)) == 1
    assert "DELETE_COMPLETE, but" in story_of(shrunk).splitlines()[-1]


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_each_mutation_still_fits_the_source(mutation, tmp_path):
    apply(mutation, tmp_path)

    for edit in mutation.edits:
        assert any(edit.new in file.read_text() for file in tmp_path.rglob(edit.path.rpartition("/")[2]))


def test_the_simulator_catches_deletes_that_ignore_the_stored_edges():
    assert "one graph" in caught(next(mutation for mutation in MUTATIONS if mutation.name == "edges"))
