"""Messages between the services, and the two transports that carry them."""
