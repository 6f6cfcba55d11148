"""Finds, creates and deletes the Keystone trusts with which executors act for users.

Every method blocks. It raises `OSError` if Keystone is unavailable.
"""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

from stoker_hot.values import JsonMap
from stoker_openstack import auth
from stoker_openstack.service import quoted

if TYPE_CHECKING:
    from openstack.config.cloud_region import CloudRegion

DELEGATED_ROLES_OPTION = "STOKER_KEYSTONE_DELEGATED_ROLES"
_PATH = "/OS-TRUST/trusts"


class Trusts:
    """The trusts whose trustee is Stoker's user. One trust serves all of a user's stacks in a project.

    `request` sends a request to Keystone, as Stoker's user unless it is given a token. `delegated_roles` are
    the names of the roles that a trust may carry; with none, it carries all roles of the user's token.

    A trust allows redelegation, because Aodh, Magnum and other services create their own trusts from the
    token of a request.
    """

    def __init__(
        self, region: "CloudRegion", request: Callable[..., Any], delegated_roles: Collection[str]
    ) -> None:
        self._region, self._request, self._delegated_roles = region, request, delegated_roles

    def find_or_create(self, token: str, token_info: JsonMap, stored_id: str | None) -> str:
        """Return the id of a trust from the token's user, or raise `ValueError` if none can be had."""
        parties = {
            "trustor_user_id": token_info["user"]["id"],
            "trustee_user_id": self._region.get_session().get_user_id(),
            "project_id": token_info["project"]["id"],
            "impersonation": True,
        }
        held, wanted = {role["id"] for role in token_info["roles"]}, self._roles_to_delegate(token_info)

        def first_usable(trust_ids: Iterable[str | None], must_have: set[str]) -> str | None:
            for trust_id in filter(None, trust_ids):
                roles = self._role_ids(trust_id, parties, redelegable=bool(must_have))
                if roles and must_have <= roles <= (wanted if must_have else held):
                    return trust_id
            return None

        if found := first_usable([stored_id], wanted) or first_usable(self._listed(parties, token), wanted):
            return found
        request = {
            "trust": parties | {"roles": [{"id": role} for role in wanted], "allow_redelegation": True}
        }
        response = self._request("POST", _PATH, token, json=request)
        if response.status_code == 201:
            return str(response.json()["trust"]["id"])
        # Such a token, as from an application credential, may use a trust that gives no more than it has.
        if found := first_usable([stored_id], set()) or first_usable(self._listed(parties, None), set()):
            return found
        raise ValueError(
            "Keystone would not let this token delegate its roles to Stoker, and its user has no earlier "
            "trust that it could use. Create or update any stack of this project with a password first. "
            f"Keystone said: {response.json().get('error', {}).get('message')}"
        )

    def delete(self, trust_id: str) -> None:
        """Delete a trust, as its trustor.

        One that can no longer be used to log in is left. So is one from which a service has made its own
        trust, since Keystone would delete that trust too.
        """
        from keystoneauth1 import exceptions

        try:
            session = auth.as_trustee(self._region, trust_id).get_session()
            token, trustor = session.get_token(), session.get_user_id()
        except (exceptions.Unauthorized, exceptions.Forbidden, exceptions.NotFound):
            self._request("GET", f"{_PATH}/{quoted(trust_id)}")  # Raises if Stoker itself cannot log in.
            return
        except exceptions.ClientException as error:
            raise OSError(f"Keystone cannot be used: {error}") from None
        listed = self._request("GET", _PATH, token, params={"trustor_user_id": trustor}).json()
        if all(trust.get("redelegated_trust_id") != trust_id for trust in listed.get("trusts", ())):
            self._request("DELETE", f"{_PATH}/{quoted(trust_id)}", token)

    def _roles_to_delegate(self, token_info: JsonMap) -> set[str]:
        allowed = self._delegated_roles
        ids = {role["id"] for role in token_info["roles"] if not allowed or role["name"].lower() in allowed}
        if not ids:
            raise ValueError(
                f"The token has none of the roles that Stoker acts with: {', '.join(sorted(allowed))}."
            )
        return ids

    def _listed(self, parties: JsonMap, token: str | None) -> list[str]:
        """Return the ids of the trusts between the parties, listed with the token or else as the trustee."""
        party = "trustor_user_id" if token else "trustee_user_id"
        trusts = self._request("GET", _PATH, token, params={party: parties[party]}).json().get("trusts", ())
        return [trust["id"] for trust in trusts if parties.items() <= trust.items()]

    def _role_ids(self, trust_id: str, parties: JsonMap, *, redelegable: bool) -> set[str]:
        """Return the roles of a trust, or none unless it is between the parties and never runs out."""
        trust = self._request("GET", f"{_PATH}/{quoted(trust_id)}").json().get("trust", {})
        if not parties.items() <= trust.items() or trust["expires_at"] or trust["remaining_uses"] is not None:
            return set()
        if redelegable and not trust.get("redelegation_count"):
            return set()
        return {role["id"] for role in trust["roles"]}
