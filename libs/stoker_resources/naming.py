"""Deterministic names and ids for the objects that a type creates.

Every attempt of an action computes the same result, so a retry finds the earlier object and creates no
duplicate.
"""

from stoker_resources.contract import Call


def physical_name(call: Call) -> str:
    """Return a default name for the resource's object: `STACK-RESOURCE-suffix`.

    The suffix comes from the create token, so a replacement gets another name.
    """
    return f"{call.stack_name}-{call.name}-{call.token[-12:]}"


def derived_id(*parts: str) -> str:
    """Return a UUID that depends only on `parts`, and does not reveal them."""
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(parts)))
