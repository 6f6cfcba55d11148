"""Creates, updates and scales the members of groups."""
