"""Tests that the event schema matches what Stoker sends, and stays compatible with its first version."""

import copy
import json
from pathlib import Path
from typing import get_args, get_type_hints

import jsonschema
import pytest
import yaml

from stoker_bus.cloudevents import CONTENT_TYPE, cloud_event
from stoker_converge.model.events import Event
from tests.converge.world import ROOT, World, thing
from tests.support.bus import event
from tests.support.commands import REPOSITORY

SCHEMAS = REPOSITORY / "docs" / "schemas"
CURRENT_SCHEMA = json.loads((SCHEMAS / "event.v1.json").read_text())
DRIFT_SCHEMA = json.loads((SCHEMAS / "drift-event.v1.json").read_text())
FIRST_SCHEMA = json.loads(Path(__file__).with_name("first_published_event.v1.json").read_text())
"""Never edit this schema. A change that breaks it needs new event types, such as `stoker.stack.v2`."""


def breaking_changes(old, new, path="event"):
    """Yield each keyword by which an event that fits `new` could break a consumer written for `old`."""
    for keyword in old.keys() - {"description", "title", "properties"}:
        before, after = old[keyword], new.get(keyword)
        if keyword == "required":
            compatible = set(before) <= set(after or ())
        elif keyword in ("type", "enum") and after:
            compatible = _as_set(after) <= _as_set(before)
        else:
            compatible = before == after
        if not compatible:
            yield f"{path}: {keyword}"
    for name, inner in old.get("properties", {}).items():
        yield from breaking_changes(inner, new.get("properties", {}).get(name, {}), f"{path}.{name}")


def _as_set(value):
    return {value} if isinstance(value, str) else set(value)


def test_the_schema_is_compatible_with_its_first_version():
    assert list(breaking_changes(FIRST_SCHEMA, CURRENT_SCHEMA)) == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda data: data["required"].remove("path"), ["event.data: required"]),
        (lambda data: data["properties"].pop("path"), ["event.data.path: type"]),
        (lambda data: data["properties"]["path"].update(type=["string", "null"]), ["event.data.path: type"]),
        (lambda data: data["properties"]["status"]["enum"].append("PAUSED"), ["event.data.status: enum"]),
        (lambda data: data["properties"].update(extra={"type": "string"}), []),
    ],
)
def test_the_check_distinguishes_breaking_changes_from_additions(change, found):
    changed = copy.deepcopy(FIRST_SCHEMA)
    change(changed["properties"]["data"])

    assert list(breaking_changes(FIRST_SCHEMA, changed)) == found


def test_the_schema_has_every_field_and_value_that_the_code_can_send():
    sent, data = (
        cloud_event("root", "shop", event(1, trace="t")),
        CURRENT_SCHEMA["properties"]["data"]["properties"],
    )
    hints = get_type_hints(Event)

    assert sent.keys() == CURRENT_SCHEMA["properties"].keys()
    assert sent["data"].keys() == data.keys()
    drift_kinds = DRIFT_SCHEMA["properties"]["data"]["properties"]["kind"]["enum"]
    assert set(get_args(hints["kind"])) == {*data["kind"]["enum"], *drift_kinds}
    for name in ("action", "status"):
        assert set(get_args(hints[name])) == set(data[name]["enum"])


def test_the_events_of_a_repair_fit_their_own_schema():
    world = World()
    world.apply({"a": thing(), "b": thing("Disk")})
    world.objects.clear()
    world.scan()
    events = [each for each in world.events if each.kind in ("drift", "repair")]

    assert {each.status for each in events} == {"IN_PROGRESS", "COMPLETE", "FAILED"}
    for each in events:
        jsonschema.validate(cloud_event(ROOT, "shop", each), DRIFT_SCHEMA)


def test_the_asyncapi_document_refers_to_the_event_schema():
    document = yaml.safe_load((SCHEMAS / "asyncapi.yaml").read_text())

    assert document["defaultContentType"] == CONTENT_TYPE
    assert (
        json.loads((SCHEMAS / document["components"]["messages"]["event"]["payload"]["$ref"]).read_text())
        == CURRENT_SCHEMA
    )


def test_the_manuals_example_fits_the_schema():
    example = (REPOSITORY / "docs" / "events.md").read_text().split("```json")[1].split("```")[0]

    jsonschema.validate(json.loads(example), CURRENT_SCHEMA)
