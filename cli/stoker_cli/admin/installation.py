"""Which installation an operator's command works on."""

import argparse
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from stoker_cli.errors import CommandError
from stoker_runtime.options import add_flags
from stoker_runtime.settings import Settings

if TYPE_CHECKING:
    from stoker_store.database import Database

T = TypeVar("T")


def add_target_flags(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--data-dir", type=Path, metavar="DIR", help="work on the `stoker up` that runs there"
    )
    add_flags(Settings, parser, ("database_url", *more))


def with_settings(args: argparse.Namespace, work: Callable[[Settings], Awaitable[T]]) -> T:
    """Runs `work` on the configured database, or else on that of the running `stoker up`."""
    from stoker_cli.service_runner import run_async
    from stoker_store.database import UNAVAILABLE

    async def main() -> T:
        return await work(_settings(args))

    try:
        return run_async(main())
    except UNAVAILABLE as error:
        raise CommandError(f"cannot reach PostgreSQL: {error or type(error).__name__}") from None


def with_database(args: argparse.Namespace, work: Callable[["Database", Settings], Awaitable[T]]) -> T:
    from stoker_cli.service_runner import connect_database

    async def opened(settings: Settings) -> T:
        database = await connect_database(settings, args.command)
        try:
            return await work(database, settings)
        finally:
            await database.close()

    return with_settings(args, opened)


def _settings(args: argparse.Namespace) -> Settings:
    from stoker_cli.local.data_folder import DataFolder

    settings = Settings.load(args, os.environ)
    if settings.database_url and args.data_dir is None:
        return settings
    folder = DataFolder(args.data_dir)
    if (running := folder.running()) is None:
        raise CommandError(
            f"no `stoker up` runs in {folder.path}. Start it, or set STOKER_DATABASE_URL for a cluster"
        )
    return Settings.load(args, running.environ)
