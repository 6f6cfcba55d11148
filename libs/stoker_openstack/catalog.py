"""The `stoker.types` entry point: where each OpenStack type is defined.

A module is imported only when one of its types is used.
"""


def _defined_in(module: str, family: str, *names: str, **classes_by_name: str) -> dict[str, str]:
    """Return `module:Class` by type name. By default a class is named like its type."""
    classes = {name: name for name in names} | classes_by_name
    return {f"{family}::{name}": f"stoker_openstack.{module}:{cls}" for name, cls in classes.items()}


TYPES = {
    # Aodh
    **_defined_in("aodh", "OS::Aodh", "Alarm", "CompositeAlarm", "EventAlarm", "LBMemberHealthAlarm"),
    **_defined_in(
        "aodh", "OS::Aodh", "GnocchiAggregationByMetricsAlarm", "GnocchiAggregationByResourcesAlarm"
    ),
    **_defined_in("aodh", "OS::Aodh", "GnocchiResourcesAlarm", "PrometheusAlarm"),
    # Barbican
    **_defined_in("barbican", "OS::Barbican", "CertificateContainer", "GenericContainer", "RSAContainer"),
    **_defined_in("barbican", "OS::Barbican", "Order", "Secret"),
    # Blazar
    **_defined_in("blazar", "OS::Blazar", "Host", "Lease"),
    # Cinder
    **_defined_in("cinder.attachment", "OS::Cinder", "VolumeAttachment"),
    **_defined_in("cinder.volume", "OS::Cinder", "Volume"),
    **_defined_in("cinder.volume_types", "OS::Cinder", "EncryptedVolumeType", "VolumeType"),
    **_defined_in("cinder.qos", "OS::Cinder", "QoSAssociation", "QoSSpecs"),
    **_defined_in("quotas", "OS::Cinder", Quota="CinderQuota"),
    # Designate
    **_defined_in("designate", "OS::Designate", "RecordSet", "Zone"),
    # Ironic
    **_defined_in("ironic", "OS::Ironic", "Port"),
    # Magnum
    **_defined_in("magnum", "OS::Magnum", "Cluster", "ClusterTemplate"),
    # Manila
    **_defined_in("manila", "OS::Manila", "SecurityService", "Share", "ShareNetwork", "ShareType"),
    # Mistral
    **_defined_in("mistral.cron_trigger", "OS::Mistral", "CronTrigger"),
    **_defined_in("mistral.external_resource", "OS::Mistral", "ExternalResource"),
    **_defined_in("mistral.workflow", "OS::Mistral", "Workflow"),
    # EC2
    **_defined_in("ec2.elastic_ips", "AWS::EC2", "EIP", "EIPAssociation"),
    **_defined_in("ec2.instance", "AWS::EC2", "Instance"),
    **_defined_in("ec2.routing", "AWS::EC2", "InternetGateway", "RouteTable"),
    **_defined_in("ec2.routing", "AWS::EC2", "SubnetRouteTableAssociation", "VPCGatewayAttachment"),
    **_defined_in("ec2.security_group", "AWS::EC2", "SecurityGroup"),
    **_defined_in("ec2.volumes", "AWS::EC2", "Volume", "VolumeAttachment"),
    **_defined_in("ec2.vpc", "AWS::EC2", "NetworkInterface", "Subnet", "VPC"),
    # Glance
    **_defined_in("glance.image", "OS::Glance", "WebImage"),
    # Keystone
    **_defined_in("keystone_types.accounts", "OS::Keystone", "Domain", "Group", "Project"),
    **_defined_in("keystone_types.accounts", "OS::Keystone", "Role", "User"),
    **_defined_in("keystone_types.grants", "OS::Keystone", "GroupRoleAssignment", "UserRoleAssignment"),
    **_defined_in("keystone_types.service_catalog", "OS::Keystone", "Endpoint", "Region", "Service"),
    # Neutron
    **_defined_in("neutron.floating", "OS::Neutron", "FloatingIP", "FloatingIPAssociation"),
    **_defined_in("neutron.networks", "OS::Neutron", "Net", "Subnet"),
    **_defined_in("neutron.ports", "OS::Neutron", "Port"),
    **_defined_in("neutron.routers", "OS::Neutron", "Router", "RouterGateway", "RouterInterface"),
    **_defined_in("neutron.security", "OS::Neutron", "SecurityGroup", "SecurityGroupRule"),
    **_defined_in("neutron.address_pools", "OS::Neutron", "AddressScope", "SubnetPool"),
    **_defined_in("neutron.firewalls", "OS::Neutron", "Firewall", "FirewallPolicy", "FirewallRule"),
    **_defined_in("neutron.gateways", "OS::Neutron", "L2Gateway", "L2GatewayConnection", "NetworkGateway"),
    **_defined_in("neutron.metering", "OS::Neutron", "MeteringLabel", "MeteringRule"),
    **_defined_in("neutron.port_forwarding", "OS::Neutron", "FloatingIPPortForward"),
    **_defined_in("neutron.qos", "OS::Neutron", "QoSPolicy", "QoSBandwidthLimitRule", "QoSDscpMarkingRule"),
    **_defined_in("neutron.qos", "OS::Neutron", "QoSMinimumBandwidthRule", "QoSMinimumPacketRateRule"),
    **_defined_in("neutron.rbac", "OS::Neutron", "RBACPolicy"),
    **_defined_in("neutron.routes", "OS::Neutron", "ExtraRoute", "ExtraRouteSet"),
    **_defined_in("neutron.segments", "OS::Neutron", "ProviderNet", "Segment"),
    **_defined_in("neutron.service_chains", "OS::Neutron", "FlowClassifier", "PortChain"),
    **_defined_in("neutron.service_chains", "OS::Neutron", "PortPair", "PortPairGroup"),
    **_defined_in("neutron.trunk", "OS::Neutron", "Trunk"),
    **_defined_in("neutron.vpn", "OS::Neutron", "IKEPolicy", "IPsecPolicy"),
    **_defined_in("neutron.vpn", "OS::Neutron", "IPsecSiteConnection", "VPNService"),
    **_defined_in("quotas", "OS::Neutron", Quota="NeutronQuota"),
    **_defined_in("neutron.taps", "OS::Neutron::TaaS", "TapFlow", "TapService"),
    # Nova
    **_defined_in("neutron.floating", "OS::Nova", FloatingIP="NovaFloatingIP"),
    **_defined_in("neutron.floating", "OS::Nova", FloatingIPAssociation="NovaFloatingIPAssociation"),
    **_defined_in("nova.flavor", "OS::Nova", "Flavor"),
    **_defined_in("nova.key_pair", "OS::Nova", "KeyPair"),
    **_defined_in("nova.server", "OS::Nova", "Server"),
    **_defined_in("nova.server_group", "OS::Nova", "ServerGroup"),
    **_defined_in("nova.aggregate", "OS::Nova", "HostAggregate"),
    **_defined_in("quotas", "OS::Nova", Quota="NovaQuota"),
    # Octavia
    **_defined_in("octavia.balancers", "OS::Octavia", "Listener", "LoadBalancer"),
    **_defined_in("octavia.pools", "OS::Octavia", "HealthMonitor", "Pool", "PoolMember"),
    **_defined_in("octavia.l7", "OS::Octavia", "L7Policy", "L7Rule"),
    **_defined_in("octavia.offerings", "OS::Octavia", "AvailabilityZone", "AvailabilityZoneProfile"),
    **_defined_in("octavia.offerings", "OS::Octavia", "Flavor", "FlavorProfile"),
    **_defined_in("quotas", "OS::Octavia", Quota="OctaviaQuota"),
    **_defined_in("ec2.load_balancer", "AWS::ElasticLoadBalancing", "LoadBalancer"),
    # Orchestration
    **_defined_in("orchestration.remote_stack", "Stoker::OpenStack", "RemoteStack"),
    # Swift
    **_defined_in("swift.containers", "AWS::S3", "Bucket"),
    **_defined_in("swift.containers", "OS::Swift", "Container"),
    **_defined_in("swift.signals", "OS::Heat", "SwiftSignal", "SwiftSignalHandle"),
    # Trove
    **_defined_in("trove.cluster", "OS::Trove", "Cluster"),
    **_defined_in("trove.instance", "OS::Trove", "Instance"),
    # Zaqar
    **_defined_in("zaqar", "OS::Zaqar", "MistralTrigger", "Queue", "SignedQueueURL", "Subscription"),
    # Zun
    **_defined_in("zun", "OS::Zun", "Container"),
}
