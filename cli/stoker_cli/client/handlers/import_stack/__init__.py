"""The steps of `stoker import`. Each acts on one stack, and can be interrupted and run again."""
