"""The `stoker.authenticators` entry point: Keystone's tokens, and trusts for the work that outlives them."""

from collections.abc import Mapping
from typing import Any

from stoker_hot.values import JsonMap
from stoker_openstack import login
from stoker_openstack.client import endpoint, off_loop

ROLES_OPTION = "STOKER_KEYSTONE_ROLES"
_DEFAULT_ROLES = "admin=admin,member=member,_member_=member,reader=reader"
_STOKERS_ROLES = ("admin", "member", "reader")
_LONGEST_TOKEN = 8192


def authenticator(options: Mapping[str, str]) -> "Keystone | None":
    name = options.get(login.SERVICE_ENTRY)
    return Keystone(name, options.get(ROLES_OPTION) or _DEFAULT_ROLES) if name else None


class Keystone:
    def __init__(self, entry: str, roles: str = _DEFAULT_ROLES) -> None:
        pairs = (pair.partition("=") for pair in roles.split(","))
        self._roles = {theirs.strip().lower(): ours.strip() for theirs, _, ours in pairs}
        if not set(self._roles.values()) <= set(_STOKERS_ROLES):
            raise ValueError(
                f"{ROLES_OPTION} takes pairs such as member=member, each ending in admin, member or reader."
            )
        self.region = login.entry(entry)
        self._session: Any = self.region.get_session()

    def _ask(self, method: str, path: str, token: str | None = None, **more: Any) -> Any:
        """As Stoker's own user, or as the holder of `token`. Keystone being away is an `OSError`."""
        from keystoneauth1.exceptions import ClientException

        try:
            url = endpoint(self.region, "identity") + path
            more["authenticated"] = not token
            if token:
                more["headers"] = {"X-Auth-Token": token}
            response = self._session.request(url, method, raise_exc=False, log=False, **more)
        except ClientException as error:
            raise OSError(f"Keystone cannot be used: {error}") from None
        if response.status_code >= 500 or response.status_code == 429:
            raise OSError(f"Keystone answered {response.status_code}")
        return response

    def describe(self, token: str, *, catalog: bool = False) -> JsonMap | None:
        """What Keystone says of a token, if it is valid and for a project."""
        if not (token.isascii() and token.isprintable() and len(token) <= _LONGEST_TOKEN) or " " in token:
            return None
        path = "/auth/tokens" if catalog else "/auth/tokens?nocatalog"
        response = self._ask("GET", path, headers={"X-Subject-Token": token})
        if response.status_code in (401, 403):
            raise OSError("Keystone does not let Stoker's user validate tokens: give it the role `service`.")
        described = response.json()["token"] if response.status_code == 200 else {}
        # An application credential's access rules are for each service to enforce, and Stoker does not.
        limited = described.get("application_credential", {}).get("access_rules") is not None
        return described if "project" in described and not limited else None

    async def authenticate(self, token: str) -> JsonMap | None:
        if (described := await off_loop(lambda: self.describe(token))) is None:
            return None
        roles = {self._roles.get(role["name"].lower()) for role in described["roles"]}
        names = [role for role in _STOKERS_ROLES if role in roles]
        return {"project": described["project"]["id"], "user": described["user"]["name"], "roles": names}

    async def credentials(self, token: str, stored: JsonMap | None) -> JsonMap | None:
        """Always the caller's own, so that nobody's template runs with another user's rights."""
        found = {"version": 1, "trust_id": await off_loop(lambda: self._trust(token))}
        return None if found == stored else found

    def _trust(self, token: str) -> str:
        """One trust serves all of a user's stacks in a project, so deleted stacks leave none behind."""
        if (described := self.describe(token)) is None:
            raise ValueError("The token has expired.")
        terms = {
            "trustor_user_id": described["user"]["id"],
            "trustee_user_id": self._session.get_user_id(),
            "project_id": described["project"]["id"],
            "impersonation": True,
        }
        roles = {role["id"] for role in described["roles"]}
        listed = self._ask(
            "GET", "/OS-TRUST/trusts", token, params={"trustor_user_id": terms["trustor_user_id"]}
        )
        for trust in listed.json().get("trusts", ()):
            lasts = not trust["expires_at"] and trust["remaining_uses"] is None
            if lasts and terms.items() <= trust.items() and self._roles_of(trust) == roles:
                return str(trust["id"])
        request = {"trust": terms | {"roles": [{"id": role} for role in roles]}}
        response = self._ask("POST", "/OS-TRUST/trusts", token, json=request)
        if response.status_code != 201:
            cause = response.json().get("error", {}).get("message")
            raise ValueError(f"Keystone would not let this token delegate its roles to Stoker: {cause}")
        return str(response.json()["trust"]["id"])

    def _roles_of(self, trust: JsonMap) -> set[str]:
        shown = self._ask("GET", f"/OS-TRUST/trusts/{trust['id']}").json()
        return {role["id"] for role in shown.get("trust", {}).get("roles", ())}
