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


def is_generated_name(call: Call, name: object) -> bool:
    """Return whether `physical_name` made this name for the generation, perhaps before the resource moved.

    A rename or a move changes the stack's name and the resource's, and only the suffix stays.
    """
    return isinstance(name, str) and name.endswith(f"-{call.token[-12:]}")


def derived_id(*parts: str) -> str:
    """Return a UUID that depends only on `parts`, and does not reveal them."""
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(parts)))
