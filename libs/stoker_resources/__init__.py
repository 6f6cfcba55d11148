"""The plug-in contract, the registry of installed types, and the types that come with Stoker."""
