"""Names and ids that every attempt of an action works out alike, so that a retry makes no twin."""

from stoker_resources.contract import Call


def physical_name(call: Call) -> str:
    """`STACK-RESOURCE-suffix`, unique to this generation of the resource."""
    return f"{call.stack_name}-{call.name}-{call.token[-12:]}"


def derived_id(*parts: str) -> str:
    """A UUID that depends only on `parts`, and does not give them away."""
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(parts)))
