"""Carries out the client's commands. A handler takes a `CommandSession`, and returns the exit status."""
