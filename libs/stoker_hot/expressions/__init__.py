"""Intrinsic functions: compiling them into expression trees, and evaluating the trees."""
