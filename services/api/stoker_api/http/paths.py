"""The path prefixes that the routes share."""

from typing import Final

from starlette.convertors import StringConvertor, register_url_convertor


class _StackIdConvertor(StringConvertor):
    """Matches a UUID, which is all that distinguishes `/stacks/NAME/ID` from `/stacks/NAME/events`."""

    regex = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


register_url_convertor("stack_id", _StackIdConvertor())

PROJECT: Final = "/v1/{project}"
STACK: Final = PROJECT + "/stacks/{stack_name}/{stack_id:stack_id}"
RESOURCE: Final = STACK + "/resources/{resource_name}"
