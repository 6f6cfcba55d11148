"""The HTTP code that all routes share: routers, dependencies, bodies, responses and middleware."""
