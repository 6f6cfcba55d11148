"""What the API does. Functions here take an `ApiContext` and a `Caller`, and know nothing of HTTP."""
