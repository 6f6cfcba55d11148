"""Zaqar's signed URLs, and a queue whose name is taken."""

import uuid

import httpx
import pytest

from stoker_resources.contract import ActionFailed
from tests.cloud.rig import cloud, optional


@pytest.fixture(autouse=True)
def _zaqar():
    cloud.add("zaqar")


async def test_a_signature_lets_a_client_without_a_token_read_a_queue(stack):
    queue = await stack.add("OS::Zaqar::Queue")
    signed = (await stack.add("OS::Zaqar::SignedQueueURL", queue=queue.id, ttl=600)).attributes
    headers = {
        "Client-ID": str(uuid.uuid4()),
        "X-Project-ID": signed["project"],
        "URL-Signature": signed["signature"],
        "URL-Expires": signed["expires"],
        "URL-Methods": ",".join(signed["methods"]),
        "URL-Paths": ",".join(signed["paths"]),
    }
    async with httpx.AsyncClient(timeout=120) as client:
        response = await client.get(optional.SERVICES["zaqar"].url + signed["paths"][0], headers=headers)

    assert (response.status_code, response.json()["messages"]) == (200, [])
    assert f"signature={signed['signature']}" in signed["query_str"]


async def test_a_queue_that_exists_is_not_taken_over(stack):
    await stack.add("OS::Zaqar::Queue", name="jobs")
    with pytest.raises(ActionFailed, match="exists already") as failure:
        await stack.add("OS::Zaqar::Queue", name="jobs")
    assert failure.value.physical_id is None
