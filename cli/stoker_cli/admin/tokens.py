"""`stoker token create|list|revoke`."""

import argparse
import json
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from stoker_cli.admin.installation import add_target_flags, with_database
from stoker_cli.errors import CommandError

if TYPE_CHECKING:
    from stoker_store.tokens import Token

MAX_DAYS = 36_500
_COLUMNS = ("id", "project", "role", "state", "created_at", "expires_at", "name")


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)
    create = verbs.add_parser("create", help="make a token, and print it this once")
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
        add_target_flags(verb)


def run(args: argparse.Namespace) -> int:
    answer, text = {"create": _create, "list": _list, "revoke": _revoke}[args.verb](args)
    print(json.dumps(answer, indent=2) if args.format == "json" else text)
    return 0


def _create(args: argparse.Namespace) -> tuple[object, str]:
    from stoker_store.tokens import create_token

    if args.days is not None and not 0 < args.days <= MAX_DAYS:
        raise CommandError(f"--days must be above 0 and at most {MAX_DAYS}", status=2)
    if not args.name.isprintable():
        raise CommandError("--name must be printable text on one line", status=2)
    seconds = args.days and args.days * 86_400
    try:
        issued = with_database(
            args, lambda database, _: create_token(database, args.project, args.role, args.name, seconds)
        )
    except ValueError as error:
        raise CommandError(str(error), status=2) from None
    return {
        "id": issued.id,
        "project": args.project,
        "role": args.role,
        "token": issued.secret,
    }, issued.secret


def _list(args: argparse.Namespace) -> tuple[object, str]:
    from stoker_store.tokens import list_tokens

    tokens = [
        _shown(token)
        for token in with_database(args, lambda database, _: list_tokens(database, args.project))
    ]
    rows = [
        [name.upper() for name in _COLUMNS],
        *([token[name] or "-" for name in _COLUMNS] for token in tokens),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return tokens, "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _revoke(args: argparse.Namespace) -> tuple[object, str]:
    from stoker_store.tokens import revoke_token

    if not with_database(args, lambda database, _: revoke_token(database, args.id)):
        # Not quoted: it may be the secret itself, given by mistake.
        raise CommandError("no token has that id; `stoker token list` shows them")
    return {"id": args.id, "state": "revoked"}, f"Revoked {args.id}."


def _shown(token: "Token") -> dict[str, str | None]:
    expired = token.expires_at is not None and token.expires_at <= time.time()
    return {
        "id": token.id,
        "project": token.project,
        "role": token.role,
        "state": "revoked" if token.revoked_at else "expired" if expired else "valid",
        "created_at": _time(token.created_at),
        "expires_at": _time(token.expires_at),
        "name": token.name,
    }


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
