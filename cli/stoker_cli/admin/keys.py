"""`stoker keys`: generates a key, or re-encrypts the stored values."""

import argparse

from stoker_cli.admin.installation import add_installation_flags, run_with_database
from stoker_cli.errors import EXIT_OK


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("new", help="print a new key, for STOKER_ENCRYPTION_KEYS or STOKER_SIGNING_KEYS")
    add_installation_flags(
        verbs.add_parser("rotate", help="encrypt all stored values with the first encryption key")
    )


def run(args: argparse.Namespace) -> int:
    if args.verb == "new":
        from stoker_cli.local.data_folder import new_key

        print(new_key())
        return EXIT_OK
    from stoker_store.maintenance.rekey import rekey

    count = run_with_database(args, lambda database, _: rekey(database))
    print(f"Encrypted {count} values again. All stored values now use the first key.")
    return EXIT_OK
