"""Prints each of Stoker's events once and in order, although Kafka may repeat some and lose others.

    pip install aiokafka cloudevents httpx
    . DATA_DIR/env    # STOKER_KAFKA, STOKER_URL and STOKER_TOKEN, from `stoker up --cluster`
    python consumer.py

All it remembers is the last sequence number of each root stack. A lower one is a repeat. A number that
skips some is a gap, which it fills from the API. To see every project, the token must be an admin's.
"""

import argparse
import asyncio
import json
import os
import sqlite3
import sys
from contextlib import suppress

import httpx
from aiokafka import AIOKafkaConsumer
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event


def handle(event):
    """Your work goes here. Stored in the same transaction as the position, it happens exactly once."""
    state = f"{event['action']}_{event['status']}"
    print(event["root_id"], event["sequence"], event["path"] or event["name"], state, flush=True)


class Follower:
    def __init__(self, database, api):
        self.database, self.api = database, api
        database.execute("CREATE TABLE IF NOT EXISTS positions (root_id TEXT PRIMARY KEY, sequence INTEGER)")

    async def take(self, event):
        row = self.database.execute("SELECT sequence FROM positions WHERE root_id = ?", [event["root_id"]])
        (last,) = row.fetchone() or (0,)
        if event["sequence"] <= last:
            return
        if event["sequence"] > last + 1:
            await self.fill_gap(last, event)
        self.advance(event)

    async def fill_gap(self, last, event):
        """The API's stream has the same CloudEvents, from any number on, for as long as they are kept."""
        url = f"/v1/{event['project']}/stacks/{event['root_id']}/events/stream"
        async with self.api.stream("GET", url, params={"after": last}) as answer:
            if answer.status_code == httpx.codes.NOT_FOUND:
                print(f"{event['root_id']} was purged, with the events that were missed", file=sys.stderr)
                return
            async for line in answer.raise_for_status().aiter_lines():
                if line.startswith("data: "):
                    missed = json.loads(line.removeprefix("data: "))["data"]
                    if missed["sequence"] >= event["sequence"]:
                        return
                    self.advance(missed)
        raise ConnectionError("the API's stream broke off; a restart goes on from the stored position")

    def advance(self, event):
        with self.database:
            handle(event)
            self.database.execute("REPLACE INTO positions VALUES (:root_id, :sequence)", event)


async def main(args):
    api = httpx.AsyncClient(
        base_url=os.environ["STOKER_URL"].rpartition("/v1/")[0],
        headers={"X-Auth-Token": os.environ["STOKER_TOKEN"]},
        follow_redirects=True,
        timeout=60,
    )
    # With no group it reads the topic from its start each time, and the positions drop what is old.
    # For a large topic, add a group_id and commit offsets after `take`.
    kafka = AIOKafkaConsumer(
        args.topic, bootstrap_servers=os.environ["STOKER_KAFKA"], auto_offset_reset="earliest"
    )
    follower = Follower(sqlite3.connect(args.positions), api)
    async with api, kafka:
        async for record in kafka:
            event = from_kafka_event(KafkaMessage(dict(record.headers), record.key, record.value))
            await follower.take(event.get_data())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--topic", default="stoker.events")
    parser.add_argument("--positions", default="positions.sqlite", help="where to remember how far it got")
    with suppress(KeyboardInterrupt):
        asyncio.run(main(parser.parse_args()))
