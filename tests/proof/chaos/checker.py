"""Checks a finished chaos run against the provider's records, the API's events and the events topic."""

import json
import re
import subprocess
import sys
import time
from collections import Counter

from tests.proof.chaos.workload import check_objects
from tests.proof.guarantees import Guarantee, Violation
from tests.support.bus import kcat


class FinalStateChecker:
    """Checks every stack that the clients recorded, after the faults and the clients have stopped."""

    def __init__(self, injector, records, timeout_seconds):
        self._records, self._timeout_seconds = records, timeout_seconds
        self._testbed, self._provider = injector.testbed, injector.provider
        self._cluster, self._kafka_erased_at = injector.testbed.cluster, injector.kafka_erased_at
        self._events = {}
        """The API's events of each tree, by the root stack's name."""
        self._totals = Counter()

    def check(self):
        """Raise `Violation` if a guarantee did not hold. Otherwise return the run's totals."""
        for record in self._records:
            page = self._cluster.api.request_json("GET", f"{record.path}/events", after=0, nested_depth=9)
            self._events[record.name] = page["events"]
            self._check_events(record, page["events"])
        self._retry_until_passes(self._check_objects)
        self._check_order_of_actions()
        after_erase = [record for record in self._records if record.created_at > self._kafka_erased_at]
        self._retry_until_passes(lambda: self._check_topic(after_erase, in_order=True))
        self._totals["events that reached Kafka by themselves, in order"] = self._count_events(after_erase)
        if self._kafka_erased_at:
            self._check_republish_refills_topic()
        return self._totals

    def _count_events(self, records):
        return sum(len(self._events[record.name]) for record in records)

    def _retry_until_passes(self, check):
        """Repeat a check until it passes or time is up, because orphan sweeps and the outbox finish late."""
        deadline = time.monotonic() + self._timeout_seconds
        while True:
            try:
                return check()
            except Violation:
                if time.monotonic() > deadline:
                    raise
            time.sleep(1)

    def _check_events(self, record, events):
        """Check that a tree's events have no gap, show every accepted request, and leave nothing running."""
        if [event["sequence"] for event in events] != list(range(1, len(events) + 1)):
            raise Violation(Guarantee.DURABLE_REQUESTS, f"the events of {record.name} have a gap")
        started = {event["operation"] for event in events if event["kind"] == "stack"}
        if lost := set(record.accepted_commands) - started:
            raise Violation(
                Guarantee.DURABLE_REQUESTS, f"{record.name} never started the accepted requests {lost}"
            )
        last = {(event["path"], event["kind"] == "stack"): event for event in events}
        if stuck := [path for (path, _), event in last.items() if "IN_PROGRESS" in event["resource_status"]]:
            raise Violation(Guarantee.NEVER_STUCK, f"in {record.name}, {stuck} stay in progress")
        _check_lost_attempts_are_fenced(record, events)
        self._totals.update(
            {
                "stacks": 1,
                "requests that were answered 2xx": len(record.accepted_commands),
                "events": len(events),
                "actions that lost their executor": sum(event["kind"] == "executor_lost" for event in events),
            }
        )

    def _check_objects(self):
        by_stack = {}
        for obj in self._provider.live():
            by_stack.setdefault(obj["label"].partition("/")[0], []).append(obj)
        for record in self._records:
            check_objects(record, by_stack.get(record.name, []))

    def _check_order_of_actions(self):
        """Check the ordering errors that the provider has recorded.

        An error is allowed if its dependent is a duplicate, because Stoker cannot wait for an unknown object.
        """
        objects = self._provider.created()
        reported_ids = {event["physical_resource_id"] for events in self._events.values() for event in events}
        for description in self._provider.violations:
            dependent_id = re.findall(r"\((object-\d+)\)", description)[-1]
            if dependent_id in reported_ids:
                raise Violation(Guarantee.ONE_GRAPH, description)
        self._totals["objects made"] = len(objects)
        self._totals["duplicates made, and swept"] = len(objects) - len({obj["token"] for obj in objects})

    def _read_topic(self):
        """Return the events in Kafka, by root id."""
        by_root = {}
        for message in kcat(self._testbed.kafka_address, f"{self._cluster.settings.topic_prefix}.events"):
            by_root.setdefault(message["key"], []).append(json.loads(message["payload"]))
        return by_root

    def _check_topic(self, records, in_order):
        """Check that Kafka has the same events as the API, not counting repeats."""
        topic = self._read_topic()
        for record in records:
            published = [(event["data"]["sequence"], event["id"]) for event in topic.get(record.root_id, ())]
            unique = list(dict.fromkeys(published))
            expected = [(event["sequence"], event["id"]) for event in self._events[record.name]]
            if (unique if in_order else sorted(unique)) != expected:
                sequences = [sequence for sequence, _ in unique]
                raise Violation(
                    Guarantee.DURABLE_REQUESTS,
                    f"of {record.name}'s {len(expected)} events, Kafka has {sequences}",
                )

    def _check_republish_refills_topic(self):
        present = sum(len({event["id"] for event in events}) for events in self._read_topic().values())
        command = [sys.executable, "-m", "stoker_cli", "events", "republish"]
        subprocess.run(command, env=self._cluster.environ, check=True, stdout=subprocess.DEVNULL)
        self._retry_until_passes(lambda: self._check_topic(self._records, in_order=False))
        restored = self._count_events(self._records) - present
        self._totals["events that Kafka lost, and republish restored"] = restored


def _check_lost_attempts_are_fenced(record, events):
    """Check that no action is ended by an attempt that was declared lost."""
    lost_attempts = {}
    for event in events:
        path, attempt = event["path"], event["attempt"]
        action, _, status = event["resource_status"].partition("_")
        key = (path, action, None if action == "CREATE" else event["physical_resource_id"])
        if event["kind"] == "executor_lost":
            lost_attempts[key] = attempt
        elif attempt and status != "IN_PROGRESS" and attempt <= lost_attempts.pop(key, 0):
            raise Violation(
                Guarantee.RESUME_NOT_REDO, f"a lost executor ended the {action} of {record.name}'s {path}"
            )
