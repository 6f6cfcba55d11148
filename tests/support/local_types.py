"""Cleans up after the local types, whose programs outlive the services and so a failed test."""

from stoker_resources.local.runs import Run
from stoker_resources.local.shim import STARTED


def end_local_programs(state_folder):
    """Send SIGTERM to every program that was started from this state folder."""
    for started in state_folder.glob(f"runs/**/{STARTED}"):
        Run(started.parent).send("TERM")
