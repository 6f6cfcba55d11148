"""Reads stacks from Heat: their lists, definitions, resources, hidden values and URLs."""
