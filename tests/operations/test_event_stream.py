"""Tests the topic `stoker.events` with clients that share no code with Stoker."""

import json
import subprocess
import sys

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_kafka_event
from jsonschema import Draft7Validator

from tests.support.bus import kcat
from tests.support.commands import REPOSITORY, run_stoker
from tests.support.programs import program
from tests.support.servers import create_topic, run
from tests.support.waiting import eventually

SCHEMA = json.loads((REPOSITORY / "docs" / "schemas" / "event.v1.json").read_text())


@pytest.fixture(scope="module")
def records(observed_cluster):
    """The Kafka records of the stack's events, without duplicates, in order of first arrival."""

    def all_arrived():
        found = kcat(observed_cluster.settings.kafka, f"{observed_cluster.settings.topic_prefix}.events")
        distinct = {
            record["payload"]: record for record in found if observed_cluster.shop.endswith(record["key"])
        }
        return len(distinct) >= len(observed_cluster.history) and list(distinct.values())

    return eventually(all_arrived)


@pytest.fixture(scope="module")
def events(records):
    return [json.loads(record["payload"]) for record in records]


def test_the_topic_has_the_apis_events_in_order_with_no_gap(events, observed_cluster):
    assert [event["id"] for event in events] == [event["id"] for event in observed_cluster.history]
    assert [event["data"]["sequence"] for event in events] == list(range(1, len(events) + 1))


def test_every_type_occurs_and_fits_the_published_schema(events):
    validator = Draft7Validator(SCHEMA, format_checker=Draft7Validator.FORMAT_CHECKER)
    for event in events:
        validator.validate(event)

    assert {event["type"] for event in events} == set(SCHEMA["properties"]["type"]["enum"])


def test_the_event_of_a_lost_executor_has_its_project_path_attempt_and_trace(events, observed_cluster):
    slow = [
        event for event in events if event["data"]["path"] == "slow" and event["data"]["action"] == "CREATE"
    ]

    assert [(event["type"], event["data"]["status"], event["data"]["attempt"]) for event in slow] == [
        ("stoker.resource.v1", "IN_PROGRESS", 1),
        ("stoker.executor_lost.v1", "FAILED", 1),
        ("stoker.resource.v1", "IN_PROGRESS", 2),
        ("stoker.resource.v1", "COMPLETE", 2),
    ]
    assert {(event["data"]["project"], event["traceparent"][3:35]) for event in slow} == {
        ("default", observed_cluster.trace_id)
    }


def test_the_cloudevents_sdk_reads_every_event(records, observed_cluster):
    for record, shown in zip(records, observed_cluster.history, strict=True):
        headers = {name: value.encode() for name, value in zip(*[iter(record["headers"])] * 2, strict=True)}

        event = from_kafka_event(KafkaMessage(headers, record["key"], record["payload"].encode()))

        assert event.get_id() == shown["id"]
        assert event.get_time().timestamp() == pytest.approx(shown["time"], abs=1e-3)
        assert event.get_data()["root_id"] == event.get_extension("partitionkey") == record["key"]


def test_republishing_fills_an_empty_topic_with_identical_events(records, observed_cluster, topic_prefix):
    output = run_stoker(
        "events", "republish", records[0]["key"], "--topic-prefix", topic_prefix, env=observed_cluster.environ
    ).stdout

    refilled = kcat(observed_cluster.settings.kafka, f"{topic_prefix}.events")
    assert [record["payload"] for record in refilled] == [record["payload"] for record in records]
    assert output == f"Published {len(records)} events again.\n"


def test_the_example_consumer_drops_duplicates_and_fills_gaps(
    records, observed_cluster, topic_prefix, tmp_path
):
    topic = f"{topic_prefix}.events"
    run(create_topic(observed_cluster.settings.kafka, topic))
    damaged = records[2:5] + records[3:7] + records[:2] + records[-1:]
    subprocess.run(
        [
            program("kcat"),
            "-b",
            observed_cluster.settings.kafka,
            "-P",
            "-t",
            topic,
            "-k",
            records[0]["key"],
            "-H",
            "=".join(records[0]["headers"]),
        ],
        input="\n".join(record["payload"] for record in damaged).encode(),
        check=True,
    )

    script = REPOSITORY / "examples" / "event-consumer" / "consumer.py"
    argv = [sys.executable, script, "--topic", topic]
    with subprocess.Popen(
        argv, env=observed_cluster.environ, cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as consumer:
        try:
            lines = [consumer.stdout.readline().split() for _ in records]
        finally:
            consumer.kill()

    assert [int(line[1]) for line in lines] == list(range(1, len(records) + 1))
    assert lines[-1][2:] == ["shop", "DELETE_COMPLETE"]
