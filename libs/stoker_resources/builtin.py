"""The types that come with Stoker, as the `stoker.types` entry point lists them."""

from stoker_resources.basic.nothing import Nothing
from stoker_resources.basic.random_string import RandomString
from stoker_resources.basic.simulated import Simulated
from stoker_resources.basic.value import Value
from stoker_resources.contract import ResourceType

TYPES: tuple[type[ResourceType], ...] = (
    Nothing,
    RandomString,
    Simulated,
    Value,
)
