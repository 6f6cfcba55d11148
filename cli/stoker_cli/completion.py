"""`stoker completion`: a script for the shell, made from the parser itself so that it cannot go stale."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"], help="the shell that will load it")


def run(args: argparse.Namespace) -> int:
    import shtab

    from stoker_cli.main import COMMANDS, build_parser

    parser = build_parser(list(COMMANDS))
    _mark_paths(parser, {"FILE": shtab.FILE, "TEMPLATE": shtab.FILE, "DIR": shtab.DIRECTORY})
    print(shtab.complete(parser, args.shell))
    return 0


def _mark_paths(parser: argparse.ArgumentParser, kinds: dict[str, object]) -> None:
    """argparse has no public way to list a parser's arguments; shtab reads the same attribute."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                _mark_paths(inner, kinds)
        elif kind := kinds.get(str(action.metavar or action.dest).upper()):
            vars(action)["complete"] = kind
