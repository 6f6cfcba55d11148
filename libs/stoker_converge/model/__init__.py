"""The records that the engine reads and writes, and the state transitions that they allow."""
