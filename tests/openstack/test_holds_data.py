"""Each installed type says what is lost with its object, which decides what automatic repair may do."""

import pytest

from stoker_openstack.catalog import TYPES
from stoker_openstack.schema_helpers import schema
from stoker_resources import builtin
from stoker_resources.registry import load_types

EPHEMERAL = {"AWS::EC2::Instance", "OS::Nova::Server", "OS::Zun::Container"}
PERSISTENT = {
    "stored data": """
        AWS::EC2::Volume AWS::S3::Bucket OS::Cinder::Volume OS::Glance::WebImage OS::Magnum::Cluster
        OS::Manila::Share OS::Swift::Container OS::Trove::Cluster OS::Trove::Instance OS::Zaqar::Queue
        Stoker::Local::Directory Stoker::OpenStack::RemoteStack
    """,
    "a secret": """
        AWS::IAM::AccessKey OS::Barbican::CertificateContainer OS::Barbican::GenericContainer
        OS::Barbican::Order OS::Barbican::RSAContainer OS::Barbican::Secret OS::Heat::RandomString
        OS::Nova::KeyPair
    """,
    "an address or a URL that is known outside the stack": """
        AWS::AutoScaling::ScalingPolicy AWS::EC2::EIP AWS::ElasticLoadBalancing::LoadBalancer
        OS::Heat::DeployedServer OS::Heat::ScalingPolicy OS::Heat::SwiftSignalHandle OS::Neutron::FloatingIP
        OS::Nova::FloatingIP OS::Octavia::LoadBalancer OS::Zaqar::SignedQueueURL
    """,
    "what others have put in it or granted to it": """
        OS::Blazar::Lease OS::Designate::Zone OS::Keystone::Domain OS::Keystone::Group OS::Keystone::Project
        OS::Keystone::Role OS::Keystone::User
    """,
    "side effects": "OS::Mistral::ExternalResource Stoker::Local::Command",
}
"""The persistent types, by what a new object would lack."""


def test_an_openstack_type_cannot_be_declared_without_a_choice():
    with pytest.raises(TypeError, match="holds_data"):
        schema("OS::New::Type", "A type.", {})


def test_only_the_listed_types_hold_data():
    own = {*TYPES, *(each.schema.name for each in builtin.TYPES)}
    expected = dict.fromkeys(own, "none") | dict.fromkeys(EPHEMERAL, "ephemeral")
    expected |= dict.fromkeys(" ".join(PERSISTENT.values()).split(), "persistent")
    types = load_types()
    assert {name: types[name].schema.holds_data for name in own} == expected
