"""`stoker completion`: prints a shell's completion script, which is generated from the parser."""

import argparse

from stoker_cli.errors import EXIT_OK
from stoker_cli.main import COMMANDS, build_parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"], help="the shell that will load it")


def run(args: argparse.Namespace) -> int:
    import shtab

    parser = build_parser(list(COMMANDS))
    _mark_path_arguments(parser, {"FILE": shtab.FILE, "TEMPLATE": shtab.FILE, "DIR": shtab.DIRECTORY})
    print(shtab.complete(parser, args.shell))
    return EXIT_OK


def _mark_path_arguments(parser: argparse.ArgumentParser, completers: dict[str, object]) -> None:
    """Tell shtab which arguments complete as files or directories, by their metavar.

    argparse has no public way to list a parser's arguments, so this reads `_actions`, as shtab does.
    """
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _mark_path_arguments(subparser, completers)
        elif completer := completers.get(str(action.metavar or action.dest).upper()):
            vars(action)["complete"] = completer
