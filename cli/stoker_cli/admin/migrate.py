"""`stoker migrate`."""

import argparse

from stoker_cli.admin.installation import add_target_flags, with_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_target_flags(parser)


def run(args: argparse.Namespace) -> int:
    from stoker_store.migrate import migrate

    applied = with_settings(args, lambda settings: migrate(settings.database_url))
    print(f"Applied migrations: {', '.join(map(str, applied))}." if applied else "The schema is up to date.")
    return 0
