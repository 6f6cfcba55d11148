"""One tree's rows in memory, and the values that are computed from those rows."""
