"""`stoker token`: creates, lists and revokes API tokens."""

import argparse
import getpass
import json
import os
import socket
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from stoker_cli.admin.installation import add_installation_flags, run_with_database
from stoker_cli.errors import EXIT_OK, EXIT_USAGE, CommandError

if TYPE_CHECKING:
    from stoker_store.api.tokens import Operator, Token

MAX_DAYS = 36_500
_COLUMNS = ("id", "project", "role", "state", "created_at", "expires_at", "name")


class _TokenCommandOutput(NamedTuple):
    """A result in each of the two formats."""

    as_json: object
    as_text: str


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    create = verbs.add_parser("create", help="create a token and print it; it cannot be shown again")
    create.add_argument("project", help="a project exists as soon as a token names it")
    create.add_argument(
        "--role", choices=("reader", "member", "admin"), default="member", help="default: member"
    )
    create.add_argument("--name", default="", help="who or what uses it")
    create.add_argument("--days", type=float, help="how long it is valid (default: until it is revoked)")
    listing = verbs.add_parser("list", help="list tokens, without their secrets")
    listing.add_argument("--project", help="only this project's")
    revoke = verbs.add_parser("revoke", help="make a token invalid at once")
    revoke.add_argument("id", help="as `stoker token list` shows it")
    for verb in (create, listing, revoke):
        verb.add_argument("--format", choices=("text", "json"), default="text")
        add_installation_flags(verb)


def run(args: argparse.Namespace) -> int:
    output = {"create": _create, "list": _list, "revoke": _revoke}[args.verb](args)
    print(json.dumps(output.as_json, indent=2) if args.format == "json" else output.as_text)
    return EXIT_OK


def _create(args: argparse.Namespace) -> _TokenCommandOutput:
    from stoker_store.api.tokens import create_token

    if args.days is not None and not 0 < args.days <= MAX_DAYS:
        raise CommandError(f"--days must be above 0 and at most {MAX_DAYS}", status=EXIT_USAGE)
    if not args.name.isprintable():
        raise CommandError("--name must be printable text on one line", status=EXIT_USAGE)
    seconds = args.days and args.days * 86_400
    try:
        issued = run_with_database(
            args,
            lambda database, _: create_token(
                database, args.project, args.role, args.name, seconds, operator=_operator()
            ),
        )
    except ValueError as error:
        raise CommandError(str(error), status=EXIT_USAGE) from None
    fields = {"id": issued.id, "project": args.project, "role": args.role, "token": issued.secret}
    return _TokenCommandOutput(fields, issued.secret)


def _list(args: argparse.Namespace) -> _TokenCommandOutput:
    from stoker_store.api.tokens import list_tokens

    tokens = [
        _token_fields(token)
        for token in run_with_database(args, lambda database, _: list_tokens(database, args.project))
    ]
    rows = [
        [name.upper() for name in _COLUMNS],
        *([token[name] or "-" for name in _COLUMNS] for token in tokens),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return _TokenCommandOutput(tokens, table)


def _revoke(args: argparse.Namespace) -> _TokenCommandOutput:
    from stoker_store.api.tokens import revoke_token

    if not run_with_database(args, lambda database, _: revoke_token(database, args.id, operator=_operator())):
        # The message does not quote the id, because the user may have given the secret by mistake.
        raise CommandError("no token has that id; `stoker token list` shows them")
    return _TokenCommandOutput({"id": args.id, "state": "revoked"}, f"Revoked {args.id}.")


def _operator() -> "Operator":
    from stoker_store.api.tokens import Operator

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        user = f"uid {os.getuid()}"
    return Operator(user, socket.gethostname())


def _token_fields(token: "Token") -> dict[str, str | None]:
    expired = token.expires_at is not None and token.expires_at <= time.time()
    return {
        "id": token.id,
        "project": token.project,
        "role": token.role,
        "state": "revoked" if token.revoked_at else "expired" if expired else "valid",
        "created_at": _format_time(token.created_at),
        "expires_at": _format_time(token.expires_at),
        "name": token.name,
    }


def _format_time(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
