import pytest

from tests.support.client import template
from tests.support.servers import unique_name
from tests.support.shell import fake_resource

VIEWS = ["graph", "progress?after=0", "why", "timeline", "revisions/1/diff"]
SECRET = "correct-horse-battery"


@pytest.fixture(scope="module")
def stack(stoker):
    """Two revisions, each with its own hidden value, and a failure."""
    hidden = {"key": {"type": "string", "hidden": True}}
    failing = template(
        {"a": fake_resource(value={"get_param": "key"}), "b": fake_resource(["a"], fail=True)},
        parameters=hidden,
    )
    made = stoker.api.create(failing, parameters={"key": SECRET})
    stoker.api.wait(made, "CREATE_FAILED")
    stoker.api.update(made, failing | {"description": "second"}, parameters={"key": SECRET + "-2"})
    stoker.api.wait(made, "UPDATE_FAILED")
    return made


@pytest.mark.parametrize("view", [*VIEWS, "revisions/2/diff"])
def test_a_reader_sees_each_view_without_hidden_values(stoker, stack, view):
    with stoker.client(role="reader") as reader:
        answer = reader.get(f"{stack}/{view}")

    assert answer.status_code == 200
    assert SECRET not in answer.text


def test_another_project_sees_nothing_and_only_an_admin_sees_the_cluster(stoker, stack):
    with stoker.client(unique_name()) as stranger:
        assert {stranger.get(f"{stack}/{view}").status_code for view in VIEWS} == {404}
        assert stranger.request_json("GET", "/overview") == {"stacks": [], "count": 0}
        assert stranger.get("/cluster").status_code == 403


def test_progress_pages_through_every_event_once(stoker, stack):
    sequences, page = [], {"sequence": 0, "more": True}
    while page["more"]:
        page = stoker.api.request_json("GET", f"{stack}/progress", after=page["sequence"], limit=3)
        sequences += [event["sequence"] for event in page["events"]]

    assert sequences == list(range(1, stoker.api.show(stack)["sequence"] + 1))


def test_the_timeline_of_an_earlier_operation_can_be_asked_for(stoker, stack):
    first = stoker.api.request_json("GET", f"{stack}/timeline", operation=1)

    assert [each["status"] for each in first["operations"]] == ["CREATE_FAILED", "UPDATE_FAILED"]
    assert [(bar["path"], bar["attempts"][-1]["status"], bar["critical"]) for bar in first["bars"]] == [
        ("a", "COMPLETE", True),
        ("b", "FAILED", True),
    ]
    assert stoker.api.get(f"{stack}/timeline?operation=99").status_code == 404


def test_a_search_takes_wildcards_as_plain_text(stoker):
    with stoker.client(unique_name()) as client:
        client.create(template(), name="web_1", tags=["100%"])
        client.create(template(), name="webx1")

        for words in ("B_1", "%"):
            assert [
                found["name"] for found in client.request_json("GET", "/overview", search=words)["stacks"]
            ] == ["web_1"]
