"""`stoker events republish`: refills the events topic after Kafka has lost it."""

import argparse
import uuid
from typing import TYPE_CHECKING

from stoker_cli.admin.installation import add_installation_flags, run_with_database
from stoker_cli.errors import EXIT_OK, CommandError
from stoker_runtime.settings import Settings

if TYPE_CHECKING:
    from stoker_store.core.database import Database

CONNECT_SECONDS = 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "roots", nargs="*", type=uuid.UUID, metavar="ROOT_ID", help="default: all root stacks"
    )
    add_installation_flags(parser, "kafka", "topic_prefix")


def run(args: argparse.Namespace) -> int:
    roots = [str(root) for root in args.roots] or None
    count = run_with_database(args, lambda database, settings: _republish(database, settings, roots))
    if roots and not count:
        raise CommandError("no events are stored for that id; give the id of a root stack")
    print(f"Published {count} events again.")
    return EXIT_OK


async def _republish(database: "Database", settings: Settings, roots: list[str] | None) -> int:
    """Publish the stored events of the given root stacks, or of all, and return their number."""
    from stoker_bus.bus import BusUnavailable
    from stoker_bus.kafka import KafkaBus
    from stoker_planner.republish import republish

    async with KafkaBus(settings) as bus:
        if not await bus.wait_connected(CONNECT_SECONDS):
            raise CommandError(f"cannot reach Kafka at {settings.kafka}")
        try:
            return await republish(database, bus, roots)
        except BusUnavailable as error:
            raise CommandError(f"{error}. It is safe to run this again") from None
