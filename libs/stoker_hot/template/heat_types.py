"""The names of Heat 27's resource types, and the aliases of its default environment."""

from typing import Final


def _qualified(names_by_family: dict[str, str]) -> frozenset[str]:
    return frozenset(
        f"{family}::{name}" for family, names in names_by_family.items() for name in names.split()
    )


DEFAULT_ALIASES: Final = {
    "OS::Quantum*": "OS::Neutron*",
    "OS::Metering::Alarm": "OS::Aodh::Alarm",
    **{
        f"OS::Ceilometer::{kind}Alarm": f"OS::Aodh::{kind}Alarm"
        for kind in (
            "",
            "Combination",
            "GnocchiResources",
            "GnocchiAggregationByMetrics",
            "GnocchiAggregationByResources",
        )
    },
}
"""The mappings beneath the operator's global environment."""

NO_OP_TYPE: Final = "OS::Heat::None"
PLACEHOLDER_TYPES: Final = _qualified(
    {
        "OS::Aodh": "CombinationAlarm",
        "OS::Designate": "Domain Record",
        "OS::Glance": "Image",
        "OS::Heat": "HARestarter",
        "OS::Magnum": "Bay",
        "OS::Monasca": "AlarmDefinition Notification",
        "OS::Neutron": "HealthMonitor LoadBalancer Pool PoolMember",
        "OS::Neutron::LBaaS": "HealthMonitor L7Policy L7Rule Listener LoadBalancer Pool PoolMember",
        "OS::Sahara": "Cluster ClusterTemplate DataSource ImageRegistry Job JobBinary NodeGroupTemplate",
        "OS::Senlin": "Cluster Node Policy Profile Receiver",
        "OS::Vitrage": "Template",
    }
)
"""The types that do nothing in Heat. Unless a plug-in defines one, it resolves to `NO_OP_TYPE`."""

WORKING_TYPES: Final = _qualified(
    {
        "AWS::AutoScaling": "AutoScalingGroup LaunchConfiguration ScalingPolicy",
        "AWS::CloudFormation": "Stack WaitCondition WaitConditionHandle",
        "AWS::CloudWatch": "Alarm",
        "AWS::EC2": "EIP EIPAssociation Instance InternetGateway NetworkInterface RouteTable SecurityGroup "
        "Subnet SubnetRouteTableAssociation VPC VPCGatewayAttachment Volume VolumeAttachment",
        "AWS::ElasticLoadBalancing": "LoadBalancer",
        "AWS::IAM": "AccessKey User",
        "AWS::RDS": "DBInstance",
        "AWS::S3": "Bucket",
        "OS::Aodh": "Alarm CompositeAlarm EventAlarm GnocchiAggregationByMetricsAlarm "
        "GnocchiAggregationByResourcesAlarm GnocchiResourcesAlarm LBMemberHealthAlarm "
        "PrometheusAlarm",
        "OS::Barbican": "CertificateContainer GenericContainer Order RSAContainer Secret",
        "OS::Blazar": "Host Lease",
        "OS::Cinder": "EncryptedVolumeType QoSAssociation QoSSpecs Quota Volume VolumeAttachment VolumeType",
        "OS::Designate": "RecordSet Zone",
        "OS::Glance": "WebImage",
        "OS::Heat": "AccessPolicy AutoScalingGroup CloudConfig Delay DeployedServer InstanceGroup "
        "MultipartMime RandomString ResourceChain ResourceGroup ScalingPolicy SoftwareComponent "
        "SoftwareConfig SoftwareDeployment SoftwareDeploymentGroup SoftwareDeployments Stack "
        "StructuredConfig StructuredDeployment StructuredDeploymentGroup StructuredDeployments "
        "SwiftSignal SwiftSignalHandle TestResource UpdateWaitConditionHandle Value "
        "WaitCondition WaitConditionHandle",
        "OS::Ironic": "Port",
        "OS::Keystone": "Domain Endpoint Group GroupRoleAssignment Project Region Role Service User "
        "UserRoleAssignment",
        "OS::Magnum": "BayModel Cluster ClusterTemplate",
        "OS::Manila": "SecurityService Share ShareNetwork ShareType",
        "OS::Mistral": "CronTrigger ExternalResource Workflow",
        "OS::Neutron": "AddressScope ExtraRoute ExtraRouteSet Firewall FirewallPolicy FirewallRule "
        "FloatingIP FloatingIPAssociation FloatingIPPortForward FlowClassifier IKEPolicy "
        "IPsecPolicy IPsecSiteConnection L2Gateway L2GatewayConnection MeteringLabel "
        "MeteringRule Net NetworkGateway Port PortChain PortPair PortPairGroup ProviderNet "
        "QoSBandwidthLimitRule QoSDscpMarkingRule QoSMinimumBandwidthRule "
        "QoSMinimumPacketRateRule QoSPolicy Quota RBACPolicy Router RouterGateway "
        "RouterInterface SecurityGroup SecurityGroupRule Segment Subnet SubnetPool Trunk "
        "VPNService",
        "OS::Neutron::TaaS": "TapFlow TapService",
        "OS::Nova": "Flavor FloatingIP FloatingIPAssociation HostAggregate KeyPair Quota Server ServerGroup",
        "OS::Octavia": "AvailabilityZone AvailabilityZoneProfile Flavor FlavorProfile HealthMonitor "
        "L7Policy L7Rule Listener LoadBalancer Pool PoolMember Quota",
        "OS::Swift": "Container",
        "OS::Trove": "Cluster Instance",
        "OS::Zaqar": "MistralTrigger Queue SignedQueueURL Subscription",
        "OS::Zun": "Container",
    }
)
"""The types that do something in Heat. If one is not installed, its name is not reported as a misspelling."""
