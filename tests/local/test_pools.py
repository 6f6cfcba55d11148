"""Which pools `stoker up` serves when the operator names none."""

from stoker_api import auth
from stoker_cli.local.supervisor import default_embedded_pools


def test_the_local_types_are_on_for_a_single_user(monkeypatch):
    monkeypatch.setattr(auth, "load_authenticators", list)
    assert "local" in default_embedded_pools()


def test_the_local_types_are_off_when_an_identity_service_admits_other_users(monkeypatch):
    monkeypatch.setattr(auth, "load_authenticators", lambda: [object()])
    assert default_embedded_pools() == ("default",)
