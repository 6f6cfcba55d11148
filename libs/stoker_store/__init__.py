"""All access to PostgreSQL: the schema, the stored formats, and the statements of each service."""
