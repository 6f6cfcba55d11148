"""The `OS::Keystone` types."""
