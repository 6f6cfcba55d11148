"""Attempts, signals and records: what executors read and write."""
