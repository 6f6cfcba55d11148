"""The types of response bodies.

mypy checks the code that builds a body against its type, and `openapi.py` turns the types into JSON schemas.
Nothing checks or converts a body at run time. A class's name and docstring appear in the OpenAPI document,
and so in generated clients: treat the names as public.

A time that is a string is in ISO 8601 and UTC, as in Heat. A time that is a number is in Unix seconds.
"""
