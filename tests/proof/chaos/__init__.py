"""Faults on real processes, Kafka and PostgreSQL, judged by a provider's ledger and by the API."""
