"""The read-only views behind the command line and the dashboard. Heat has no such routes."""
