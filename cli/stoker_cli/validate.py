"""`stoker validate`: checks a template with the server's own validator, but without a server."""

import argparse
import gc
import json
from typing import TYPE_CHECKING

from stoker_cli.errors import EXIT_FAILED, EXIT_OK

if TYPE_CHECKING:
    from stoker_hot.diagnostics.errors import Diagnostic


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("template", metavar="FILE", help="the template")
    parser.add_argument(
        "-e",
        "--environment",
        metavar="FILE",
        action="append",
        default=[],
        help="an environment; later ones win",
    )
    parser.add_argument(
        "-P",
        "--parameter",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        type=_parse_assignment,
        help="a parameter's value; a parameter with no value is treated as unknown",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="how to print the result")
    parser.epilog = (
        "The exit status is 0 if the template is valid, with or without warnings, and 1 if it is not."
    )


def _parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write NAME=VALUE")
    return name, value


def run(args: argparse.Namespace) -> int:
    gc.disable()  # The process is short-lived, and spends most of its time importing.
    diagnostics = _validate_files(args.template, args.environment, dict(args.parameter))
    errors = sum(item.severity == "error" for item in diagnostics)
    if args.format == "json":
        result = {"valid": not errors, "diagnostics": [item.to_json() for item in diagnostics]}
        print(json.dumps(result, indent=2))
    else:
        print(*diagnostics, _summary(errors, len(diagnostics) - errors), sep="\n")
    gc.freeze()  # Skips the collection that Python would run at exit.
    return EXIT_FAILED if errors else EXIT_OK


def _summary(errors: int, warnings: int) -> str:
    """Return the last line of the text output."""
    counts = [
        f"{count} {noun}s" if count > 1 else f"1 {noun}"
        for count, noun in ((errors, "error"), (warnings, "warning"))
        if count
    ]
    result = "The template is not valid" if errors else "The template is valid"
    return f"{result}: {', '.join(counts)}." if counts else f"{result}."


def _validate_files(template: str, environments: list[str], parameters: dict[str, str]) -> "list[Diagnostic]":
    """Read the template and environments from disk, and return all errors and warnings."""
    from stoker_cli.template_files import collect_template_files, working_folder_url
    from stoker_converge.container_types.group_spec import sample_members
    from stoker_hot.diagnostics.errors import TemplateError
    from stoker_hot.stack.identity import StackIdentity
    from stoker_hot.stack.template_set import TemplateSet
    from stoker_hot.template.request import bundle_from_request
    from stoker_hot.validation.validate import validate
    from stoker_resources.registry import LazyCatalog, load_constraints

    try:
        body = collect_template_files(template, environments, allow_remote=False) | {
            "parameters": parameters,
            "parameters_last": True,
        }
        bundle = bundle_from_request(body, folder=working_folder_url())
    except TemplateError as error:
        return error.diagnostics
    template_set = TemplateSet(bundle, LazyCatalog(), constraints=load_constraints())
    template_set.display_folder = working_folder_url()
    return validate(template_set, StackIdentity("", "", ""), sample_members, partial=True)
