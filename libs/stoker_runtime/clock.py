"""The clocks that the planner's and the executor's loops read."""

from typing import Protocol


class Clock(Protocol):
    """The module `time` in a service, and virtual time in the simulator."""

    def time(self) -> float:
        """Return the seconds since the epoch."""

    def monotonic(self) -> float:
        """Return seconds that never go back, to measure a duration."""
