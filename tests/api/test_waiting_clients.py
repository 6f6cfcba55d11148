"""heatclient's `--wait` ends on the right operation.

The option calls `poll_for_events`, from a marker that the client takes before it sends its request.
"""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from heatclient.client import Client
from heatclient.common.event_utils import get_events, poll_for_events
from keystoneauth1 import session, token_endpoint

from tests.api.helpers import PAUSE_AT_A, create_and_wait, echo_template, fake_resource
from tests.support.client import template
from tests.support.waiting import WAIT_TIMEOUT_SECONDS


@pytest.fixture
def waiter(api):
    """`waiter(action)` takes the marker now, and returns a function that waits and returns the status."""
    heat = Client("1", api.url, session=session.Session(auth=token_endpoint.Token(api.url, api.token)))

    def begin(action):
        last = [] if action == "CREATE" else get_events(heat, "shop", {"sort_dir": "desc"}, limit=1)

        def wait():
            pool = ThreadPoolExecutor(1)
            marker = last[0].id if last else None
            polling = pool.submit(poll_for_events, heat, "shop", action, 0.02, marker, io.StringIO())
            pool.shutdown(wait=False)
            return polling.result(WAIT_TIMEOUT_SECONDS)[0]

        return wait

    return begin


def test_a_wait_for_a_superseded_create_ends(api, waiter):
    stack = api.create(echo_template(), name="shop", environment=PAUSE_AT_A)
    create, update = waiter("CREATE"), waiter("UPDATE")

    api.update(stack, echo_template())

    assert (create(), update()) == ("CREATE_FAILED", "UPDATE_COMPLETE")


def test_a_wait_for_a_superseded_update_ends(api, waiter):
    stack = create_and_wait(api, name="shop")
    update = waiter("UPDATE")
    api.update(stack, echo_template(), parameters={"value": "new"}, environment=PAUSE_AT_A)

    api.run_action(stack, "cancel_update")

    assert update() == "UPDATE_FAILED"


def test_a_wait_does_not_end_on_the_previous_update(api, waiter):
    stack = create_and_wait(api, name="shop")
    api.update(stack, echo_template(), parameters={"value": "first"}, environment=PAUSE_AT_A)
    update = waiter("UPDATE")

    api.update(stack, echo_template(), parameters={"value": "second"})

    assert update() == "UPDATE_COMPLETE"
    assert api.outputs(stack) == {"out": "second"}


def test_no_final_event_of_an_earlier_update_follows_the_acceptance_of_a_later_one(api):
    """The updates are quick and follow each other at once, so some end just as the next is accepted."""
    stack, accepted = create_and_wait(api), {}
    for number in range(25):
        headers = api.put(stack, json={"template": template({"a": fake_resource(str(number))})}).headers
        accepted[int(headers["Stoker-Operation"])] = int(headers["Stoker-Sequence"])
    api.wait(stack)

    ends = [
        e for e in api.events(stack) if e["kind"] == "stack" and e["resource_status"] == "UPDATE_COMPLETE"
    ]

    assert ends[-1]["operation"] == max(accepted)
    assert all(end["sequence"] <= accepted[end["operation"] + 1] for end in ends[:-1])
