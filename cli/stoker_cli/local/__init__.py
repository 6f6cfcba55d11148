"""Runs PostgreSQL, Kafka and the services on this machine, for `stoker up`, tests and benchmarks."""
