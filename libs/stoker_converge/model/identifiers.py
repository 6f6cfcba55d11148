"""Derives the ids that leave Stoker: create tokens, action ids and event ids.

Rows and tasks are numbered by a counter in the database, and restoring a backup turns that counter back.
So a random salt, which the planner draws each time it loads a tree, goes into every token. Rows from
storage format 1 have the empty salt.
"""

import hashlib


def derive_token(root_id: str, number: int, salt: str) -> str:
    """Return a UUID for the row or task with this number.

    The result equals `uuid5(root_id, f"{number}{salt}")`. It is computed here because every task needs
    one, and the `uuid` module is slow.
    """
    seed = bytes.fromhex(root_id.replace("-", "")) + f"{number}{salt}".encode()
    digits = hashlib.sha1(seed, usedforsecurity=False).hexdigest()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def derive_action_id(token: str, task_id: int, salt: str) -> str:
    """Return a UUID for one action on the generation that has this create token.

    A later action's id sorts after an earlier one's, so a provider can refuse a request that comes late.
    """
    return f"{token[:24]}{task_id:08x}{salt[:4]}" if salt else f"{token[:24]}{task_id:012x}"


def generation_tag(root_id: str, resource_id: int, token: str) -> str:
    """Return the text that ties a signed URL to one generation. It is empty for a row without a salt."""
    return "" if token == derive_token(root_id, resource_id, "") else token[-12:]


def event_id(root_id: str, sequence: int) -> str:
    """Return an event's UUID. It ends with the sequence number, so a paging marker needs no index."""
    return f"{root_id[:24]}{sequence:012x}"
