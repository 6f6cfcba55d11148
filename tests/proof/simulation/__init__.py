"""A deterministic simulator that runs the engine, the attempt runner and the reaper's decisions under faults.

`scenario` turns a seed into requests and fault rates. `client` sends the requests to a `cluster`, which
connects a `planner`, two `executor`s, a `store` and a `provider` on a virtual `clock`. `checker` watches the
provider's calls and the events. `shrink` reduces a scenario that fails.

All randomness comes from the seed. Adding, removing or reordering a draw changes what every seed does.
"""
