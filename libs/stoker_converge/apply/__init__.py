"""Brings resources to their definitions, in dependency order."""
