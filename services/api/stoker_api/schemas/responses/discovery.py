"""The response bodies that describe the API's versions, the build, the caller and the services."""

from typing import Literal, TypedDict

from stoker_api.schemas.responses.common import Link


class ApiVersion(TypedDict):
    """A version of the API."""

    id: str
    status: str
    links: list[Link]


class ApiVersionResponse(TypedDict):
    """One version of the API."""

    version: ApiVersion


class ApiVersionListResponse(TypedDict):
    """The versions of the API."""

    versions: list[ApiVersion]


class CallerResponse(TypedDict):
    """The project, role and user name of the request's token."""

    project: str
    role: str
    name: str


class SignInOfferResponse(TypedDict):
    """Whether the server exchanges passwords and application credentials for tokens."""

    offered: bool


class SignInResponse(TypedDict):
    """A token of the identity service."""

    token: str


class ComponentRelease(TypedDict):
    """A release of Stoker. Heat's key for the release is `revision`."""

    revision: str


class BuildResponse(TypedDict):
    """The server's release. Both components have the same one."""

    api: ComponentRelease
    engine: ComponentRelease


class ServiceProcess(TypedDict):
    """One process of a service, in Heat's form. Its times are in ISO 8601."""

    id: str
    engine_id: str
    binary: str
    host: str
    hostname: str
    topic: str
    report_interval: float
    created_at: str
    updated_at: str
    deleted_at: None
    status: Literal["up", "down"]


class ServiceListResponse(TypedDict):
    """The service processes that are running, and those that were lost in the last hour."""

    services: list[ServiceProcess]
