"""The `OS::Cinder` types."""
