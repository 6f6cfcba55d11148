"""Identifies the caller from one of Stoker's own tokens, or from a plug-in's, such as Keystone's.

The protocols are public: plug-ins import them from this module.
"""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Protocol, runtime_checkable

from stoker_api.errors import BadRequest, Forbidden, Unauthorized, Unavailable, quoted
from stoker_hot.values import JsonMap
from stoker_resources.registry import entry_points
from stoker_runtime.audit import Actor, RequestSource
from stoker_store.api import tokens
from stoker_store.core.database import Database

GROUP: Final = "stoker.authenticators"
_CACHE_SECONDS: Final = 10.0
_CACHE_ENTRIES: Final = 10_000

log = logging.getLogger(__name__)


class Authenticator(Protocol):
    """Verifies the tokens of an external identity service.

    An entry point in `GROUP` is a function that takes the environment variables. The function returns an
    authenticator, or None if the plug-in is not configured.
    """

    async def authenticate(self, token: str) -> JsonMap | None:
        """Return the token's `project`, `user` and `roles`, or None if the token is not accepted.

        Raise `OSError` if the identity service is unreachable; the client then gets a 503.
        """

    async def credentials(self, token: str, stored: JsonMap | None) -> JsonMap | None:
        """Return the credentials that a stack's tasks use in place of the token, or None to keep `stored`.

        Raise `ValueError` if the token cannot be delegated; the client then gets a 400.
        """


@runtime_checkable
class ReleasesCredentials(Protocol):
    """An authenticator that revokes credentials which no stack uses any longer."""

    async def release(self, credentials: JsonMap) -> None:
        """Revoke a result of `credentials`, unless it is another plug-in's. An `OSError` repeats it."""


@runtime_checkable
class SignsIn(Protocol):
    """An authenticator that issues tokens, so that people can sign in to the dashboard."""

    async def sign_in(self, fields: Mapping[str, str]) -> str:
        """Return a token for the given fields of a `SignInRequest`.

        Raise `ValueError` if they are refused, and `OSError` if the identity service is unreachable.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """The sender of a request, and the project in which the request acts."""

    project: str
    role: str
    user: str
    token: str = field(repr=False)
    actor: Actor
    """Who was authenticated, for the audit trail. It stays the same in whichever project the request acts."""
    source: RequestSource = field(default_factory=RequestSource)
    authenticator: Authenticator | None = None
    """The plug-in that accepted the token. None for Stoker's own tokens."""
    trace: str | None = None
    """The request's trace context, which is stored with its command."""

    @property
    def has_cloud_token(self) -> bool:
        """Whether the token is an identity service's, and not one of Stoker's own."""
        return bool(self.token) and not self.token.startswith(tokens.PREFIX)

    def has_role(self, role: str) -> bool:
        """Return whether the caller has this role or a higher one."""
        return tokens.ROLES.index(self.role) >= tokens.ROLES.index(role)

    def authorize(self, role: str, project: str | None) -> "Caller":
        """Check the role and the project, and return the caller as acting in that project.

        Only an admin may act in another project. The admin's cloud credentials are for the admin's own
        project, so the returned caller then has no authenticator that could store them.
        """
        caller = self
        if project is not None and project != self.project:
            if not self.has_role("admin"):
                raise Forbidden(f"The token belongs to the project {quoted(self.project)}, not to this one.")
            caller = replace(self, project=project, authenticator=None)
        if not caller.has_role(role):
            raise Forbidden(f"This request needs the role {role}, and the token has {caller.role}.")
        return caller

    def in_own_project(self) -> "Caller":
        """Return the caller as acting in the project of its token."""
        return replace(self, project=self.actor.project)

    async def credentials(self, stored: JsonMap | None) -> JsonMap | None:
        """Return new credentials to store with a stack, or None to keep the stored ones."""
        if self.authenticator is None:
            return None
        try:
            return await self.authenticator.credentials(self.token, stored)
        except ValueError as error:
            raise BadRequest(str(error), "MissingCredentialError") from None
        except OSError as error:
            raise identity_service_unavailable(error) from None


class TokenVerifier:
    """Turns a token into a `Caller`.

    A plug-in's result is cached briefly. Stoker's own tokens are looked up on every request, so that
    revoking one takes effect at once.
    """

    def __init__(self, database: Database, authenticators: Sequence[Authenticator]) -> None:
        self._database = database
        self.authenticators = authenticators
        self._cache: dict[str, tuple[float, Caller]] = {}

    async def verify(self, token: str | None) -> Caller:
        """Return the token's caller, or raise `Unauthorized`."""
        if not token:
            raise Unauthorized("This request needs a token in its X-Auth-Token header.")
        if token.startswith(tokens.PREFIX):
            if stored := await tokens.identify(self._database, token):
                actor = Actor(
                    user=stored.name or stored.id,
                    project=stored.project,
                    authentication="token",
                    roles=(stored.role,),
                    token_id=stored.id,
                )
                return Caller(
                    project=actor.project, role=stored.role, user=actor.user, token=token, actor=actor
                )
        elif caller := await self._verify_with_plug_ins(token):
            return caller
        raise Unauthorized("The token is unknown, has expired or was revoked.")

    async def _verify_with_plug_ins(self, token: str) -> Caller | None:
        expires_at, caller = self._cache.get(token, (0.0, None))
        if expires_at > time.monotonic():
            return caller
        for authenticator in self.authenticators:
            try:
                identity = await authenticator.authenticate(token)
            except OSError as error:
                raise identity_service_unavailable(error) from None
            if identity is not None:
                caller = Caller(
                    project=identity["project"],
                    role=_highest_role(identity["roles"]),
                    user=identity["user"],
                    token=token,
                    actor=Actor(
                        user=identity["user"],
                        project=identity["project"],
                        authentication="identity_service",
                        roles=tuple(sorted(identity["roles"])),
                    ),
                    authenticator=authenticator,
                )
                if len(self._cache) >= _CACHE_ENTRIES:
                    self._cache.clear()
                self._cache[token] = (time.monotonic() + _CACHE_SECONDS, caller)
                return caller
        return None


def load_authenticators() -> list[Authenticator]:
    """Return the authenticators of the installed plug-ins that are configured."""
    loaded = (entry.load()(os.environ) for entry in sorted(entry_points(GROUP)))
    return [authenticator for authenticator in loaded if authenticator is not None]


def _highest_role(roles: Sequence[str]) -> str:
    """Return the highest of Stoker's roles among a plug-in's roles, or raise `Forbidden`."""
    for role in reversed(tokens.ROLES):
        if role in roles:
            return role
    raise Forbidden(f"The token has none of the roles {', '.join(tokens.ROLES)} in its project.")


def identity_service_unavailable(error: OSError) -> Unavailable:
    """Log why the identity service cannot be used, and return the error for the client."""
    log.warning("The identity service did not answer: %s", str(error) or type(error).__name__)
    return Unavailable("The identity service did not answer. Try again shortly.")
