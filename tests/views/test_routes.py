"""The routes of the views: access, masking, paging and search."""

import pytest

from tests.support.client import template
from tests.support.servers import unique_name
from tests.support.shell import fake_resource

VIEWS = ["graph", "progress?after=0", "why", "timeline", "revisions/1/diff"]
SECRET = "correct-horse-battery"


@pytest.fixture(scope="module")
def stack(stoker):
    """A failed stack with two revisions, each of which has its own hidden value."""
    hidden = {"key": {"type": "string", "hidden": True}}
    failing = template(
        {"a": fake_resource(value={"get_param": "key"}), "b": fake_resource(["a"], fail=True)},
        parameters=hidden,
    )
    created = stoker.api.create(failing, parameters={"key": SECRET})
    stoker.api.wait(created, "CREATE_FAILED")
    stoker.api.update(created, failing | {"description": "second"}, parameters={"key": SECRET + "-2"})
    stoker.api.wait(created, "UPDATE_FAILED")
    return created


@pytest.mark.parametrize("view", [*VIEWS, "revisions/2/diff"])
def test_a_reader_sees_each_view_without_hidden_values(stoker, stack, view):
    with stoker.client(role="reader") as reader:
        response = reader.get(f"{stack}/{view}")

    assert response.status_code == 200
    assert SECRET not in response.text


def test_another_project_sees_nothing_and_only_an_admin_sees_the_cluster(stoker, stack):
    with stoker.client(unique_name()) as other_project:
        assert {other_project.get(f"{stack}/{view}").status_code for view in VIEWS} == {404}
        assert other_project.request_json("GET", "/overview") == {"stacks": [], "count": 0}
        assert other_project.get("/cluster").status_code == 403


def test_progress_pages_through_every_event_once(stoker, stack):
    sequences, page = [], {"sequence": 0, "more": True}
    while page["more"]:
        page = stoker.api.request_json("GET", f"{stack}/progress", after=page["sequence"], limit=3)
        sequences += [event["sequence"] for event in page["events"]]

    assert sequences == list(range(1, stoker.api.show(stack)["sequence"] + 1))


def test_the_timeline_can_show_an_earlier_operation(stoker, stack):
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
