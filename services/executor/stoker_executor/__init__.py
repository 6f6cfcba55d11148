"""The executor service, which claims attempts and runs them by calling resource types.

`service` opens one lease after another. A `LeaseSession` claims attempts under a lease and starts an
`AttemptRunner` for each. The runner calls the resource type, and stores checkpoints and the outcome
through the `BatchWriter`. If the executor dies, its lease expires and the reaper queues the attempts again.
"""
