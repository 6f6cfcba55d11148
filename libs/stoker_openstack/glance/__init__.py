"""The `OS::Glance` types."""
