"""A resource type that kills its executor."""

import asyncio
import os

from stoker_hot.schema import TypeSchema
from stoker_resources.contract import ResourceType


class Killer(ResourceType):
    schema = TypeSchema("Test::Killer")

    async def create(self, call):
        await asyncio.sleep(0.01)
        os._exit(9)


TYPES = [Killer]
