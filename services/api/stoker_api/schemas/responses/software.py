"""The response bodies for software configs and deployments."""

from typing import NotRequired, TypedDict

from stoker_hot.values import Json, JsonMap


class ConfigSummary(TypedDict):
    """A config without its content. `project` is present only in a list of all projects' configs."""

    id: str
    name: str | None
    group: str | None
    creation_time: str
    project: NotRequired[str]


class ConfigDetail(TypedDict):
    """A config with its content. Hidden values are not masked."""

    id: str
    name: str | None
    group: str | None
    config: Json
    inputs: list[JsonMap] | None
    outputs: list[JsonMap] | None
    options: JsonMap | None
    creation_time: str


class ConfigResponse(TypedDict):
    """One config."""

    software_config: ConfigDetail


class ConfigListResponse(TypedDict):
    """A list of configs."""

    software_configs: list[ConfigSummary]


class ServerConfigsResponse(TypedDict):
    """The configs that are deployed to a server, in the order in which its agent runs them."""

    metadata: list[ConfigDetail]


class ServerMetadataResponse(TypedDict):
    """The document that a server's agent polls. It also has every key of the server's own metadata."""

    deployments: list[ConfigDetail]


class DeploymentDetail(TypedDict):
    """The deployment of one config to one server."""

    id: str
    server_id: str | None
    config_id: str | None
    input_values: JsonMap | None
    output_values: JsonMap | None
    action: str | None
    status: str | None
    status_reason: str | None
    creation_time: str
    updated_time: str | None


class DeploymentResponse(TypedDict):
    """One deployment."""

    software_deployment: DeploymentDetail


class DeploymentListResponse(TypedDict):
    """A list of deployments."""

    software_deployments: list[DeploymentDetail]
