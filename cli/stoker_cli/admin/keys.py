"""`stoker keys new|rotate`."""

import argparse

from stoker_cli.admin.installation import add_target_flags, with_database


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("new", help="print a new key, for STOKER_ENCRYPTION_KEYS or STOKER_SIGNING_KEYS")
    add_target_flags(
        verbs.add_parser("rotate", help="encrypt all stored values with the first encryption key")
    )


def run(args: argparse.Namespace) -> int:
    if args.verb == "new":
        from stoker_cli.local.data_folder import new_key

        print(new_key())
        return 0
    from stoker_store.rekey import rekey

    count = with_database(args, lambda database, _: rekey(database))
    print(f"Encrypted {count} values again. No stored value needs any key but the first now.")
    return 0
