"""Resource types that need no provider: they only hold values."""
