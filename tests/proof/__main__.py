"""The commands that put the guarantees to the test. docs/guarantees.md explains them."""

import argparse
import sys
from importlib import import_module

COMMANDS = {
    "simulate": "simulation.command",
    "chaos": "chaos.command",
    "recovery": "chaos.recovery",
    "mutate": "mutation.command",
}

if __name__ == "__main__":
    chooser = argparse.ArgumentParser("python -m tests.proof", description=__doc__)
    chooser.add_argument("command", choices=COMMANDS)
    name = chooser.parse_args(sys.argv[1:2]).command
    module = import_module(f"tests.proof.{COMMANDS[name]}")
    parser = argparse.ArgumentParser(f"{chooser.prog} {name}", description=module.__doc__)
    module.configure(parser)
    sys.exit(module.run(parser.parse_args(sys.argv[2:])))
