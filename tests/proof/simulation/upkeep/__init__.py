"""Scenarios with saved plans, protection, drift and repair, and the checks that go with them."""
