"""Groups: several spellings, one machinery. This module exports only what validation needs."""

from stoker_converge.groups.schemas import CONTAINER_SCHEMAS
from stoker_converge.groups.shapes import sample_members

__all__ = ["CONTAINER_SCHEMAS", "sample_members"]
