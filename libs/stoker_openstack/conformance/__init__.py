"""Tests a resource type against a real cloud, from a small example of it. This module is public.

```python
NET = Prerequisite("OS::Neutron::Net")
GATE = Example("Acme::Gate", {"network": NET, "name": "a"}, updates={"name": "b"}, listed=list_gates)

with Suite() as suite:
    suite.check(GATE)
```
"""

from stoker_openstack.conformance.example import Example, Prerequisite
from stoker_openstack.conformance.suite import Suite

__all__ = ["Example", "Prerequisite", "Suite"]
