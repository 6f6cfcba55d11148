"""Judges a finished run by the provider's ledger, the API's events, and the events topic."""

import json
import re
import subprocess
import sys
import time
from collections import Counter

from tests.proof.chaos.clients import Broken, check_objects
from tests.support.bus import kcat


class Verdict:
    def __init__(self, chaos, records, patience):
        self._chaos, self._records, self._patience = chaos, records, patience
        self._cluster, self._provider = chaos.rig.cluster, chaos.provider
        self.figures = Counter()

    def judge(self):
        self._events = {
            record.name: self._cluster.api.request_json(
                "GET", f"{record.path}/events", after=0, nested_depth=9
            )["events"]
            for record in self._records
        }
        for record in self._records:
            self._check_events(record, self._events[record.name])
        self._eventually(self._check_objects)
        self._check_order_of_actions()
        spared = [record for record in self._records if record.born_at > self._chaos.kafka_lost_at]
        self._eventually(lambda: self._check_topic(spared, in_order=True))
        self.figures["events that reached Kafka by themselves, in order"] = self._count(spared)
        if self._chaos.kafka_lost_at:
            self._refill_topic()
        return self.figures

    def _count(self, records):
        return sum(len(self._events[record.name]) for record in records)

    def _eventually(self, check):
        """The sweep for twins and the outbox may still be at work."""
        until = time.monotonic() + self._patience
        while True:
            try:
                return check()
            except Broken:
                if time.monotonic() > until:
                    raise
            time.sleep(1)

    def _check_events(self, record, events):
        if [event["sequence"] for event in events] != list(range(1, len(events) + 1)):
            raise Broken("durable answers", f"the events of {record.name} have a gap")
        started = {event["operation"] for event in events if event["kind"] == "stack"}
        if lost := set(record.accepted) - started:
            raise Broken("durable answers", f"{record.name} never started the accepted requests {lost}")
        last = {(event["path"], event["kind"] == "stack"): event for event in events}
        if stuck := [path for (path, _), event in last.items() if "IN_PROGRESS" in event["resource_status"]]:
            raise Broken("never stuck", f"in {record.name}, {stuck} stay in progress")
        _check_fences(record, events)
        self.figures.update(
            {
                "stacks": 1,
                "requests that were answered 2xx": len(record.accepted),
                "events": len(events),
                "actions that lost their executor": sum(event["kind"] == "executor_lost" for event in events),
            }
        )

    def _check_objects(self):
        by_stack = {}
        for thing in self._provider.live():
            by_stack.setdefault(thing["label"].partition("/")[0], []).append(thing)
        for record in self._records:
            check_objects(record, by_stack.get(record.name, []))

    def _check_order_of_actions(self):
        """A twin is unknown to the engine until it is swept, so nothing waits for it."""
        things = self._provider.created()
        named = {event["physical_resource_id"] for events in self._events.values() for event in events}
        for violation in self._provider.violations:
            user = re.findall(r"\((object-\d+)\)", violation)[-1]
            if user in named:
                raise Broken("one graph", violation)
        self.figures["objects made"] = len(things)
        self.figures["twins made, and swept"] = len(things) - len({thing["token"] for thing in things})

    def _topic(self):
        by_root = {}
        for message in kcat(self._chaos.rig.kafka_address, f"{self._cluster.settings.topic_prefix}.events"):
            by_root.setdefault(message["key"], []).append(json.loads(message["payload"]))
        return by_root

    def _check_topic(self, records, in_order):
        topic = self._topic()
        for record in records:
            sent = [(event["data"]["sequence"], event["id"]) for event in topic.get(_root(record), ())]
            first_sightings = list(dict.fromkeys(sent))
            wanted = [(event["sequence"], event["id"]) for event in self._events[record.name]]
            if (first_sightings if in_order else sorted(first_sightings)) != wanted:
                found = [sequence for sequence, _ in first_sightings]
                raise Broken("durable answers", f"of {record.name}'s {len(wanted)} events, Kafka has {found}")

    def _refill_topic(self):
        there = sum(len({event["id"] for event in events}) for events in self._topic().values())
        command = [sys.executable, "-m", "stoker_cli", "events", "republish"]
        subprocess.run(command, env=self._cluster.environ, check=True, stdout=subprocess.DEVNULL)
        self._eventually(lambda: self._check_topic(self._records, in_order=False))
        self.figures["events that Kafka lost, and republish restored"] = self._count(self._records) - there


def _check_fences(record, events):
    """An attempt that was declared lost must not be the one that ends its action."""
    lost = {}
    for event in events:
        action, _, status = event["resource_status"].partition("_")
        key = (event["path"], action, None if action == "CREATE" else event["physical_resource_id"])
        if event["kind"] == "executor_lost":
            lost[key] = event["attempt"]
        elif event["attempt"] and status != "IN_PROGRESS" and event["attempt"] <= lost.pop(key, 0):
            raise Broken(
                "resume, not redo", f"a lost executor ended the {action} of {record.name}'s {key[0]}"
            )


def _root(record):
    return record.path.rpartition("/")[2]
