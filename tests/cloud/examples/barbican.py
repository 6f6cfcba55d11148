"""Examples of Barbican's types."""

from stoker_openstack.conformance import Example, Prerequisite

TESTED_ON = "Barbican with its simple crypto plug-in"
SERVICES = ["barbican"]

FIRST, SECOND = (Prerequisite("OS::Barbican::Secret", {"payload": text}) for text in ("one", "two"))
_BINARY = {"payload_content_type": "application/octet-stream", "payload_content_encoding": "base64"}

EXAMPLES = [
    Example("OS::Barbican::Secret", {"name": "key", "payload": "/wA=", "algorithm": "aes", **_BINARY}),
    Example("OS::Barbican::GenericContainer", {"name": "box", "secrets": [{"name": "a", "ref": FIRST}]}),
    Example("OS::Barbican::CertificateContainer", {"certificate_ref": FIRST, "private_key_ref": SECOND}),
    Example("OS::Barbican::RSAContainer", {"public_key_ref": FIRST, "private_key_ref": SECOND}),
    Example("OS::Barbican::Order", {"type": "key", "algorithm": "aes", "bit_length": 256, "mode": "cbc"}),
]
