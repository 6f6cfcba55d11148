"""Resource types that wait until a time has passed, or until signals have arrived."""
