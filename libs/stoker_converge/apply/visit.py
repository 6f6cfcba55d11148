"""The type of the function that visits one resource."""

from collections.abc import Awaitable
from typing import Protocol

from stoker_converge.runtime.traversal import StackContext, Traversal
from stoker_converge.state.resolver import RowResolver
from stoker_hot.stack.definitions import ResourceDefinition


class Visit(Protocol):
    """The type of `forward.visit`. Groups receive that function as an argument, because it calls them."""

    def __call__(
        self,
        traversal: Traversal,
        context: StackContext,
        definition: ResourceDefinition,
        resolver: RowResolver,
        after: tuple[str, ...] = (),
    ) -> Awaitable[None]: ...
