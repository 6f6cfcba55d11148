"""Swift's containers, and the signals that guests store in them."""
