"""The intrinsic functions. `stoker_hot.expressions.versions` lists the functions of each version."""
