"""Warns where a plan would exceed one of the project's quotas."""
