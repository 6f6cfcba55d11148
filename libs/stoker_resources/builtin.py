"""The `stoker.types` entry point: the resource types that come with Stoker."""

from stoker_resources import scaling
from stoker_resources.basic.none import NoneResource
from stoker_resources.basic.random_string import RandomString
from stoker_resources.basic.simulated import SimulatedResource
from stoker_resources.basic.value import Value
from stoker_resources.contract import ResourceType
from stoker_resources.local import resource_types as local
from stoker_resources.software import access, configs, deployments, server
from stoker_resources.waits import conditions, delay

TYPES: tuple[type[ResourceType], ...] = (
    NoneResource,
    RandomString,
    SimulatedResource,
    Value,
    local.LocalCommand,
    local.LocalDirectory,
    local.LocalFile,
    local.LocalProcess,
    scaling.AwsScalingPolicy,
    scaling.LaunchConfiguration,
    scaling.ScalingPolicy,
    access.AccessKey,
    access.AccessPolicy,
    access.User,
    configs.CloudConfig,
    configs.MultipartMime,
    configs.SoftwareComponent,
    configs.SoftwareConfig,
    configs.StructuredConfig,
    deployments.SoftwareDeployment,
    deployments.StructuredDeployment,
    server.DeployedServer,
    conditions.AwsWaitCondition,
    conditions.AwsWaitConditionHandle,
    conditions.UpdateWaitConditionHandle,
    conditions.WaitCondition,
    conditions.WaitConditionHandle,
    delay.Delay,
)
