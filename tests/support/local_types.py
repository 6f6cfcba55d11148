"""The programs that local types start outlive the services, so a test that fails must end them itself."""

from stoker_resources.local.keeper import STARTED
from stoker_resources.local.runs import Run


def end_local_programs(state_folder):
    for started in state_folder.glob(f"runs/**/{STARTED}"):
        Run(started.parent).send("TERM")
