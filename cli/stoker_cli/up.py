"""`stoker up`: all of Stoker on this machine, in the foreground."""

import argparse
import os
from pathlib import Path

from stoker_cli.errors import CommandError
from stoker_cli.run_service import tune_collector
from stoker_runtime.options import add_flags, given_values, options_of
from stoker_runtime.settings import Settings, SettingsError

_COUNTED = ("planner", "executor", "reaper")
_NAMES = [
    option.name
    for option in options_of(Settings)
    if not option.name.startswith(("database_url", "kafka", "encryption_keys", "signing_keys"))
] + ["kafka_session_seconds"]
"""The servers and keys are always the data folder's own, whatever the environment names."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", action="store_true", help="use Kafka, and a process for each service")
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="default: $XDG_DATA_HOME/stoker")
    for kind in _COUNTED:
        parser.add_argument(f"--{kind}s", type=int, metavar="N", help=f"{kind}s in a cluster (default: 1)")
    parser.add_argument("--while-used", action="store_true", help=argparse.SUPPRESS)
    add_flags(Settings, parser, _NAMES)


def run(args: argparse.Namespace) -> int:
    tune_collector()
    from stoker_cli.local.data_folder import DataFolder
    from stoker_cli.local.supervisor import Supervisor

    counts = {"api": 1} | {kind: _count(args, kind) for kind in _COUNTED}
    try:
        given = {
            name: value for name, value in given_values(Settings, args, os.environ).items() if name in _NAMES
        }
        if args.cluster and given.get("monitor_port"):
            raise CommandError(
                "a cluster's processes choose their monitoring ports: see prometheus-targets.json", 2
            )
        supervisor = Supervisor(DataFolder(args.data_dir), given, transient=args.while_used)
        supervisor.run(counts if args.cluster else None)
    except (SettingsError, OSError) as error:
        raise CommandError(str(error)) from None
    return 0


def _count(args: argparse.Namespace, kind: str) -> int:
    count: int | None = getattr(args, f"{kind}s")
    if count is None:
        return 1
    if not args.cluster:
        raise CommandError(f"--{kind}s needs --cluster", status=2)
    if not 1 <= count <= 32:
        raise CommandError(f"--{kind}s must be from 1 to 32, not {count}", status=2)
    return count
