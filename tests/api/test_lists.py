"""Filtering, sorting, paging and streaming of the lists of stacks and resources."""

import pytest

from tests.api.helpers import assert_error, create_and_wait, fake_resource, show_resource, tree_request
from tests.support.client import template
from tests.support.servers import unique_name


@pytest.fixture(scope="module")
def api(stoker):
    """A project whose stacks, oldest first, are b, c (failed), a (nested), and gone (deleted)."""
    with stoker.client(unique_name()) as client:
        create_and_wait(client, name="b", tags="red")
        create_and_wait(
            client, template({"a": fake_resource(fail=True)}), "FAILED", name="c", tags="red,round"
        )
        create_and_wait(client, name="a", **tree_request())
        client.delete_stack(gone := create_and_wait(client, name="gone"))
        client.wait(gone)
        yield client


def names(api, **query):
    return " ".join(row["stack_name"] for row in api.request_json("GET", "/stacks", **query)["stacks"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "a c b"),
        ({"sort_dir": "asc"}, "b c a"),
        ({"sort_keys": "stack_name"}, "a b c"),
        ({"sort_keys": ["stack_status", "stack_name"], "sort_dir": "desc"}, "c b a"),
        ({"show_deleted": "True"}, "gone a c b"),
        ({"name": ["a", "b"]}, "a b"),
        ({"status": "FAILED"}, "c"),
        ({"stack_status": "CREATE_COMPLETE"}, "a b"),
        ({"action": "DELETE", "show_deleted": True}, "gone"),
        ({"tags": "red,round"}, "c"),
        ({"tags_any": "round,red"}, "c b"),
        ({"not_tags": "red,round"}, "a b"),
        ({"not_tags_any": "red,round"}, "a"),
        ({"name": "' OR true --"}, ""),
        ({"limit": 0}, ""),
    ],
)
def test_stacks_are_filtered_and_sorted(api, query, expected):
    assert names(api, **query) == expected


def test_next_links_lead_through_all_stacks_once(api):
    url, seen = "/stacks?limit=2&show_nested=true&sort_keys=updated_time&with_count=true", []
    while url:
        page = api.get(url).json()
        seen += [row["id"] for row in page["stacks"]]
        url = page["links"][0]["href"] if "links" in page else None
    assert len(set(seen)) == len(seen) == page["count"] == 7


@pytest.mark.parametrize(
    "query", ["limit=-1", "limit=x", "sort_dir=up", "sort_keys=size", "marker=x", "name=%00"]
)
def test_a_bad_query_is_refused(api, query):
    assert_error(api.get(f"/stacks?{query}"), 400)


def test_the_detailed_list_has_parameters(api):
    assert [
        row["parameters"]["OS::stack_name"] for row in api.request_json("GET", "/stacks/detail")["stacks"]
    ] == list("acb")


def test_only_an_admin_lists_all_projects(stoker, api):
    assert_error(api.get("/stacks?global_tenant=true"), 403)
    assert names(stoker.api, global_tenant=True, tenant=api.project) == "a c b"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "top web"),
        ({"nested_depth": 1}, "top web web.nodes"),
        ({"nested_depth": 99, "name": "a"}, "web.nodes.0.a web.nodes.1.a"),
        ({"nested_depth": 99, "type": "Group"}, "web.nodes"),
        ({"status": "FAILED"}, ""),
        ({"status": "COMPLETE", "action": "create"}, "top web"),
    ],
)
def test_resources_are_filtered(api, query, expected):
    rows = api.request_json("GET", "/stacks/a/resources", **query)["resources"]
    assert " ".join(sorted(row["path"] for row in rows)) == expected


def test_a_nested_stack_lists_only_its_own_subtree(api):
    id = show_resource(api, "/stacks/a", "web.nodes")["physical_resource_id"]
    rows = api.request_json("GET", f"/stacks/{id}/resources", nested_depth=1)["resources"]
    assert sorted((row["resource_name"], row["parent_resource"]) for row in rows) == [
        ("0", "nodes"), ("1", "nodes"), ("a", "0"), ("a", "1"),
    ]  # fmt: skip


def test_an_unknown_resource_filter_is_refused(api):
    assert_error(api.get("/stacks/a/resources?colour=red"), 400, "colour")


def test_lists_longer_than_a_page_are_streamed_whole(stoker):
    nothing = {"type": "OS::Heat::None"}
    with stoker.client(unique_name()) as api:
        stack = create_and_wait(
            api, template({f"r{i}": nothing | {"depends_on": ["r0"] * (i > 0)} for i in range(1100)})
        )

        response = api.get(f"{stack}/resources")
        events = api.events(stack)

        rows = response.json()["resources"]
        assert response.headers["Transfer-Encoding"] == "chunked"
        assert len({row["resource_name"] for row in rows}) == len(rows) == 1100
        assert len(rows[0]["required_by"]) == 1099
        assert [event["sequence"] for event in events] == list(range(1, api.show(stack)["sequence"] + 1))
        assert api.events(stack, limit=777) == events[:777]
