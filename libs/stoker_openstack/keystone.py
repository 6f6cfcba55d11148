"""The `stoker.authenticators` entry point: validates and issues Keystone tokens, and manages trusts.

A trust lets executors act for a user after the user's token has expired.
"""

import re
from collections.abc import Mapping
from typing import Any

from stoker_hot.values import JsonMap
from stoker_openstack import auth
from stoker_openstack.apis import KEYSTONE
from stoker_openstack.connection import endpoint, run_in_thread
from stoker_openstack.trusts import DELEGATED_ROLES_OPTION, Trusts

ROLES_OPTION = "STOKER_KEYSTONE_ROLES"
_DEFAULT_ROLES = "admin=admin,member=member,_member_=member,reader=reader"
_STOKER_ROLES = ("admin", "member", "reader")
_LONGEST_TOKEN = 8192


def authenticator(options: Mapping[str, str]) -> "KeystoneAuthenticator | None":
    """Return the authenticator if the environment names Stoker's Keystone user, and otherwise None."""
    if not (name := options.get(auth.SERVICE_CLOUD_VARIABLE)):
        return None
    roles = options.get(ROLES_OPTION) or _DEFAULT_ROLES
    return KeystoneAuthenticator(name, roles, options.get(DELEGATED_ROLES_OPTION, ""))


class KeystoneAuthenticator:
    """Authenticates API requests with Keystone, logged in as the `clouds.yaml` entry `entry`."""

    def __init__(self, entry: str, roles: str = _DEFAULT_ROLES, delegated_roles: str = "") -> None:
        pairs = (pair.partition("=") for pair in roles.split(","))
        self._roles = {
            keystone_role.strip().lower(): stoker_role.strip() for keystone_role, _, stoker_role in pairs
        }
        if not set(self._roles.values()) <= set(_STOKER_ROLES):
            raise ValueError(
                f"{ROLES_OPTION} takes pairs such as member=member, each ending in admin, member or reader."
            )
        self.region = auth.load_region(entry)
        self._session: Any = self.region.get_session()
        delegated = {name.strip().lower() for name in delegated_roles.split(",")} - {""}
        self._trusts = Trusts(self.region, self._request, delegated)

    def _request(self, method: str, path: str, token: str | None = None, **options: Any) -> Any:
        """Send a request as Stoker's own user, or with `token`.

        Raise `OSError` if Keystone is unavailable.
        """
        from keystoneauth1.exceptions import ClientException

        try:
            url = endpoint(self.region, KEYSTONE) + path
            options.setdefault("authenticated", not token)
            if token:
                options["headers"] = {"X-Auth-Token": token}
            response = self._session.request(url, method, raise_exc=False, log=False, **options)
        except ClientException as error:
            raise OSError(f"Keystone cannot be used: {error}") from None
        if response.status_code >= 500 or response.status_code == 429:
            raise OSError(f"Keystone answered {response.status_code}")
        return response

    def validate_token(self, token: str, *, catalog: bool = False) -> JsonMap | None:
        """Return Keystone's description of a token, or None unless it is valid and scoped to a project."""
        if not (token.isascii() and token.isprintable() and len(token) <= _LONGEST_TOKEN) or " " in token:
            return None
        path = "/auth/tokens" if catalog else "/auth/tokens?nocatalog"
        response = self._request("GET", path, headers={"X-Subject-Token": token})
        if response.status_code in (401, 403):
            raise OSError("Keystone does not let Stoker's user validate tokens: give it the role `service`.")
        token_info = response.json()["token"] if response.status_code == 200 else {}
        # An application credential's access rules are for each service to enforce, and Stoker does not.
        limited = token_info.get("application_credential", {}).get("access_rules") is not None
        return token_info if "project" in token_info and not limited else None

    async def authenticate(self, token: str) -> JsonMap | None:
        """Return the token's project, user and Stoker roles, or None if the token is not accepted."""
        if (token_info := await run_in_thread(lambda: self.validate_token(token))) is None:
            return None
        roles = {self._roles.get(role["name"].lower()) for role in token_info["roles"]}
        # Heat's default rule. Keystone omits the flag if it has no admin project, and every project counts.
        if "admin" in roles and not token_info.get("is_admin_project", True):
            roles = roles - {"admin"} | {"member"}
        names = [role for role in _STOKER_ROLES if role in roles]
        return {"project": token_info["project"]["id"], "user": token_info["user"]["name"], "roles": names}

    async def credentials(self, token: str, stored: JsonMap | None) -> JsonMap | None:
        """Return the credentials to store for a stack, or None if `stored` is up to date.

        They are always the caller's own, so that no template runs with another user's rights.
        """

        def find_trust() -> str:
            if (token_info := self.validate_token(token)) is None:
                raise ValueError("The token has expired.")
            return self._trusts.find_or_create(token, token_info, (stored or {}).get("trust_id"))

        found = {"version": 1, "trust_id": await run_in_thread(find_trust)}
        return None if found == stored else found

    async def release(self, credentials: JsonMap) -> None:
        """Delete the trust, which no stack uses any longer."""
        if trust_id := credentials.get("trust_id"):
            await run_in_thread(lambda: self._trusts.delete(trust_id))

    async def sign_in(self, fields: Mapping[str, str]) -> str:
        """Return a token for a password or an application credential, or raise `ValueError`."""
        body = {"auth": _login(fields)}
        response = await run_in_thread(
            lambda: self._request("POST", "/auth/tokens?nocatalog", json=body, authenticated=False)
        )
        if response.status_code != 201:
            raise ValueError("Keystone did not accept these credentials for this project.")
        if "project" not in response.json()["token"]:
            raise ValueError("This user has no default project. Name a project.")
        if response.json()["token"].get("application_credential", {}).get("access_rules") is not None:
            raise ValueError("Stoker does not accept an application credential that has access rules.")
        return str(response.headers["X-Subject-Token"])


def _login(fields: Mapping[str, str]) -> JsonMap:
    """Return the `auth` of Keystone's request for a token."""
    if credential_id := fields.get("credential_id"):
        credential = {"id": credential_id, "secret": fields["secret"]}
        return {"identity": {"methods": ["application_credential"], "application_credential": credential}}
    domain = fields.get("domain") or "Default"
    user = {"name": fields["user"], "domain": {"name": domain}, "password": fields["secret"]}
    login: JsonMap = {"identity": {"methods": ["password"], "password": {"user": user}}}
    if project := fields.get("project"):
        by_name = {"name": project, "domain": {"name": fields.get("project_domain") or domain}}
        login["scope"] = {"project": {"id": project} if re.fullmatch("[0-9a-f]{32}", project) else by_name}
    return login
