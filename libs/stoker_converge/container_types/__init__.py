"""The types that the planner expands into nested stacks and groups, with no executor."""
