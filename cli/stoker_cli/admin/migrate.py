"""`stoker migrate`: applies the database's pending migrations."""

import argparse

from stoker_cli.admin.installation import add_installation_flags, run_with_settings
from stoker_cli.errors import EXIT_OK


def configure(parser: argparse.ArgumentParser) -> None:
    add_installation_flags(parser)


def run(args: argparse.Namespace) -> int:
    from stoker_store.core.schema import migrate

    applied = run_with_settings(args, lambda settings: migrate(settings.database_url))
    print(f"Applied migrations: {', '.join(map(str, applied))}." if applied else "The schema is up to date.")
    return EXIT_OK
