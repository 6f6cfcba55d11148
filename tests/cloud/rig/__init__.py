"""The test cloud: real OpenStack services on loopback. Start it with `python -m tests.cloud.rig up`."""
