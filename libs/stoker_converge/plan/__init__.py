"""Predicts what an operation would do, by running it on a copy of the tree."""
