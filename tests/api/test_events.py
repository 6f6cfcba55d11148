"""Lists of events, and the stream of server-sent events."""

import json
from itertools import islice

from tests.api.helpers import (
    PAUSE_AT_A,
    assert_error,
    create_and_wait,
    echo_template,
    fake_resource,
    nested_stack,
    tree_request,
)
from tests.support.client import template


def sequences(api, path, **query):
    return [event["sequence"] for event in api.request_json("GET", f"{path}/events", **query)["events"]]


def messages(response):
    """Yield the id and the data of each server-sent event."""
    lines = (line for line in response.iter_lines() if line.startswith(("id: ", "data: ")))
    return ((int(id[4:]), json.loads(data[6:])) for id, data in zip(lines, lines, strict=True))


def test_events_page_by_marker_and_by_sequence_number(api):
    stack = create_and_wait(api)
    ids = [event["id"] for event in api.events(stack)]

    assert sequences(api, stack) == [4, 3, 2, 1]
    assert sequences(api, stack, sort_dir="asc", marker=ids[1]) == [3, 4]
    assert sequences(api, stack, marker=ids[2], limit=1) == [2]
    assert sequences(api, stack, after=1, limit=2) == [2, 3]
    assert sequences(api, stack, sort_keys="resource_type", marker=ids[0]) == [4, 2, 3]
    assert sequences(api, stack, resource_name="a", resource_status="COMPLETE", resource_action="CREATE") == [
        3
    ]
    assert_error(api.get(f"{stack}/events?marker={ids[0][::-1]}"), 400, "marker")


def test_nested_depth_adds_the_events_of_nested_stacks(api):
    stack = create_and_wait(api, **tree_request())
    deep = api.events(stack, nested_depth=9)

    assert [event["sequence"] for event in deep] == list(range(1, len(deep) + 1))
    assert all({"rel": "root_stack", "href": api.url + stack} in event["links"] for event in deep)
    assert {event["path"] for event in api.events(stack)} == {"", "web", "top"}
    assert {event["path"] for event in api.events(nested_stack(api, stack, "web.nodes"), nested_depth=1)} == {
        "web.nodes", "web.nodes.0", "web.nodes.1", "web.nodes.0.a", "web.nodes.1.a",
    }  # fmt: skip


def test_a_resources_events_are_found_by_path_even_after_it_is_gone(api):
    stack = create_and_wait(api, **tree_request())
    api.update(stack, template())
    api.wait(stack)

    events = api.events(f"{stack}/resources/web.nodes.0.a")

    assert [event["resource_status"] for event in events][1::2] == ["CREATE_COMPLETE", "DELETE_COMPLETE"]
    assert api.get(events[0]["links"][0]["href"]).json()["event"]["id"] == events[0]["id"]
    assert_error(api.get(f"{stack}/resources/never/events"), 404)


def test_the_stream_is_live_resumes_and_ends_with_the_stack(api):
    stack = api.create(echo_template(), environment=PAUSE_AT_A)
    with api.stream("GET", f"{stack}/events/stream") as response:
        stream = messages(response)
        (_, started), (last, _) = islice(stream, 2)
        api.request_json("POST", f"{stack}/resources/a/signal", {"unset_hook": "pre-create"})
        assert next(stream)[0] == last + 1
    api.delete_stack(stack)

    with api.stream(
        "GET", f"{stack}/events/stream?format=heat&after=0", headers={"Last-Event-ID": "3"}
    ) as response:
        rest = [event for _, event in messages(response)]

    assert (started["specversion"], started["id"]) == ("1.0", api.events(stack)[0]["id"])
    assert rest == api.events(stack, after=3, nested_depth=1)
    assert rest[-1]["resource_status"] == "DELETE_COMPLETE"


def test_stalled_streams_do_not_block_other_requests(stoker, api):
    """The streams outnumber the database connections, and each has more data than its socket can buffer."""
    stack = create_and_wait(api, template({f"{i}{'r' * 200}": fake_resource() for i in range(600)}))
    requests = [api.build_request("GET", f"{stack}/events/stream?format=heat")]
    stalled = [
        api.send(request, stream=True) for request in requests * (stoker.settings.database_connections + 2)
    ]
    try:
        api.delete_stack(stack)
        with api.stream("GET", f"{stack}/events/stream") as response:
            seen = [id for id, _ in messages(response)]
        assert seen == list(range(1, api.show(stack)["sequence"] + 1))
        assert [id for id, _ in messages(stalled[0])] == seen
    finally:
        for response in stalled:
            response.close()
