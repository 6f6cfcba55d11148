"""Templates, parameters, environments and the resource registry, independent of any stack."""
