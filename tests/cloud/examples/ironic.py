"""How Ironic's port is tested. Its example is in `test_ironic.py`, because no type creates a node."""

TESTED_OTHERWISE = {"OS::Ironic::Port": "The conformance suite, on Ironic with its fake hardware."}
