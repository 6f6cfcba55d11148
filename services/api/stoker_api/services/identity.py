"""Obtains credentials for stacks, releases those that are unused, and signs people in."""

import asyncio
import logging
from typing import Final

import msgspec

from stoker_api.auth import Caller, ReleasesCredentials, SignsIn, identity_service_unavailable
from stoker_api.errors import BadRequest, NotSupported, Unauthorized, Unavailable
from stoker_api.schemas.requests import SignInRequest
from stoker_api.services.context import ApiContext
from stoker_hot.values import JsonMap
from stoker_store.core import credentials as store
from stoker_store.core.database import UNAVAILABLE
from stoker_store.formats.errors import StorageError

_SIGN_IN_WAIT_SECONDS: Final = 10

log = logging.getLogger(__name__)


async def credentials_to_store(context: ApiContext, caller: Caller, stored: JsonMap | None) -> JsonMap | None:
    """Return the caller's credentials for a stack, or None to keep the stored ones."""
    credentials = await caller.credentials(stored)
    if credentials is None or not isinstance(caller.authenticator, ReleasesCredentials):
        return credentials
    # Credentials that were not on record may just have been released, so they are obtained again.
    while credentials is not None:
        async with context.db.connection() as connection:
            if await store.note_issued(connection, context.db.vault, caller.project, credentials):
                break
        credentials = await caller.credentials(stored)
    return credentials


async def release_unused(context: ApiContext) -> None:
    """Keep releasing the credentials that no stack uses. Any number of API processes may run this."""
    plug_ins: list[ReleasesCredentials] = [
        each for each in context.token_verifier.authenticators if isinstance(each, ReleasesCredentials)
    ]
    while plug_ins:
        await asyncio.sleep(context.settings.retention_seconds)
        try:
            while await _examine_one(context, plug_ins):
                pass
        except (OSError, StorageError, *UNAVAILABLE) as error:
            log.warning("Unused credentials could not be released: %s", str(error) or type(error).__name__)


async def _examine_one(context: ApiContext, plug_ins: list[ReleasesCredentials]) -> bool:
    """Release one record's credentials if they are unused. Return whether any record was due."""
    vault, min_seconds = context.db.vault, context.settings.keep_credentials_seconds
    async with context.db.transaction() as connection:
        issued = await store.lock_oldest_issued(connection, vault, min_seconds)
        if issued is not None and not await store.is_in_use(connection, vault, issued):
            for plug_in in plug_ins:
                await plug_in.release(issued.credentials)
            await store.forget_issued(connection, issued)
    return issued is not None


def sign_in_service(context: ApiContext) -> SignsIn | None:
    """Return the plug-in that issues tokens, if there is one."""
    return next((each for each in context.token_verifier.authenticators if isinstance(each, SignsIn)), None)


async def sign_in(context: ApiContext, request: SignInRequest) -> str:
    """Exchange a password or an application credential for a token of the identity service."""
    if (service := sign_in_service(context)) is None:
        raise NotSupported("This server has no identity service. Use a token.")
    if bool(request.user) == bool(request.credential_id):
        raise BadRequest("Give either user or credential_id.")
    try:
        async with asyncio.timeout(_SIGN_IN_WAIT_SECONDS):
            await context.sign_ins.acquire()
    except TimeoutError:
        raise Unavailable("Too many people are signing in. Try again shortly.") from None
    try:
        return await service.sign_in(msgspec.structs.asdict(request))
    except ValueError as error:
        raise Unauthorized(str(error)) from None
    except OSError as error:
        raise identity_service_unavailable(error) from None
    finally:
        context.sign_ins.release()
