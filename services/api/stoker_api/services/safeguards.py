"""Turns a root stack's protection, and its need for approval, on and off."""

from typing import Final

from stoker_api.auth import Caller
from stoker_api.schemas.responses.plans import SafeguardsResponse
from stoker_api.services.context import ApiContext
from stoker_api.services.safeguard_rules import NeedsPlan, require_format_2, require_root
from stoker_api.services.transactions import command_transaction, require_not_deleting
from stoker_store.api.safeguards import Safeguard, set_safeguard
from stoker_store.api.stacks import StackView

_NOUNS: Final[dict[Safeguard, str]] = {
    "protected": "Protection",
    "requires_approval": "The need for approval",
}
_AUDIT_ACTIONS: Final[dict[Safeguard, str]] = {
    "protected": "stack.protect",
    "requires_approval": "stack.require_approval",
}


async def change(
    context: ApiContext, caller: Caller, stack: StackView, safeguard: Safeguard, is_on: bool
) -> SafeguardsResponse:
    """Store a safeguard. While the stack needs approval, only an admin turns one off without a plan."""
    require_root(stack, _NOUNS[safeguard])
    require_format_2(context.db.vault, _NOUNS[safeguard])
    async with command_transaction(context, caller, root_id=stack.root_id, stack_id=stack.id) as transaction:
        stack = transaction.stack
        if is_on:
            require_not_deleting(stack, "given a safeguard")
        elif getattr(stack, safeguard) and stack.requires_approval and not caller.has_role("admin"):
            raise NeedsPlan(stack=stack, lifts=safeguard)
        await set_safeguard(transaction.connection, stack.root_id, safeguard, is_on)
        await transaction.record(_AUDIT_ACTIONS[safeguard], {"enabled": is_on})
    setattr(stack, safeguard, is_on)
    return {"protected": stack.protected, "requires_approval": stack.requires_approval}
