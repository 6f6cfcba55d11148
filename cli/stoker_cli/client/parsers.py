"""The client's command lines. Each names its handler, which is imported only when it runs."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Verbs: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]

Parser: TypeAlias = argparse.ArgumentParser


def configure(parser: Parser) -> None:
    match parser.get_default("command"):
        case "stack":
            verbs = parser.add_subparsers(title="commands", metavar="COMMAND", dest="verb", required=True)
            for add in (_add_changes, _add_actions, _add_readers, _add_resource_verbs):
                add(verbs)
        case "events":
            _events(_client(parser, "events:events"))
        case "import":
            _import(_client(parser, "import_stack:import_stack"))
        case "signal":
            _signal(_client(parser, "resource:signal"))
        case _:
            _client(parser, "doctor:doctor", stack=False)


def run(args: argparse.Namespace) -> int:
    from stoker_cli.client.errors import ClientError
    from stoker_cli.client.session import Session

    module, _, function = args.handler.partition(":")
    handler: Callable[[Session], int] = getattr(
        import_module(f"stoker_cli.client.handlers.{module}"), function
    )
    with ExitStack() as resources:
        session = Session(args, resources)
        try:
            return handler(session)
        except ClientError as error:
            first, *rest = str(error).split("\n")
            session.err.lines([[("stoker: ", "bold red"), first], *([line] for line in rest)])
            session.err.lines([f"  {hint}"] for hint in error.hints)
            return error.status


def _client(
    parser: Parser, handler: str, *, stack: bool = True, formats: tuple[str, ...] = ("text",)
) -> Parser:
    parser.set_defaults(handler=handler)
    if stack:
        parser.add_argument("stack", help="the stack's name or id")
    parser.add_argument(
        "-f", "--format", choices=[*formats, "json"], default=formats[0], help="what to print"
    )
    parser.add_argument(
        "--data-dir", type=Path, metavar="DIR", help="the engine's folder, when STOKER_URL is not set"
    )
    return parser


def _verb(verbs: "Verbs", name: str, summary: str) -> Parser:
    return verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")


def _operation(verbs: "Verbs", name: str, summary: str, handler: str = "") -> Parser:
    parser = _client(_verb(verbs, name, summary), f"operations:{handler or name}")
    waiting = parser.add_mutually_exclusive_group()
    waiting.add_argument("--no-wait", action="store_true", help="return once the request is stored")
    waiting.add_argument(
        "--wait", dest="no_wait", action="store_false", help="show progress to the end (default)"
    )
    return parser


def _add_changes(verbs: "Verbs") -> None:
    _definition(_operation(verbs, "create", "create a stack from a template"), new=True)
    _definition(_operation(verbs, "update", "take a stack to a new template or new parameters"), new=False)
    summary = "show what a create or an update would change; exit with 3 if there is anything"
    _definition(_client(_verb(verbs, "preview", summary), "preview:preview"), new=False)
    _confirmed(_operation(verbs, "delete", "delete a stack and its resources"))


def _definition(parser: Parser, *, new: bool) -> None:
    add = parser.add_argument
    add("-t", "--template", metavar="FILE", required=new, help="the template: a path or a URL")
    add(
        "-e",
        "--environment",
        metavar="FILE",
        action="append",
        default=[],
        help="an environment; later ones win",
    )
    add(
        "-P",
        "--parameter",
        metavar="NAME=VALUE",
        type=_pair,
        action="append",
        default=[],
        help="a parameter's value",
    )
    add(
        "--parameter-file",
        metavar="NAME=FILE",
        type=_pair,
        action="append",
        default=[],
        help="a value from a file",
    )
    add("--timeout", metavar="MINUTES", type=_number(1), help="fail the operation after this long")
    add("--rollback", action=argparse.BooleanOptionalAction, help="whether a failure is rolled back")
    add("--tags", metavar="A,B", help="the stack's tags")
    if not new:
        add("--existing", action="store_true", help="keep the template and parameters that are not given")
        add("--clear-parameter", metavar="NAME", action="append", default=[], help="return it to its default")
        add("--converge", action="store_true", help="read the real objects, and repair their drift")


def _add_actions(verbs: "Verbs") -> None:
    _operation(verbs, "retry", "finish a failed operation from the stored revision")
    rollback = _operation(verbs, "rollback", "undo a failed or running update, or return to a revision")
    rollback.add_argument("--to", metavar="REVISION", type=_number(1), help="a number from `stack history`")
    cancel = _operation(verbs, "cancel", "stop the running operation")
    cancel.add_argument("--rollback", action="store_true", help="undo what it has done, too")
    _operation(verbs, "check", "compare the real objects with what is stored", "simple_action")
    _operation(verbs, "suspend", "suspend a stack's resources", "simple_action")
    _operation(verbs, "resume", "resume a suspended stack", "simple_action")
    _client(_verb(verbs, "wait", "show the running operation's progress, to its end"), "operations:wait")


def _add_readers(verbs: "Verbs") -> None:
    listing = _client(_verb(verbs, "list", "list the project's stacks"), "stacks:list_stacks", stack=False)
    listing.add_argument(
        "--status", type=str.upper, choices=["IN_PROGRESS", "COMPLETE", "FAILED"], help="only these"
    )
    listing.add_argument("--tags", metavar="A,B", help="only those with all these tags")
    _client(_verb(verbs, "show", "show a stack's status, parameters and outputs"), "stacks:show")
    output = _client(
        _verb(verbs, "output", "print a stack's outputs, or the bare value of one"), "stacks:output"
    )
    output.add_argument("key", nargs="?", help="the output's name")
    history = _client(_verb(verbs, "history", "list a stack's revisions"), "stacks:history")
    history.add_argument(
        "--diff", metavar="REVISION", type=_number(1), help="show what this revision changed"
    )
    _client(_verb(verbs, "why", "explain a failure, or what a stack waits for"), "why:why")
    _events(_client(_verb(verbs, "events", "the same as `stoker events`"), "events:events"))
    resources = _client(_verb(verbs, "resources", "show a stack's resources as a tree"), "graph:resources")
    graph = _client(
        _verb(verbs, "graph", "print the dependency graph"), "graph:graph", formats=("dot", "mermaid")
    )
    for parser in (resources, graph):
        parser.add_argument(
            "--depth", metavar="N", type=_number(0), help="levels of nested stacks (default: all)"
        )


def _add_resource_verbs(verbs: "Verbs") -> None:
    inner = _verb(verbs, "resource", "show, abandon or mark one resource").add_subparsers(
        metavar="COMMAND", required=True
    )
    _by_path(
        _client(_verb(inner, "show", "show a resource's state, properties and attributes"), "resource:show")
    )
    abandon = _verb(inner, "abandon", "forget a resource without deleting its object")
    _confirmed(_by_path(_client(abandon, "resource:abandon")))
    mark = _by_path(_client(_verb(inner, "mark", "have the next update replace a resource"), "resource:mark"))
    mark.add_argument("--healthy", action="store_true", help="take the mark away")
    mark.add_argument("--reason", help="why, for the resource's status")
    hooks = _verb(verbs, "hook", "release a paused resource").add_subparsers(metavar="COMMAND", required=True)
    clear = _by_path(_client(_verb(hooks, "clear", "let a paused resource go on"), "resource:clear_hook"))
    clear.add_argument("--hook", help="such as pre-create (default: the one that it is paused at)")
    _signal(_client(_verb(verbs, "signal", "the same as `stoker signal`"), "resource:signal"))


def _by_path(parser: Parser) -> Parser:
    parser.add_argument("path", help="the resource's name, or its path: web.nodes.0.server")
    return parser


def _confirmed(parser: Parser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask, even on a terminal")


def _events(parser: Parser) -> None:
    parser.add_argument("--follow", action="store_true", help="go on until the stack is deleted")
    parser.add_argument(
        "--after", metavar="SEQUENCE", type=_number(0), default=0, help="skip this many events"
    )
    parser.add_argument("--resource", metavar="PATH", help="only this resource, and those nested in it")


def _signal(parser: Parser) -> None:
    _by_path(parser).add_argument(
        "-d", "--data", metavar="JSON", help="the body: JSON, @FILE, or - for standard input"
    )


def _import(parser: Parser) -> None:
    add = parser.add_argument
    add("--from-heat", metavar="URL", required=True, help="Heat's endpoint; its token is in HEAT_TOKEN")
    add("--name", help="the stack's name in Stoker, if not the same")
    hidden = "the value of a parameter that Heat hides"
    add("-P", "--parameter", metavar="NAME=VALUE", type=_pair, action="append", default=[], help=hidden)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("it must have a name, then =, then a value")
    return name, value


def _number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) < 2**31):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {2**31 - 1}")
        return int(text)

    return parse
