"""Barbican's payloads, and recovery among secrets that share a name."""

import pytest
from cryptography.hazmat.primitives import serialization

from tests.cloud.rig import cloud


@pytest.fixture(autouse=True)
def _barbican():
    cloud.add("barbican")


async def test_a_payload_is_read_only_if_a_template_asks_for_it(stack):
    secret = await stack.add("OS::Barbican::Secret", payload="123")
    assert secret.attributes["decrypted_payload"] is None
    secret.call.asked = ["decrypted_payload"]
    await secret.run("read")
    assert secret.attributes["decrypted_payload"] == "123"


async def test_an_interrupted_create_does_not_take_a_namesake_with_another_payload(stack, project):
    mine = stack.define("OS::Barbican::Secret", name="password", payload="mine")
    await mine.start("create")
    theirs = project.sdk.key_manager.create_secret(
        name="password", payload="theirs", payload_content_type="text/plain"
    )

    mine.call.attempt, mine.call.asked = 2, ["decrypted_payload"]
    await mine.finish()

    assert mine.id != theirs.secret_ref
    assert mine.attributes["decrypted_payload"] == "mine"


async def test_an_order_gives_a_key_pair_under_its_passphrase(stack):
    order = stack.define(
        "OS::Barbican::Order", type="asymmetric", algorithm="rsa", bit_length=2048, pass_phrase="open sesame"
    )
    order.call.asked = ["private_key", "public_key"]
    await order.run("create")

    private = serialization.load_pem_private_key(order.attributes["private_key"].encode(), b"open sesame")
    assert private.public_key() == serialization.load_pem_public_key(order.attributes["public_key"].encode())
    assert "sesame" not in str(order.attributes)
