"""Examples of the `AWS::EC2` types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import (
    INTERFACE,
    OTHER_SERVER,
    OTHER_SUBNET,
    SERVER,
    SUBNET,
    associated_addresses,
    new_floating_ip,
)

TESTED_ON = "Nova, Neutron and Cinder"
TESTED_OTHERWISE = {"AWS::EC2::InternetGateway": "In a stack with a VPC, on Neutron."}

VPC = Prerequisite("AWS::EC2::VPC")
VPC_SUBNET = Prerequisite("AWS::EC2::Subnet", {"VpcId": VPC, "CidrBlock": "10.30.0.0/24"})
TABLE = Prerequisite("AWS::EC2::RouteTable", {"VpcId": VPC})
GROUP = Prerequisite("AWS::EC2::SecurityGroup", {"GroupDescription": "peers"})
_VOLUME = {"AvailabilityZone": "nova", "Size": 1}
_SSH = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": "10.0.0.0/8"}


def _own(kind):
    return lambda cloud, _: [
        each.id for each in getattr(cloud.network, kind)(project_id=cloud.current_project_id)
    ]


def _networks_and_routers(cloud, values):
    return _own("networks")(cloud, values) + _own("routers")(cloud, values)


EXAMPLES = [
    Example("AWS::EC2::VPC", {"CidrBlock": "10.30.0.0/16"}, listed=_networks_and_routers),
    Example("AWS::EC2::Subnet", {"VpcId": VPC, "CidrBlock": "10.30.1.0/24", "AvailabilityZone": "nova"}),
    Example("AWS::EC2::RouteTable", {"VpcId": VPC}),
    Example(
        "AWS::EC2::SubnetRouteTableAssociation",
        {"RouteTableId": TABLE, "SubnetId": VPC_SUBNET},
        listed=lambda cloud, values: [
            each.id for each in cloud.network.ports(device_id=values["RouteTableId"])
        ],
    ),
    Example(
        "AWS::EC2::VPCGatewayAttachment",
        {"VpcId": VPC, "InternetGatewayId": Prerequisite("AWS::EC2::InternetGateway")},
        after=[TABLE],
        listed=lambda cloud, _: [each.id for each in cloud.network.routers() if each.external_gateway_info],
    ),
    Example(
        "AWS::EC2::NetworkInterface",
        {"SubnetId": VPC_SUBNET, "PrivateIpAddress": "10.30.0.50"},
        updates={"GroupSet": [GROUP]},
    ),
    Example(
        "AWS::EC2::SecurityGroup",
        {"GroupDescription": "web", "SecurityGroupIngress": [_SSH]},
        updates={
            "SecurityGroupIngress": [
                {"IpProtocol": "icmp", "FromPort": -1, "ToPort": -1, "SourceSecurityGroupId": GROUP}
            ],
            "SecurityGroupEgress": [{"IpProtocol": "-1", "CidrIp": "10.0.0.0/8"}],
        },
        listed=_own("security_groups"),
    ),
    Example("AWS::EC2::EIP", {"Domain": "vpc"}, updates={"InstanceId": SERVER}, after=[INTERFACE]),
    Example(
        "AWS::EC2::EIPAssociation",
        {"EIP": new_floating_ip().attribute("floating_ip_address"), "InstanceId": SERVER},
        updates={"InstanceId": OTHER_SERVER},
        joint_updates=[
            {
                "EIP": None,
                "InstanceId": None,
                "AllocationId": Prerequisite("AWS::EC2::EIP").attribute("AllocationId"),
                "NetworkInterfaceId": Prerequisite("AWS::EC2::NetworkInterface", {"SubnetId": VPC_SUBNET}),
            }
        ],
        unobserved=["AllocationId"],
        listed=associated_addresses,
    ),
    Example(
        "AWS::EC2::Volume",
        _VOLUME | {"Tags": [{"Key": "a", "Value": "1"}]},
        listed=lambda cloud, _: [each.id for each in cloud.block_storage.volumes()],
    ),
    Example(
        "AWS::EC2::VolumeAttachment",
        {"InstanceId": SERVER, "VolumeId": Prerequisite("AWS::EC2::Volume", _VOLUME), "Device": "/dev/vdb"},
        listed=lambda cloud, _: [each.id for each in cloud.block_storage.volumes() if each.attachments],
    ),
    Example(
        "AWS::EC2::Instance",
        {
            "ImageId": "cirros",
            "InstanceType": "m1.tiny",
            "SubnetId": SUBNET,
            "UserData": "#!/bin/sh\n",
            "Volumes": [{"Device": "/dev/vdb", "VolumeId": Prerequisite("AWS::EC2::Volume", _VOLUME)}],
        },
        updates={
            "Tags": [{"Key": "a", "Value": "1"}],
            "InstanceType": "m1.small",
            "SubnetId": OTHER_SUBNET,
            "NetworkInterfaces": [
                {
                    "NetworkInterfaceId": Prerequisite(
                        "AWS::EC2::NetworkInterface", {"SubnetId": VPC_SUBNET}
                    ),
                    "DeviceIndex": "0",
                }
            ],
        },
        unobserved=["SubnetId"],
        listed=lambda cloud, _: [each.id for each in cloud.compute.servers() if each.status != "DELETED"],
    ),
]
