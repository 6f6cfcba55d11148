"""The `OS::Octavia` types."""
