"""An example of each OpenStack type for the conformance suite, or else a statement of how the type is tested.

Each module here may define:

- `EXAMPLES`, and `TESTED_ON`, which names the service that they run on for the manual;
- `SERVICES`, the test cloud's optional services that the examples need;
- `TESTED_OTHERWISE`, which says by type name how each type with no example is tested.

The manual is generated from these modules, so they import no SDK.
"""

import importlib
import pkgutil


def modules():
    return [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]


def examples():
    """Return each example with its module."""
    return [(example, module) for module in modules() for example in getattr(module, "EXAMPLES", ())]


def how_tested():
    """Return a sentence for each type name."""
    otherwise = {
        name: how for module in modules() for name, how in getattr(module, "TESTED_OTHERWISE", {}).items()
    }
    return otherwise | {
        example.type: f"The conformance suite, on {module.TESTED_ON}." for example, module in examples()
    }
