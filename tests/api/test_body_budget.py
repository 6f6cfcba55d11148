"""Stalled and concurrent uploads."""

import asyncio
import json
import socket

import pytest

from stoker_api.body_budget import BodyBudget
from tests.support.client import template
from tests.support.servers import new_database
from tests.support.stokers import in_process


async def waiting_reservation(budget, project, size):
    reservation = asyncio.create_task(budget.reserve(project, size))
    await asyncio.sleep(0)
    assert not reservation.done()
    return reservation


async def test_a_project_over_its_budget_waits_in_order_while_others_go_on():
    budget = BodyBudget(100)
    await budget.reserve("a", 60)
    large, small = await waiting_reservation(budget, "a", 100), await waiting_reservation(budget, "a", 10)
    await budget.reserve("b", 500)

    budget.release("a", 60)
    await large
    assert not small.done()
    budget.release("a", 100)
    await small


@pytest.mark.parametrize("admitted", [False, True])
async def test_a_cancelled_request_keeps_no_part_of_the_budget(admitted):
    budget = BodyBudget(100)
    await budget.reserve("a", 60)
    cancelled = await waiting_reservation(budget, "a", 60)
    cancelled.cancel()
    if not admitted:
        await asyncio.wait([cancelled])
    budget.release("a", 60)

    await asyncio.wait_for(budget.reserve("a", 100), 60)


def test_stalled_uploads_time_out_and_give_their_budget_back(postgres_url):
    limits = {"body_timeout_seconds": 0.5, "max_project_body_bytes": 200_000}
    with new_database(postgres_url) as url, in_process(url, ("api",), **limits) as stoker:
        api = stoker.api
        head = (
            f"POST /v1/{api.project}/stacks HTTP/1.1\r\nHost: stoker\r\nX-Auth-Token: {api.token}\r\n"
            "Content-Length: 200000\r\n\r\n"
        )
        uploads = [socket.create_connection(("127.0.0.1", stoker.settings.port), 60) for _ in range(8)]
        for upload in uploads:
            upload.sendall(head.encode() + b" " * 70_000)
        statuses = set()
        for upload in uploads:
            with upload:
                statuses.add(int(upload.recv(1000).split()[1]))
        assert statuses == {408, 503}

        body = json.dumps({"template": template()}) + " " * 150_000
        assert [api.post("/validate", content=body).status_code for _ in range(2)] == [200, 200]
