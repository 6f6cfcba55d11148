"""Commands for operators, which work on the database rather than through the API."""
