"""The types of response bodies.

mypy checks the code that builds a body against its type, and `openapi.py` turns the types into JSON schemas.
Nothing checks or converts a body at run time. A class's name and docstring appear in the OpenAPI document,
and so in generated clients: treat the names as public.

A key that ends in `_time` holds a UTC time in ISO 8601, as in Heat. Other times are seconds since the epoch.
"""
