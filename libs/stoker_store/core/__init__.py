"""Connections, the schema, leases and encryption, which every service needs."""
