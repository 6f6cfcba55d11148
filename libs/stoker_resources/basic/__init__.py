"""Types that need no provider: they only hold values."""
