"""Background upkeep: lost executors, retention and key rotation."""
