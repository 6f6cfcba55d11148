"""The functions that carry out the client's commands. Each takes a `Session` and returns the exit status."""
