"""Stoker's benchmarks: `python -m benchmarks --help`."""
