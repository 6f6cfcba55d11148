"""Trove's database instances and clusters."""
