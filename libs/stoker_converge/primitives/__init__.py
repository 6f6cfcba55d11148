"""General tools that know nothing about stacks: a coroutine scheduler and graph algorithms."""
