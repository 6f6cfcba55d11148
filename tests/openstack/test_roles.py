"""Which Stoker role a Keystone token gives."""

import pytest

from stoker_openstack import auth
from stoker_openstack.keystone import KeystoneAuthenticator


@pytest.mark.parametrize(
    ("keystone_roles", "flag", "expected"),
    [
        (["admin"], {"is_admin_project": True}, ["admin"]),
        (["admin"], {}, ["admin"]),
        (["admin"], {"is_admin_project": False}, ["member"]),
        (["Admin", "member", "reader"], {"is_admin_project": False}, ["member", "reader"]),
        (["reader"], {"is_admin_project": True}, ["reader"]),
    ],
)
async def test_only_an_admin_of_the_admin_project_is_stokers_admin(
    monkeypatch, keystone_roles, flag, expected
):
    class Region:
        def get_session(self):
            return None

    monkeypatch.setattr(auth, "load_region", lambda _: Region())
    authenticator = KeystoneAuthenticator("stoker")
    token = {"project": {"id": "p"}, "user": {"name": "u"}, "roles": [{"name": n} for n in keystone_roles]}
    monkeypatch.setattr(authenticator, "validate_token", lambda _: token | flag)

    assert await authenticator.authenticate("token") == {"project": "p", "user": "u", "roles": expected}
