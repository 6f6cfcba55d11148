"""The HTTP plumbing that all routes share: dependencies, responses, middleware and the server."""
