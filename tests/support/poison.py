"""A resource type that kills its executor."""

import asyncio
import os

from stoker_hot.schema import TypeSchema
from stoker_resources.contract import ResourceType


class Killer(ResourceType):
    """Exits the executor's process in the middle of a create."""

    schema = TypeSchema("Test::Killer")

    async def create(self, call):
        await asyncio.sleep(0.01)
        os._exit(9)


TYPES = [Killer]
