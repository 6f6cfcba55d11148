"""The chaos run, which injects faults into real services, Kafka and PostgreSQL.

`testbed` starts the processes behind a `proxy` for each link. `workload` sends requests while `injector`
applies the `faults`. Afterwards `checker` checks the provider's objects and the events. `recovery` uses the
same testbed to measure recovery times.
"""
