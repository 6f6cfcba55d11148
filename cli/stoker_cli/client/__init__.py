"""The commands that are clients of the API. They reach the engine only through its HTTP routes."""
