"""The `OS::Nova` types."""
