"""Events as CloudEvents 1.0, in structured JSON mode. `docs/schemas/` holds the contract."""

from datetime import UTC, datetime
from typing import Any

from stoker_converge.messages import Event, event_id

CONTENT_TYPE = "application/cloudevents+json"


def cloud_event(root_id: str, project: str, event: Event) -> dict[str, Any]:
    """Depends only on the stored event, so a repeat is identical to the first."""
    envelope = {
        "specversion": "1.0",
        "id": event_id(root_id, event.sequence),
        "source": f"urn:stoker:stack:{root_id}",
        "type": f"stoker.{event.kind}.v1",
        "subject": event.path or event.stack_name,
        "time": datetime.fromtimestamp(event.at, UTC).isoformat(timespec="microseconds")[:-6] + "Z",
        "datacontenttype": "application/json",
        "partitionkey": root_id,
        # The sequence extension compares strings, hence the padding.
        "sequence": f"{event.sequence:020}",
        "data": {
            "project": project,
            "root_id": root_id,
            "sequence": event.sequence,
            "kind": event.kind,
            "operation": event.operation,
            "stack_id": event.stack_id,
            "stack_name": event.stack_name,
            "path": event.path,
            "name": event.name,
            "resource_id": event.resource_id,
            "resource_type": event.type,
            "physical_id": event.physical_id,
            "action": event.action,
            "status": event.status,
            "reason": event.reason,
            "attempt": event.attempt,
        },
    }
    if event.trace:
        envelope["traceparent"] = event.trace
    return envelope
