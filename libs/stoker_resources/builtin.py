"""The types that come with Stoker, as the `stoker.types` entry point lists them."""

from stoker_resources import scaling
from stoker_resources.basic.nothing import Nothing
from stoker_resources.basic.random_string import RandomString
from stoker_resources.basic.simulated import Simulated
from stoker_resources.basic.value import Value
from stoker_resources.contract import ResourceType
from stoker_resources.local import types as local
from stoker_resources.software import configs, deployments, server
from stoker_resources.waits import conditions, delay

TYPES: tuple[type[ResourceType], ...] = (
    Nothing,
    RandomString,
    Simulated,
    Value,
    local.Command,
    local.Directory,
    local.File,
    local.Process,
    scaling.AwsScalingPolicy,
    scaling.LaunchConfiguration,
    scaling.ScalingPolicy,
    configs.CloudConfig,
    configs.MultipartMime,
    configs.SoftwareComponent,
    configs.SoftwareConfig,
    configs.StructuredConfig,
    deployments.SoftwareDeployment,
    deployments.StructuredDeployment,
    server.DeployedServer,
    conditions.UpdateWaitConditionHandle,
    conditions.WaitCondition,
    conditions.WaitConditionHandle,
    delay.Delay,
)
