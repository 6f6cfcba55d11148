"""The response bodies for a create and an update that were accepted."""

from typing import TypedDict

from stoker_api.schemas.responses.errors import TemplateDiagnostic
from stoker_api.schemas.responses.stacks import StackCreatedResponse


class CreateAcceptedResponse(StackCreatedResponse):
    """The stack whose create or adopt was accepted, and the warnings about its templates and environments."""

    warnings: list[TemplateDiagnostic]


class UpdateAcceptedResponse(TypedDict):
    """The warnings about the templates and environments of an update that was accepted."""

    warnings: list[TemplateDiagnostic]
