"""Starts, supersedes and ends the operations of one tree."""
