"""The `OS::Neutron` types."""
