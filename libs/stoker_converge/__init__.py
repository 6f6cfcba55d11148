"""The graph of a tree of stacks, and every decision about it. Pure: no I/O, clock or random source."""
