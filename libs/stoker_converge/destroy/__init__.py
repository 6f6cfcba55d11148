"""Deletes resources in reverse dependency order."""
