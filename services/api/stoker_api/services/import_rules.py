"""What an imported stack may do, and whose credentials it may use."""

from dataclasses import replace
from typing import Final

from stoker_api.auth import Caller
from stoker_api.errors import Conflict, NotSupported, quoted
from stoker_converge.model import commands
from stoker_store.api.stacks import StackView

NEEDS_CREDENTIALS: Final = (
    "The stack was imported without its owner's credentials, so it cannot scale or repair"
    " until a member of its project checks or updates it."
)
_CHANGE_NO_OBJECT: Final = (
    commands.AdoptStack, commands.AbandonStack, commands.CancelOperation, commands.RecordSignal
)  # fmt: skip


def without_operator_credentials(caller: Caller) -> Caller:
    """Return the caller as one whose cloud credentials are neither stored nor used, if it is an admin."""
    return replace(caller, authenticator=None) if caller.has_role("admin") else caller


def gives_credentials(caller: Caller, stack: StackView) -> bool:
    """Return whether an operation stores the caller's credentials with the stack.

    An imported stack takes an admin's only if the admin owns it. If Heat named no owner, the first user of
    the project who runs an operation counts as the owner.
    """
    if caller.authenticator is None:
        return False
    if stack.origin is None or not caller.has_role("admin"):
        return True
    return stack.username == caller.user or (stack.username is None and stack.needs_credentials)


def require_allowed(stack: StackView, request: commands.CommandRequest, *, has_new_credentials: bool) -> None:
    """Refuse a command that an imported stack is not ready for."""
    if stack.origin is None or isinstance(request, _CHANGE_NO_OBJECT):
        return
    if stack.import_state in ("copied", "abandoned"):
        raise Conflict(
            f"The import of {quoted(stack.name)} has not been verified, and Heat still owns its objects."
            " Run `stoker import` again, or abandon the stack."
        )
    if stack.needs_credentials and not has_new_credentials:
        raise NotSupported(NEEDS_CREDENTIALS, "MissingCredentialError")
