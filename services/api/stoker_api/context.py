"""What all requests of one API process share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stoker_api.turns import Turns

if TYPE_CHECKING:
    from stoker_api.auth import Gate
    from stoker_api.watch import Watch
    from stoker_api.work.pool import Workers
    from stoker_bus.bus import Bus
    from stoker_hot.schema import Catalog
    from stoker_runtime.settings import Settings
    from stoker_store.database import Database


@dataclass(slots=True)
class Context:
    settings: "Settings"
    db: "Database"
    bus: "Bus"
    catalog: "Catalog"
    gate: "Gate"
    workers: "Workers"
    watch: "Watch"
    updates: Turns = field(default_factory=Turns)
    """By stack: each update is checked against the one before, so they would only redo each other's work."""
    locks: Turns = field(default_factory=Turns)
    """By root: a burst of requests for one row lock must not take all of the pool's connections."""
