"""Who is calling: one of Stoker's own tokens, or one that a plug-in knows, such as Keystone's."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, Protocol

from stoker_api.errors import BadRequest, Forbidden, Unauthorized, Unavailable
from stoker_hot.values import JsonMap
from stoker_resources.registry import entry_points
from stoker_store import tokens
from stoker_store.database import Database

GROUP: Final = "stoker.authenticators"
_CACHE_SECONDS: Final = 10.0
_CACHE_ENTRIES: Final = 10_000

log = logging.getLogger(__name__)


class Authenticator(Protocol):
    """An entry point of `GROUP` takes the environment, and gives one of these, or None if it is off."""

    async def authenticate(self, token: str) -> JsonMap | None:
        """`project`, `user` and `roles`; None for a token that it does not accept. `OSError` means 503."""

    async def credentials(self, token: str, stored: JsonMap | None) -> JsonMap | None:
        """What a stack's work may use in the token's place; None keeps `stored`. `ValueError` means 400."""


@dataclass(frozen=True, slots=True)
class Caller:
    project: str
    role: str
    user: str
    token: str = field(repr=False)
    authenticator: Authenticator | None = None

    def may(self, role: str) -> bool:
        return tokens.ROLES.index(self.role) >= tokens.ROLES.index(role)

    async def credentials(self, stored: JsonMap | None) -> JsonMap | None:
        if self.authenticator is None:
            return None
        try:
            return await self.authenticator.credentials(self.token, stored)
        except ValueError as error:
            raise BadRequest(str(error), "MissingCredentialError") from None
        except OSError as error:
            raise _away(error) from None


class Gate:
    """Stoker's own tokens are looked up each time, so that revoking one takes effect at once."""

    def __init__(self, database: Database, authenticators: Sequence[Authenticator]) -> None:
        self._database = database
        self._authenticators = authenticators
        self._known: dict[str, tuple[float, Caller]] = {}

    async def admit(self, token: str | None) -> Caller:
        if not token:
            raise Unauthorized("This request needs a token in its X-Auth-Token header.")
        if token.startswith(tokens.PREFIX):
            if own := await tokens.identify(self._database, token):
                return Caller(own.project, own.role, own.name or own.id, token)
        elif caller := await self._ask_plug_ins(token):
            return caller
        raise Unauthorized("The token is unknown, has expired or was revoked.")

    async def _ask_plug_ins(self, token: str) -> Caller | None:
        until, caller = self._known.get(token, (0.0, None))
        if until > time.monotonic():
            return caller
        for authenticator in self._authenticators:
            try:
                found = await authenticator.authenticate(token)
            except OSError as error:
                raise _away(error) from None
            if found is not None:
                caller = Caller(found["project"], _role(found["roles"]), found["user"], token, authenticator)
                if len(self._known) >= _CACHE_ENTRIES:
                    self._known.clear()
                self._known[token] = (time.monotonic() + _CACHE_SECONDS, caller)
                return caller
        return None


def load_authenticators() -> list[Authenticator]:
    made = (entry.load()(os.environ) for entry in sorted(entry_points(GROUP)))
    return [authenticator for authenticator in made if authenticator is not None]


def _role(roles: Sequence[str]) -> str:
    for role in reversed(tokens.ROLES):
        if role in roles:
            return role
    raise Forbidden(f"The token has none of the roles {', '.join(tokens.ROLES)} in its project.")


def _away(error: OSError) -> Unavailable:
    log.warning("The identity service did not answer: %s", type(error).__name__)
    return Unavailable("The identity service did not answer. Try again shortly.")
