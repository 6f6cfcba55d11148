"""Parsing of JSON and YAML text, and the line and column of each value."""
