"""Another name for parts of `shim`, under which some tests import them."""

from stoker_resources.local.shim import STARTED, fingerprint

__all__ = ["STARTED", "fingerprint"]
