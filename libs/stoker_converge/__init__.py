"""Makes every decision about a tree of stacks. It is pure: it has no I/O, clock or random source."""
