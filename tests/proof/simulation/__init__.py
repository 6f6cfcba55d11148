"""A deterministic simulator that runs the real planner and executor and the reaper's decisions under faults.

`scenario` turns a seed into requests and fault rates. Each tenant's `client` sends the requests to a `tree`,
and each tenant has a `provider`. The trees of a `cluster` share its `planner` and `executor` processes, a
`bus`, the `model` of the database and a virtual `clock`. `shrink` reduces a scenario that fails.

`checker` watches the provider's calls and the events. It leaves the causes of failures to `failures`, and the
final objects to `expected`, `rollback` and `policies`. They all look up past requests in `history`.

All randomness comes from the seed. Adding, removing or reordering a draw changes what every seed does.
"""
