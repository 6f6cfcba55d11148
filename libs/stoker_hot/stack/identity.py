"""The id, name and project of a stack."""

from typing import NamedTuple


class StackIdentity(NamedTuple):
    stack_id: str
    stack_name: str
    project: str
