"""The types of request bodies, query strings and responses."""
