"""OpenStack's own services on loopback: `python -m tests.cloud.rig up`."""
