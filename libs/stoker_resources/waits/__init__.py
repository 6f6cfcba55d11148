"""Types that hold a stack back until a time has passed, or signals have come."""
