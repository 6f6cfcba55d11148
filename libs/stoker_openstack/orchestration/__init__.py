"""The type that manages a stack in another region or cloud."""
