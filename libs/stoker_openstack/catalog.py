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
    # Neutron
    **_defined_in("neutron.floating", "OS::Neutron", "FloatingIP", "FloatingIPAssociation"),
    **_defined_in("neutron.networks", "OS::Neutron", "Net", "Subnet"),
    **_defined_in("neutron.ports", "OS::Neutron", "Port"),
    **_defined_in("neutron.routers", "OS::Neutron", "Router", "RouterGateway", "RouterInterface"),
    **_defined_in("neutron.security", "OS::Neutron", "SecurityGroup", "SecurityGroupRule"),
    # Nova
    **_defined_in("neutron.floating", "OS::Nova", FloatingIP="NovaFloatingIP"),
    **_defined_in("neutron.floating", "OS::Nova", FloatingIPAssociation="NovaFloatingIPAssociation"),
    **_defined_in("nova.flavor", "OS::Nova", "Flavor"),
    **_defined_in("nova.key_pair", "OS::Nova", "KeyPair"),
    **_defined_in("nova.server", "OS::Nova", "Server"),
    **_defined_in("nova.server_group", "OS::Nova", "ServerGroup"),
    # Octavia
    **_defined_in("octavia.balancers", "OS::Octavia", "Listener", "LoadBalancer"),
    **_defined_in("octavia.pools", "OS::Octavia", "HealthMonitor", "Pool", "PoolMember"),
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
