"""The intrinsic functions. `versions` says which template has which."""
