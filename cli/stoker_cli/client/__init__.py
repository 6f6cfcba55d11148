"""The commands that are clients of the API. They know the engine only by its routes."""
