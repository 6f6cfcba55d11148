"""A template bound to one stack: its parameter values, resource definitions and outputs."""
