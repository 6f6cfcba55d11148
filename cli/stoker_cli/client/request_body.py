"""Builds the body of a create, update or preview request from the command line."""

import argparse
import codecs
from pathlib import Path

from stoker_cli.client.errors import ClientError
from stoker_cli.errors import EXIT_USAGE
from stoker_cli.template_files import collect_template_files
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.values import JsonMap


def build_request_body(args: argparse.Namespace) -> JsonMap:
    """Read the files that the arguments name, and return the request's body."""
    existing = getattr(args, "existing", False)
    cleared = getattr(args, "clear_parameter", [])
    if not (args.template or existing):
        raise ClientError(
            "give a template with -t, or keep the stack's own with --existing", status=EXIT_USAGE
        )
    if cleared and not existing:
        raise ClientError("--clear-parameter needs --existing", status=EXIT_USAGE)
    try:
        body = collect_template_files(args.template, args.environment)
    except TemplateError as error:
        raise ClientError(str(error)) from error
    parameters = {**{name: read_text(path) for name, path in args.parameter_file}, **dict(args.parameter)}
    fields = {
        "parameters": parameters,
        # In Heat's API, environment files override a request's parameters. Here -P must override them.
        "parameters_last": True,
        "clear_parameters": cleared or None,
        "timeout_mins": args.timeout,
        "disable_rollback": None if args.rollback is None else not args.rollback,
        "tags": args.tags,
        "converge": getattr(args, "converge", False) or None,
    }
    return {**body, **{key: value for key, value in fields.items() if value is not None}}


def read_text(path: str) -> str:
    """Return a file's text, without a byte-order mark and with its line endings unchanged.

    The file is UTF-8 or, as its mark may say, UTF-16. Anything else raises `ClientError`.
    """
    try:
        data = Path(path).read_bytes()
        return data.decode(
            "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except OSError as error:
        raise ClientError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ClientError(f"cannot read {path}: it is not UTF-8 text") from error
