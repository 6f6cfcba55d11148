"""`stoker validate`: the server's own check of a template, with no server."""

import argparse
import gc
import json
from typing import TYPE_CHECKING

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
        type=_assignment,
        help="a parameter's value; one that has none is left open",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="how to print the result")
    parser.epilog = (
        "The exit status is 0 if the template is valid, with or without warnings, and 1 if it is not."
    )


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write NAME=VALUE")
    return name, value


def run(args: argparse.Namespace) -> int:
    gc.disable()  # the process is short, and most of it is imports
    diagnostics = _check(args.template, args.environment, dict(args.parameter))
    errors = sum(item.severity == "error" for item in diagnostics)
    if args.format == "json":
        print(
            json.dumps({"valid": not errors, "diagnostics": [it.to_json() for it in diagnostics]}, indent=2)
        )
    else:
        print(*diagnostics, _verdict(errors, len(diagnostics) - errors), sep="\n")
    gc.freeze()
    return 1 if errors else 0


def _verdict(errors: int, warnings: int) -> str:
    counts = [f"{n} {noun}{'s' * (n > 1)}" for n, noun in ((errors, "error"), (warnings, "warning")) if n]
    return f"The template is {'not ' * bool(errors)}valid{': ' * bool(counts)}{', '.join(counts)}."


def _check(template: str, environments: list[str], parameters: dict[str, str]) -> "list[Diagnostic]":
    from stoker_cli.template_files import collect_template_files, working_folder
    from stoker_converge.groups import sample_members
    from stoker_hot.diagnostics.errors import TemplateError
    from stoker_hot.stack.identity import StackIdentity
    from stoker_hot.stack.template_set import TemplateSet
    from stoker_hot.template.request import bundle_from_request
    from stoker_hot.validation.validate import validate
    from stoker_resources.registry import load_catalog, load_constraints

    try:
        body = collect_template_files(template, environments, remote=False) | {
            "parameters": parameters,
            "parameters_last": True,
        }
        bundle = bundle_from_request(body, folder=working_folder())
    except TemplateError as error:
        return error.diagnostics
    library = TemplateSet(bundle, load_catalog(), constraints=load_constraints())
    library.display_folder = working_folder()
    return validate(library, StackIdentity("", "", ""), sample_members, partial=True)
